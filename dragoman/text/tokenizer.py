"""Tokenizers: byte-level BPE with a shared vocabulary, or a word vocabulary for each side."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Literal, Self

import tokenizers
from pydantic import Field, PositiveInt, ValidationInfo, field_validator
from tokenizers import decoders, models, normalizers, pre_tokenizers, trainers

from dragoman.runtime.config import Config
from dragoman.runtime.files import read_json, write_json, write_lines, write_text

PAD_ID, BOS_ID, EOS_ID, UNK_ID = range(4)
# A token of user text never contains a literal space, so no text encodes to the first three.
# UNK is a single character, because BLEU would tokenize "<unk>" into three tokens.
SPECIAL_TOKENS = ("<no token>", "<start of text>", "<end of text>", "⁇")
TAG_PREFIX = "<tag "
PREFIX_FILENAME = "source_prefix.json"

# Unlike GPT-2's pattern, this does not split a word at combining marks, joiners or digits.
WORD_CHARACTERS = r"\p{L}\p{M}\p{N}\x{200c}\x{200d}"
WORD_PATTERN = rf" ?[{WORD_CHARACTERS}]+| ?[^\s{WORD_CHARACTERS}]+"
# Per side. A larger sample hardly changes the merges.
MAX_BPE_TRAINING_SENTENCES = 250_000


class TokenizerConfig(Config):
    kind: Literal["bpe", "gpt2-bpe", "words"]
    size: int = Field(gt=0, le=1_000_000)
    min_count: PositiveInt

    @field_validator("size")
    @classmethod
    def _validate_size(cls, size: int, info: ValidationInfo) -> int:
        min_size = len(SPECIAL_TOKENS) + (1 if info.data.get("kind") == "words" else 256)
        if size < min_size:
            raise ValueError(f"it must be at least {min_size}, not {size}")
        return size


@dataclass(frozen=True)
class Tokenizer:
    """The source and target tokenizers, which are the same object for a shared vocabulary."""

    source: tokenizers.Tokenizer
    target: tokenizers.Tokenizer
    source_prefix: tuple[int, ...] = ()  # a pretrained model's language code or task prefix

    @classmethod
    def train(
        cls,
        sources: Sequence[str],
        targets: Sequence[str],
        tags: Sequence[str],
        config: TokenizerConfig,
    ) -> Self:
        reserved_tokens = [*SPECIAL_TOKENS, *(f"{TAG_PREFIX}{tag}>" for tag in tags)]
        if config.kind == "words":
            return cls(
                _train_word_tokenizer(sources, reserved_tokens, config),
                _train_word_tokenizer(targets, reserved_tokens, config),
            )
        stride = -(-len(sources) // MAX_BPE_TRAINING_SENTENCES)
        shared = _train_bpe_tokenizer(
            [*sources[::stride], *targets[::stride]], reserved_tokens, config
        )
        return cls(shared, shared)

    @classmethod
    def load(cls, directory: Path) -> Self:
        is_shared = (directory / "tokenizer.json").exists()
        names = ["tokenizer.json"] if is_shared else ["source.json", "target.json"]
        sides = [tokenizers.Tokenizer.from_file(str(directory / name)) for name in names]
        prefix_path = directory / PREFIX_FILENAME
        prefix = read_json(prefix_path) if prefix_path.exists() else ()
        return cls(sides[0], sides[-1], tuple(prefix))

    def save(self, directory: Path) -> None:
        if self.source_prefix:
            write_json(directory / PREFIX_FILENAME, self.source_prefix)
        if self.shared:
            write_text(directory / "tokenizer.json", self.source.to_str(pretty=True))
            model = json.loads(self.source.to_str())["model"]
            if not model["byte_fallback"]:  # GPT-2's files can describe only byte-level BPE
                merges = map(" ".join, model["merges"])
                write_json(directory / "vocab.json", model["vocab"])
                write_lines(directory / "merges.txt", ["#version: 0.2", *merges])
        else:
            write_text(directory / "source.json", self.source.to_str(pretty=True))
            write_text(directory / "target.json", self.target.to_str(pretty=True))

    @property
    def shared(self) -> bool:
        return self.source is self.target

    def get_tag_id(self, tag: str) -> int | None:
        return self.source.token_to_id(f"{TAG_PREFIX}{tag}>")

    def encode_sources(self, texts: Sequence[str], tags: Sequence[str]) -> list[list[int]]:
        """Return the encoder inputs: the prefix, the tag's token if any, the text's tokens, EOS."""
        tag_ids = {tag: self.get_tag_id(tag) for tag in set(tags)}
        prefixes = {tag: [] if tag_id is None else [tag_id] for tag, tag_id in tag_ids.items()}
        encodings = self.source.encode_batch_fast(texts)
        return [
            [*self.source_prefix, *prefixes[tag], *encoding.ids, EOS_ID]
            for encoding, tag in zip(encodings, tags, strict=True)
        ]

    def encode_targets(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the decoder labels: the text's tokens, EOS."""
        return [[*encoding.ids, EOS_ID] for encoding in self.target.encode_batch_fast(texts)]

    def decode(self, ids: Sequence[int]) -> str:
        """Convert target ids to text. Bytes that are not valid UTF-8 become U+FFFD."""
        return str(self.target.decode([token_id for token_id in ids if token_id != EOS_ID]))

    def get_merge_table(self) -> list[tuple[int, int]]:
        """Return, for each id, the pair of ids that was merged into it, or (-1, -1)."""
        model = json.loads(self.source.to_str())["model"]
        vocabulary, merge_table = model["vocab"], [(-1, -1)] * len(model["vocab"])
        for left, right in model.get("merges", []):
            merge_table[vocabulary[left + right]] = vocabulary[left], vocabulary[right]
        return merge_table

    def get_suppressed_and_whitespace_ids(self) -> tuple[list[int], list[int]]:
        """Return the target ids of special, tag and control tokens, and those of whitespace."""
        texts = self.target.decode_batch([[index] for index in range(self.target.get_vocab_size())])
        suppressed_ids, whitespace_ids = [PAD_ID, BOS_ID], []
        for token_id, text in enumerate(texts):
            if text.startswith(TAG_PREFIX) or any(char < " " or char == "\x7f" for char in text):
                suppressed_ids.append(token_id)
            elif not text.strip():
                whitespace_ids.append(token_id)
        return suppressed_ids, whitespace_ids


