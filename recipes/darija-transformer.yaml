# The English to Moroccan Darija Transformer of github.com/nisbenz/Mini-Transformer,
# with leak-free held-out sets, which the published run does not have.
corpus:
  parts:
    - path: https://raw.githubusercontent.com/nisbenz/Mini-Transformer/b9610fc8dd82088c5ad51293bcdbcac61862c8b5/train-00000-of-00001.csv
      sha256: c7ab7e2baa9ce0c4e5b48057dd3424909e9c9b6f4d0da45c469de1390565af0d
      columns: [english, darija]
      credit: English-to-Moroccan-Darija by Abdelaziz Bounhar; its card names no licence
normalise:
  unicode_form: null
  lowercase: true
  remove_invisible: false
clean:
  max_words: 49
  max_characters: 1000
  max_ratio: null
  drop_copies: false
  drop_duplicates: false
bpe:
  kind: gpt2-bpe
  size: 5000
models:
  gru: false
transformer:
  encoder_layers: 3
  decoder_layers: 3
  width: 256
  heads: 4
  feed_forward: 512
  gated: false
  tied: false
  initialisation: xavier
  dropout: 0.3
  embedding_dropout: false
train:
  epochs: 20
  batch_size: 32
  batch_unit: sentences
  softmax_share: 1.0
  keep: last
optimiser:
  kind: adam
  learning_rate: 0.0007
  weight_decay: 0.0
  schedule: one-cycle
  warmup: 0.1
decode:
  beam: 3
  length_penalty: 0.0
  split_sentences: false
  protect_text: false
score:
  tokenize: 13a
