# Multi30k English to German, with its own splits, scored on its tokens as published.
corpus:
  parts:
    - use: train
      path:
        - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.en
        - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/train.lc.norm.tok.de
      sha256:
        - 08925f8e0572bcd5a006702fc5fe20e2d77c6917d4eebd576fc20de6693c2119
        - cb5a23529b65ec2061f1dc446192a9c37382b63cc75f81a0be59d34894b3a505
      credit: Multi30k by Elliott, Frank, Sima'an and Specia (2016); for non-commercial research and education
    - use: validation
      path:
        - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.en
        - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/val.lc.norm.tok.de
      sha256:
        - 46573ce391ae227f1c72f873392436a20ef18e0a6d518098cfbd70b77c8572ec
        - 97232bd273eceb7207f689527386a97e4be2616b18ada47576bdaf96c8ae1f00
      credit: Multi30k by Elliott, Frank, Sima'an and Specia (2016); for non-commercial research and education
    - use: test
      path:
        - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/test_2016_flickr.lc.norm.tok.en
        - https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/tok/test_2016_flickr.lc.norm.tok.de
      sha256:
        - 5b7f32627cf99eced828311b955dae9800bb52bc8b91cf8b6526829e605b29d2
        - c6a33d39d48f9f510de147651316cd9d918e09ad0219df734a2f16b6baccacc4
      credit: Multi30k by Elliott, Frank, Sima'an and Specia (2016); for non-commercial research and education
models:
  gru: false
transformer:
  encoder_layers: 4
  decoder_layers: 3
  feed_forward: 256
  dropout: 0.2
train:
  epochs: 46
  batch_size: 3000
  split_tokens: 0.05
  backwards: 0.2
decode:
  beam: 5
score:
  tokenize: none
