# English to Moroccan Darija. `--tag arabic` or `--tag arabizi` chooses the output's script.
corpus:
  parts:
    - path: https://raw.githubusercontent.com/nisbenz/Mini-Transformer/b9610fc8dd82088c5ad51293bcdbcac61862c8b5/train-00000-of-00001.csv
      sha256: c7ab7e2baa9ce0c4e5b48057dd3424909e9c9b6f4d0da45c469de1390565af0d
      columns: [english, darija]
      tag: includes_arabizi
      tag_names: {arabizi: true, arabic: false}
      credit: English-to-Moroccan-Darija by Abdelaziz Bounhar; its card names no licence
normalise:
  strip:  # prompts that were left at the end of a quarter of the English cells
    - Give me the same text in Moroccan Arabic\.$
    - 'The previous text is in English\. Here is a translation to Moroccan Arabic:$'
bpe:
  size: 3000
models:
  gru: false
transformer:
  dropout: 0.1
train:
  epochs: 24
  batch_size: 1500
  split_tokens: 0.1
  backwards: 0.2
optimiser:
  weight_decay: 0.3
score:
  tokenize: 13a
