# Short, lowercased Tatoeba: the pairs of the tatoeba-gru recipe, with Dragoman's own models.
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
  max_ratio: null
  drop_copies: false
models:
  gru: false
transformer:
  decoder_layers: 1
train:
  epochs: 2
  batch_size: 1400
optimiser:
  muon_learning_rate: 0.02
decode:
  beam: 3
