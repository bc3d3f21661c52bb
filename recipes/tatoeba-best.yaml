# The default corpus, with the best Transformer that two cores train within an hour.
corpus:
  parts:
    - path: https://download.pytorch.org/tutorial/data.zip
      sha256: fb317e80248faeb62dc25ef3390ae24ca34b94e276bbc5141fd8862c2200bff5
      member: data/eng-fra.txt
      credit: English-French by Tatoeba's contributors, selected by manythings.org/anki; CC BY 2.0
models:
  gru: false
transformer:
  encoder_layers: 4
  width: 192
  feed_forward: 384
  dropout: 0.12
  embedding_dropout: false
train:
  epochs: 20
  backwards: 0.15
  batch_size: 4000
decode:
  beam: 5
  length_penalty: 0.5
