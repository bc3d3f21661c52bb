"""A base model's SentencePiece vocabulary as a Dragoman tokenizer: trimmed, extended, lossless.

Pieces in scripts that the corpus does not use are dropped. The other pieces stay even if the
corpus lacks them, since they carry what the model knows beyond it. The base model's normalizer is
dropped too: it rewrites characters, such as the Persian zero-width non-joiner.
"""

import json
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import tokenizers
from tokenizers import decoders, models, pre_tokenizers

from dragoman.models.pretrained.languages import LANGUAGE_TOKEN_PATTERN
from dragoman.runtime.errors import DragomanError
from dragoman.text.tokenizer import SPECIAL_TOKENS, TAG_PREFIX, UNK_ID, Tokenizer
from dragoman.text.unicode_scripts import get_script

WORD_START = "▁"
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]  # for a character that has no token
ASCII_CHARACTERS = string.ascii_letters + string.digits + string.punctuation
SOURCE_LANGUAGE_TOKEN = f"{TAG_PREFIX}LANGUAGE>"  # a corpus's tags are lowercase
MIN_SCRIPT_FRACTION = 0.001  # of the corpus's letters
# The Unigram score of a piece that the base tokenizer lacks. It is used only if no other fits.
FALLBACK_SCORE = -1000.0


@dataclass(frozen=True)
class PieceModel:
    """One side's segmentation: Unigram if `merges` is None, else BPE."""

    scores: dict[str, float]
    merges: list[tuple[str, str]] | None

    @classmethod
    def from_tokenizer_json(cls, content: str) -> Self:
        model = json.loads(content)["model"]
        if model["type"] == "Unigram":
            return cls(dict(model["vocab"]), None)
        return cls(dict.fromkeys(model["vocab"], 0.0), list(map(tuple, model["merges"])))

    @classmethod
    def from_sentencepiece(cls, processor: Any) -> Self:
        ids = list(range(processor.get_piece_size()))
        scores = dict(zip(processor.id_to_piece(ids), processor.get_score(ids), strict=True))
        if not all(score.is_integer() for score in scores.values()):  # BPE's are negated ranks
            return cls(scores, None)
        merges = [
            (piece[:index], piece[index:])
            for piece in sorted(scores, key=scores.__getitem__, reverse=True)
            for index in range(1, len(piece))
        ]
        return cls(scores, merges)

    def build_tokenizer(self, tokens: list[str]) -> tokenizers.Tokenizer:
        model: models.Model
        if self.merges is None:
            # The text "<0x41>" must be spelled out, rather than match that byte's token.
            known = self.scores | {token: FALLBACK_SCORE * 2 * len(token) for token in BYTE_TOKENS}
            scores = [(token, known.get(token, FALLBACK_SCORE)) for token in tokens]
            model = models.Unigram(scores, UNK_ID, byte_fallback=True)
        else:
            ids = {token: token_id for token_id, token in enumerate(tokens)}
            merges = [pair for pair in self.merges if {*pair, "".join(pair)} <= ids.keys()]
            model = models.BPE(ids, merges, unk_token=SPECIAL_TOKENS[UNK_ID], byte_fallback=True)
        tokenizer = tokenizers.Tokenizer(model)
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(WORD_START, prepend_scheme="always")
        tokenizer.decoder = decoders.Sequence(
            [
                decoders.Replace(WORD_START, " "),
                decoders.ByteFallback(),
                decoders.Fuse(),
                decoders.Strip(" ", left=1),
            ]
        )
        return tokenizer


def get_base_ids(base_tokenizer: Any) -> dict[str, int]:
    """M2M-100's tokenizer lists its language codes separately."""
    return dict(base_tokenizer.get_vocab() | getattr(base_tokenizer, "lang_token_to_id", {}))


def select_tokens(
    base_tokenizer: Any, character_counts: Counter[str], tags: Sequence[str]
) -> tuple[list[str], int]:
    """Return all tokens in id order, and the count of the first ones, which are trained."""
    script_counts: Counter[str] = Counter()
    for character, count in character_counts.items():
        script_counts[get_script(character)] += count * character.isalpha()
    min_count = MIN_SCRIPT_FRACTION * script_counts.total()
    scripts = {"Latin", *(script for script, count in script_counts.items() if count > min_count)}

    def is_needed(piece: str) -> bool:
        letters = [letter for letter in piece if unicodedata.category(letter)[0] in "LM"]
        return len(piece) == 1 or all(
            letter in character_counts or get_script(letter) in scripts for letter in letters
        )

    base_ids = get_base_ids(base_tokenizer)
    excluded = {*base_tokenizer.all_special_tokens, *SPECIAL_TOKENS, *BYTE_TOKENS}
    pieces = [
        piece
        for piece in sorted(base_ids, key=base_ids.__getitem__)
        if piece not in excluded
        and is_needed(piece)
        and not LANGUAGE_TOKEN_PATTERN.fullmatch(piece)
    ]
    characters = {*character_counts, *ASCII_CHARACTERS, WORD_START} - {" ", *pieces, *excluded}
    new_tokens = [*SPECIAL_TOKENS, SOURCE_LANGUAGE_TOKEN, *(f"{TAG_PREFIX}{tag}>" for tag in tags)]
    new_tokens += sorted(characters)
    return [*new_tokens, *BYTE_TOKENS, *pieces], len(new_tokens)


def build_tokenizer(base_tokenizer: Any, tokens: list[str]) -> Tokenizer:
    if hasattr(base_tokenizer, "backend_tokenizer"):  # T5 and NLLB
        sides = [PieceModel.from_tokenizer_json(base_tokenizer.backend_tokenizer.to_str())]
    else:
        names = ("spm_source", "spm_target", "sp_model")  # Marian's two, or M2M-100's one
        processors = [getattr(base_tokenizer, n) for n in names if hasattr(base_tokenizer, n)]
        sides = list(map(PieceModel.from_sentencepiece, processors))
    if not sides:
        name = type(base_tokenizer).__name__
        raise DragomanError(f"pretrained.base: {name} is not a SentencePiece tokenizer")
    built = [side.build_tokenizer(tokens) for side in sides]
    return Tokenizer(built[0], built[-1])