def _train_bpe_tokenizer(
    texts: Sequence[str], reserved_tokens: list[str], config: TokenizerConfig
) -> tokenizers.Tokenizer:
    tokenizer = tokenizers.Tokenizer(models.BPE())
    if config.kind == "gpt2-bpe":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        # With a prefix space, the first word of a sentence has the same tokens as elsewhere.
        tokenizer.normalizer = normalizers.Prepend(" ")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(tokenizers.Regex(WORD_PATTERN), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
        tokenizer.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Strip(" ", left=1)])
    trainer = trainers.BpeTrainer(
        vocab_size=config.size,
        min_frequency=config.min_count,
        special_tokens=reserved_tokens,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    # Added tokens are matched in the input text. The reserved tokens keep their ids without that.
    serialized = json.loads(tokenizer.to_str()) | {"added_tokens": []}
    return tokenizers.Tokenizer.from_str(json.dumps(serialized))


def _train_word_tokenizer(
    texts: Sequence[str], reserved_tokens: list[str], config: TokenizerConfig
) -> tokenizers.Tokenizer:
    counts = Counter(chain.from_iterable(map(str.split, texts)))
    frequent_words = [word for word, count in counts.most_common() if count >= config.min_count]
    words = list(dict.fromkeys([*reserved_tokens, *frequent_words]))[
        : max(config.size, len(reserved_tokens))
    ]
    vocabulary = {word: token_id for token_id, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(models.WordLevel(vocabulary, SPECIAL_TOKENS[UNK_ID]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return tokenizer
