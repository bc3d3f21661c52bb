"""Tiny random models of each pretrained family, in the files that the real ones have."""

import io
import json

import pandas as pd
import sentencepiece
import torch
import transformers
from support import SAMPLE_PATH, load_config

from dragoman.models.model_directory import ModelDirectory
from dragoman.models.pretrained.conversion import convert_base_model

FAMILIES = ["t5", "gated t5", "marian", "multilingual marian", "m2m_100", "nllb"]
PAIRS = pd.read_csv(SAMPLE_PATH, sep="\t", header=0, names=["source", "target"]).assign(tag="")[
    :300
]
CYRILLIC_TEXT = ["привет мир как дела"] * 100  # gives pieces that a Latin-script corpus can drop
BART_SIZES = {
    **{"d_model": 16, "encoder_layers": 2, "decoder_layers": 2, "scale_embedding": True},
    **{"encoder_attention_heads": 2, "decoder_attention_heads": 2},
    **{"encoder_ffn_dim": 24, "decoder_ffn_dim": 20},
}


def train_sentencepiece(path, texts, model_type):
    """Return the scores by piece, without the special tokens."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*texts, *CYRILLIC_TEXT]),
        model_writer=model,
        vocab_size=200,
        hard_vocab_limit=False,
        model_type=model_type,
        character_coverage=1.0,
        num_threads=1,
        minloglevel=2,
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return {processor.id_to_piece(i): processor.get_score(i) for i in range(3, len(processor))}


def write_vocabulary(path, tokens):
    path.write_text(json.dumps({token: index for index, token in enumerate(dict.fromkeys(tokens))}))
    return str(path)


def build_t5(family, directory):
    scores = train_sentencepiece(directory / "spm", [*PAIRS["source"], *PAIRS["target"]], "unigram")
    tokenizer = transformers.T5Tokenizer(
        [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0), *scores.items()], extra_ids=0
    )
    options = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    config = transformers.T5Config(
        **{"d_model": 16, "d_kv": 6, "num_heads": 2, "d_ff": 24, "num_layers": 2},
        **{"relative_attention_num_buckets": 8, "relative_attention_max_distance": 12},
        **(options if family == "gated t5" else {}),
        vocab_size=len(tokenizer) + 3,
        decoder_start_token_id=0,
    )
    model = transformers.T5ForConditionalGeneration(config)
    if family == "gated t5":
        model.lm_head.weight = torch.nn.Parameter(torch.randn_like(model.lm_head.weight))
    return model, tokenizer


def build_marian(family, directory):
    paths = [str(directory / f"{side}.spm") for side in ("source", "target")]
    tokens = ["</s>", "<unk>", *([">>fra<<", ">>spa<<"] if "multilingual" in family else [])]
    for side in ("source", "target"):
        tokens += train_sentencepiece(directory / f"{side}.spm", PAIRS[side], "unigram")
    vocabulary_path = write_vocabulary(directory / "vocab.json", [*tokens, "<pad>"])
    tokenizer = transformers.MarianTokenizer(*paths, vocabulary_path)
    config = transformers.MarianConfig(
        **BART_SIZES,
        **dict.fromkeys(["pad_token_id", "decoder_start_token_id"], tokenizer.pad_token_id),
        vocab_size=len(tokenizer),
        eos_token_id=0,
        forced_eos_token_id=None,
        activation_function="swish",
    )
    model = transformers.MarianMTModel(config)
    model.final_logits_bias.normal_(std=0.1)
    return model, tokenizer


def build_m2m(family, directory):
    scores = train_sentencepiece(directory / "spm", [*PAIRS["source"], *PAIRS["target"]], "bpe")
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *scores]
    if family == "nllb":
        splits = ((token[:i], token[i:]) for token in scores for i in range(1, len(token)))
        tokenizer = transformers.NllbTokenizer(
            {token: index for index, token in enumerate(tokens)},
            [split for split in splits if set(split) <= scores.keys()],
            src_lang="eng_Latn",
            tgt_lang="fra_Latn",
        )
    else:
        vocabulary_path = write_vocabulary(directory / "vocab.json", tokens)
        tokenizer = transformers.M2M100Tokenizer(
            vocabulary_path, str(directory / "spm"), "en", "fr"
        )
    config = transformers.M2M100Config(
        **BART_SIZES, vocab_size=max(len(tokenizer), len(tokens) + 108)
    )
    return transformers.M2M100ForConditionalGeneration(config), tokenizer


def save_base_model(family, directory):
    """Write a model to `directory / "base"`, and return it and its tokenizer."""
    torch.manual_seed(0)
    directory.mkdir(parents=True, exist_ok=True)
    build = build_t5 if "t5" in family else build_marian if "marian" in family else build_m2m
    model, tokenizer = build(family, directory)
    with torch.no_grad():  # the initial norms and biases are constant, which would hide errors
        for name, parameter in model.named_parameters():
            if "positions" not in name:
                parameter.add_(0.2 * torch.randn_like(parameter))
    model.save_pretrained(directory / "base")
    tokenizer.save_pretrained(directory / "base")
    (directory / "base/README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    return model.eval(), tokenizer


def load_pretrained_config(**settings):
    settings = {"base": "base", "source_language": "en", "target_language": "fr"} | settings
    overrides = {"train.epochs": 2, "train.batch_size": 600, "machine.threads": 1}
    return load_config(overrides=overrides | {f"pretrained.{k}": v for k, v in settings.items()})


def convert_model(base_directory, output_directory, pairs=PAIRS, **settings):
    """Return the model directory and the summary."""
    config = load_pretrained_config(**settings)
    architecture = config.architectures["pretrained"]
    summary = convert_base_model(
        base_directory, "pretrained", architecture, pairs, config.normalise, output_directory
    )
    return ModelDirectory.open(output_directory), summary
