# A model that translates quickly: one decoder layer, a small output layer and greedy search.
# More epochs recover part of the BLEU that these cost. It trains on the project's corpus.
bpe:
  size: 4000
models:
  gru: false
transformer:
  decoder_layers: 1
train:
  epochs: 8
decode:
  beam: 1
  length_penalty: 1.0
