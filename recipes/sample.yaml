# Small models on the bundled sample: the whole pipeline, offline, in a minute or two.
corpus:
  parts:
    - path: en-fr.tsv
      credit: English-French from a small seeded grammar, model-written for Dragoman
  folder: sample
bpe:
  size: 800
gru:
  width: 96
transformer:
  encoder_layers: 2
  decoder_layers: 1
  width: 64
  feed_forward: 128
train:
  epochs: 6
  batch_size: 600
  softmax_share: 1.0
