# Everything that a run depends on. Change a value here and run `dvc repro`,
# or try one with `dvc exp run -S train.epochs=3`.

format_version: 2  # of this file; `dragoman upgrade` sets it
recipe: null  # the recipe that these values came from; `dragoman experiment` sets it
start_from: null  # parent model to fine-tune: a model directory in corpus.folder

corpus:
  # The corpus files. Each part is a table or two line-aligned files, by path or URL.
  # `dragoman inspect FILE` shows how one is read; Dragoman's docs/corpora.md lists a part's keys.
  parts:
    - path: https://download.pytorch.org/tutorial/data.zip
      sha256: fb317e80248faeb62dc25ef3390ae24ca34b94e276bbc5141fd8862c2200bff5
      member: data/eng-fra.txt
      credit: English-French by Tatoeba's contributors, selected by manythings.org/anki; CC BY 2.0
  folder: corpora  # base directory of local paths; DVC detects changes to its files
  reverse: false  # swap source and target

normalise:  # text normalization, of the corpus and of everything that a model translates later
  unicode_form: NFC  # Unicode normalization form: NFC, NFKC, NFD, NFKD or null
  # Regular expressions whose matches are deleted from sources and targets.
  strip: []
  lowercase: false
  remove_invisible: true  # delete control characters and direction marks, but not zero-width joiners

clean:  # corpus filters; null disables a limit
  max_words: 250  # drop a pair if its source or its target has more words
  max_characters: 2000  # the same, in characters
  max_ratio: 3.0  # drop a pair if (letters of the longer side + 10) / (of the shorter + 10) is higher
  drop_copies: true  # drop untranslated pairs, whose target repeats the source
  drop_duplicates: true  # keep one of several identical pairs
  max_pairs: null  # use a fixed random sample of this many pairs
  min_pairs: 20  # fail if fewer pairs pass the filters

split:  # into training, validation and test sets
  seed: 1
  by: group  # split unit. group: pairs that share a sentence stay in one set; pair: random, which leaks
  validation: 0.05  # fraction of the pairs
  test: 0.05
  max_held_out: 10000  # maximum size of the validation set and of the test set, in pairs

bpe:  # the tokenizer
  kind: bpe  # bpe (byte-level, joint vocabulary), gpt2-bpe (with GPT-2's pre-tokenizer) or words
  size: 8000  # vocabulary size
  min_count: 2  # minimum frequency of a BPE merge, or of a word

models:  # which architectures to train; each has a section below
  gru: true
  transformer: true
  smt: false  # can beat the neural models on a small corpus
  pretrained: false  # `dragoman init --start-from` enables it

gru:  # recurrent encoder-decoder with attention
  width: 128  # hidden size
  bidirectional: true  # the encoder reads the source in both directions
  tied: true  # weight tying: the output layer uses the embedding matrix, after a projection
  dropout: 0.0

transformer:
  encoder_layers: 3
  decoder_layers: 2
  width: 128  # hidden size (d_model)
  heads: 4  # number of attention heads; must divide width
  feed_forward: 192  # inner size of the feed-forward layers (d_ff)
  gated: true  # feed-forward activation: SwiGLU if true, ReLU if false
  tied: true  # weight tying: one matrix for source embeddings, target embeddings and output layer
  # Weight initialization. corpus: a token starts near its translations; scaled and xavier are random.
  initialisation: corpus
  dropout: 0.0  # on each sub-layer's output; small corpora need 0.1 or 0.2, and more epochs
  embedding_dropout: true  # apply the same dropout to the embeddings

smt:  # phrase-based statistical translation; `train` and `optimiser` do not apply to it
  max_phrase_words: 3  # maximum length of a source phrase
  ngram_order: 3  # of the language model
  # Text files in corpus.folder, with one target-language sentence a line, for the language model.
  monolingual: []

pretrained:  # a Marian, M2M-100, NLLB or T5 model; `bpe` and the data augmentation do not apply
  base: null  # its name on the Hugging Face Hub, or a directory in corpus.folder
  revision: null  # its commit hash on the Hub; null for a directory
  # Language codes, such as fr or wol_Latn. A code that the model lacks is added.
  source_language: null
  target_language: null
  prefix: null  # text before each source; null is T5's "translate English to French:", or none
  rank: 16  # of the low-rank adapters (LoRA), which are trained instead of the weights
  scale: 0.1  # of an adapter's update, relative to the size of its weights; more changes them faster
  dropout: 0.0

train:
  seed: 1
  epochs: 4  # passes over the training set
  batch_size: 2000  # per optimizer step, summed over all processes
  batch_unit: tokens  # batch type: tokens (pairs are bucketed by length) or sentences (random pairs)
  accumulate: 1  # gradient accumulation: microbatches per batch; more need less memory
  label_smoothing: 0.1
  # Sampled softmax: the training loss covers the tokens of the batch and this fraction of the
  # rest of the vocabulary. 1 is the exact softmax, which is slower.
  softmax_share: 0.15
  # Data augmentation for small corpora. Both are probabilities, and 0 disables them.
  split_tokens: 0.0  # BPE dropout: a token is replaced by smaller subwords
  backwards: 0.0  # bidirectional training: a pair is trained from target to source
  keep: best  # checkpoint selection: best (highest validation accuracy) or last epoch
  checkpoint_seconds: 30  # checkpoint interval; an interrupted run resumes from the last one

optimiser:  # the optimizer and its learning rate schedule
  kind: muon  # algorithm. muon: Muon for the layers' weight matrices, Adam for the rest; or adam
  learning_rate: 0.008  # Adam's peak learning rate
  muon_learning_rate: 0.015  # Muon's peak learning rate
  # Adam's beta1, beta2 and epsilon.
  betas: [0.9, 0.98]
  epsilon: 1.0e-9
  weight_decay: 0.1
  clip_norm: 1.0  # gradient clipping: the maximum norm, or null
  # trapezoid is warmup-stable-decay, with a linear decay to 0 over the last 70% of the steps.
  schedule: trapezoid  # trapezoid, one-cycle or constant
  warmup: 0.05  # fraction of the steps over which the learning rate rises to its peak

machine:  # hardware and distributed training; `dragoman experiment` keeps these values
  device: auto  # auto, cpu or cuda
  precision: auto  # auto: bfloat16 if the hardware has it, else float16 on a GPU and float32 on a CPU
  threads: null  # CPU threads per process; null is the number of cores, up to 8
  processes: 1  # training processes per node (nproc_per_node): one for each GPU
  nodes: 1  # number of computers
  rendezvous: null  # HOST:PORT of the first node, if there are several

decode:  # translating the held-out set
  set: test  # evaluation set: test, or validation while you tune hyperparameters
  beam: 4  # beam size; 1 is greedy search
  # Hypotheses are ranked by log-probability / length ^ length_penalty; auto tunes it on validation.
  length_penalty: auto
  split_sentences: true  # translate each sentence of a line separately
  protect_text: true  # preserve numbers, names, placeholders, markup and the input's casing
  max_sentences: null  # evaluate on a fixed random sample of this many sentences
  export: true  # export to CTranslate2 for fast CPU inference, if the architecture supports it

score:
  tokenize: auto  # sacreBLEU's tokenizer: auto (by the target's script), 13a, intl, zh, char or none
  # Other systems' outputs, for the report. Each is {name: NAME, path: FILE, set: SET}, with FILE in
  # corpus.folder, and SET either validation or the name of a test set in corpus.parts.
  baselines: []
