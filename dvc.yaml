# check → download → normalise → split → bpe → train-MODEL → decode@MODEL → score@MODEL → report
#
# `check` writes a fingerprint of the code that each later stage imports, without its comments.
# A stage reruns when its fingerprint, its params or its input files change.
vars:
  # The library: the directory `dragoman`, or the `requirements.txt` that pins it.
  - code: dragoman

stages:
  check:
    cmd: python -m stages.check
    params:
      - params.yaml:
    deps: ["${code}", stages, "${corpus.folder}"]
    outs:
      # `persist` also disables DVC's run cache, which cannot see the installed library.
      - data/fingerprints: {persist: true}

  download:
    cmd: python -m stages.download
    params: [corpus, start_from, smt.monolingual, score.baselines,
             models.pretrained, pretrained.base, pretrained.revision]
    deps: [data/fingerprints/download, "${corpus.folder}"]
    outs:
      - data/raw
      - data/parent
      - data/base
      - data/monolingual
      - data/baselines
      - data/snapshot: {persist: true}  # of the local corpus files, for clones that lack them

  normalise:
    cmd: python -m stages.normalise
    params: [corpus, normalise, clean]
    deps: [data/fingerprints/normalise, data/raw]
    outs: [data/clean]

  split:
    cmd: python -m stages.split
    params: [split, corpus.reverse]
    deps: [data/fingerprints/split, data/clean, data/parent]
    outs: [data/split]
    metrics: [metrics/data.json: {cache: false}]

  bpe:
    cmd: python -m stages.bpe
    params: [bpe, normalise]
    deps: [data/fingerprints/bpe, data/parent, data/split/train.parquet,
           data/split/validation.parquet, data/split/sentences.hashes]
    outs: [data/tokens]

  convert:  # like `bpe`, for the pretrained model; it also translates with it before fine-tuning
    cmd: python -m stages.convert
    params: [models.pretrained, pretrained, normalise, decode, machine.device, machine.threads]
    deps: [data/fingerprints/convert, data/base, data/split, data/tokens]
    outs: [data/converted, data/base-outputs]

  # One entry for each key of `models` in params.yaml.
  train-gru:
    cmd: python -m stages.train gru
    params: [models.gru, gru, train, optimiser, machine]
    deps: [data/fingerprints/train-gru, data/tokens]
    outs: [data/models/gru/config.json, data/models/gru/model.safetensors,
           data/models/gru/tokenizer, data/hashes/gru]
    plots: [metrics/curves/gru.csv: {cache: false}]

  train-transformer:
    cmd: python -m stages.train transformer
    params: [models.transformer, transformer, train, optimiser, machine]
    deps: [data/fingerprints/train-transformer, data/tokens]
    outs: [data/models/transformer/config.json, data/models/transformer/model.safetensors,
           data/models/transformer/tokenizer, data/hashes/transformer]
    plots: [metrics/curves/transformer.csv: {cache: false}]

  train-smt:
    cmd: python -m stages.fit smt
    params: [models.smt, smt]
    deps: [data/fingerprints/train-smt, data/tokens, data/split, data/monolingual]
    outs: [data/models/smt/config.json, data/models/smt/model.safetensors,
           data/models/smt/tokenizer, data/hashes/smt]
    plots: [metrics/curves/smt.csv: {cache: false}]

  train-pretrained:
    cmd: python -m stages.train pretrained
    params: [models.pretrained, pretrained, train, optimiser, machine]
    deps: [data/fingerprints/train-pretrained, data/converted]
    outs: [data/models/pretrained/config.json, data/models/pretrained/model.safetensors,
           data/models/pretrained/tokenizer, data/hashes/pretrained]
    plots: [metrics/curves/pretrained.csv: {cache: false}]

  decode:
    foreach: ${models}
    do:
      cmd: python -m stages.decode ${key}
      params: ["models.${key}", decode, machine.device, machine.threads]
      deps: ["data/fingerprints/decode-${key}", data/split, data/tokens,
             "data/models/${key}/config.json", "data/models/${key}/model.safetensors",
             "data/models/${key}/tokenizer"]
      outs: ["data/models/${key}/inference", "data/translations/${key}"]

  score:
    foreach: ${models}
    do:
      cmd: python -m stages.score ${key}
      # All but the first two are only logged with the scores.
      params: ["models.${key}", score.tokenize, recipe, start_from, corpus, normalise, clean,
               split, bpe, "${key}", train, optimiser, machine]
      deps: ["data/fingerprints/score-${key}", data/clean/summary.json, data/split,
             "data/translations/${key}", "data/models/${key}/config.json",
             "data/models/${key}/model.safetensors", "data/models/${key}/tokenizer",
             "data/models/${key}/inference", metrics/data.json, "metrics/curves/${key}.csv"]
      outs: ["data/scores/${key}", "data/models/${key}/README.md", "data/models/${key}/scores.json"]
      metrics:
        - metrics/${key}.json: {cache: false}

  report:
    cmd: python -m stages.report
    params: [models]
    deps: [data/fingerprints/report, data/clean/summary.json, data/split/warnings.json,
           data/split/train.parquet, data/baselines, data/base-outputs, data/scores, metrics/data.json]
    outs: [data/report]
    metrics: [metrics/baselines.json: {cache: false}]

# After `git tag -a transformer@v1.0.0`, `dvc artifacts get URL transformer` gets that version.
artifacts:
  gru: {path: data/models/gru, type: model}
  transformer: {path: data/models/transformer, type: model}
  smt: {path: data/models/smt, type: model}
  pretrained: {path: data/models/pretrained, type: model}

plots:
  - validation loss:
      x: epoch
      y: {metrics/curves/gru.csv: validation_loss, metrics/curves/transformer.csv: validation_loss,
          metrics/curves/pretrained.csv: validation_loss}
  - training loss:
      x: epoch
      y: {metrics/curves/gru.csv: train_loss, metrics/curves/transformer.csv: train_loss,
          metrics/curves/pretrained.csv: train_loss}
