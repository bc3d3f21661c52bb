# The English to French GRU of github.com/ajeetkbhardwaj/torchlight.
# Its split by pair leaks; add `-S split.by=group` for one that does not.
corpus:
  parts:
    - path: https://download.pytorch.org/tutorial/data.zip
      sha256: fb317e80248faeb62dc25ef3390ae24ca34b94e276bbc5141fd8862c2200bff5
      member: data/eng-fra.txt
      credit: English-French by Tatoeba's contributors, selected by manythings.org/anki; CC BY 2.0
normalise:
  unicode_form: NFKC
  lowercase: true
  remove_invisible: false
clean:
  max_words: 8
  max_characters: 1000
  max_ratio: null
  drop_copies: false
  drop_duplicates: false
split:
  by: pair
  validation: 0.1
  test: 0.0
  max_held_out: null
bpe:
  kind: words
  size: 20000
models:
  transformer: false
transformer:
  initialisation: scaled
gru:
  width: 128
  bidirectional: false
  tied: false
  dropout: 0.0
train:
  epochs: 3
  batch_size: 64
  batch_unit: sentences
  label_smoothing: 0.0
  softmax_share: 1.0
  keep: last
optimiser:
  kind: adam
  learning_rate: 0.001
  betas: [0.9, 0.999]
  epsilon: 1.0e-8
  weight_decay: 0.0
  clip_norm: null
  schedule: constant
  warmup: 0.0
decode:
  set: validation
  beam: 1
  length_penalty: 1.0
  split_sentences: false
  protect_text: false
