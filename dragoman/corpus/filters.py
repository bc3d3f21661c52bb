"""Repairing, normalizing and filtering pairs."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from operator import ne
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from dragoman.corpus.config import BACK_TRANSLATED_TAG, HELD_OUT_SETS
from dragoman.corpus.frames import CHUNK_SIZE, combine_chunks, hash_texts
from dragoman.corpus.reader import ParallelCorpus
from dragoman.corpus.repair import REPAIRS, unescape_entities
from dragoman.runtime.config import Config
from dragoman.runtime.errors import DragomanError
from dragoman.text.normalization import NO_BREAK_SPACES, Normalizer
from dragoman.text.unicode_scripts import measure_length

# The drop reasons in the order in which the filters apply, each with the params that control it.
PARAM_BY_REASON = {
    "ragged": "ragged_rows",
    "empty": "normalise.strip and the part's columns",
    "missing_value": "the part's columns",
    "too_many_words": "clean.max_words",
    "too_many_characters": "clean.max_characters",
    "length_ratio": "clean.max_ratio",
    "copy": "clean.drop_copies",
    "filler": "clean.drop_duplicates",
    "duplicate": "clean.drop_duplicates",
    "over_max_pairs": "clean.max_pairs",
}
MAX_TAG_COUNT = 100
# Texts are compared by their 64-bit hashes, because a hash table of the texts would copy them.
HASH_COLUMNS = ["source_hash", "target_hash"]
# Added to both lengths of a ratio, because the ratio of short sentences has a high variance.
RATIO_SMOOTHING = 10
# A given validation pair within these lengths is kept, however low the limits in `clean` are.
VALIDATION_MAX_WORDS, VALIDATION_MAX_CHARACTERS = 500, 4000
MAX_NAME_WORDS = 4
# A filler is paired with this many different texts. A part with more than `MAX_FILLER_VALUES` such
# texts has a closed set of outputs or many references per source.
MIN_FILLER_COUNT, MIN_FILLER_FRACTION, MAX_FILLER_VALUES = 20, 0.02, 5

# RE2 syntax. Spreadsheet errors in any locale, and the null markers of SQL dumps, the multilingual
# TED tables and the eBible corpus.
MISSING_VALUE_PATTERN = (
    r"^(?:#[¡¿]?[\p{Lu}/0]{3,}[!?]|(?i:#n/[ad]|#name\?|#value!|#ref!)|#NV|#Н/Д|Err:5\d\d"
    r"|\\N|<range>)$|(?i:_ ?_ ?null ?_ ?_)"
)
# Text that was saved in an encoding without its letters.
LOST_CHARACTERS_PATTERN = r"^\PL*(?:[?\x{fffd}]{2}\PL*[ .!]\PL*[?\x{fffd}]|[?\x{fffd}]{4})\PL*$"


class FilterConfig(Config):
    max_words: PositiveInt | None
    max_characters: PositiveInt | None
    max_ratio: float | None = Field(gt=1)
    drop_copies: bool
    drop_duplicates: bool
    max_pairs: PositiveInt | None
    min_pairs: PositiveInt


def filter_pairs(
    corpora: list[ParallelCorpus], normalizer: Normalizer, config: FilterConfig
) -> pd.DataFrame:
    """Return all pairs, repaired and normalized, with `part` as their index in `corpora`.

    `reason` is the first filter that drops a pair, or "". Each key of `REPAIRS` is a boolean column
    that marks the pairs with that defect. `row_index` and `row_count` locate a given held-out pair
    among all the rows of the set `set_name`, including the dropped ones.
    """
    # Published scores use a given set's references as they are, and training has to match them.
    keep_entities = any(
        unescape_entities(text) != text
        for corpus in corpora
        if corpus.use in HELD_OUT_SETS and not corpus.is_frozen
        for text in corpus.targets
    )
    pairs = combine_chunks(_filter_parts(corpora, normalizer, config, keep_entities))

    if config.drop_duplicates:
        # Keep the copy with `use: split`, so that a training-only part does not change the split.
        is_trainable, is_split = _is_trainable(pairs), pairs["use"] == "split"
        indices = np.r_[pairs.index[is_trainable & is_split], pairs.index[is_trainable & ~is_split]]
        # A distilled pair replaces its original later, even if the two are equal.
        keys = pairs[[*HASH_COLUMNS, "tag"]].assign(is_distilled=pairs["use"] == "distillation")
        hashes = pd.util.hash_pandas_object(keys, index=False).to_numpy()[indices]
        pairs.loc[indices[pd.Index(hashes).duplicated()], "reason"] = "duplicate"
    if config.max_pairs:
        # A random sample, because files are often sorted by length or by topic.
        shuffled_indices = np.random.default_rng(0).permutation(pairs.index[_is_trainable(pairs)])
        pairs.loc[shuffled_indices[config.max_pairs :], "reason"] = "over_max_pairs"
    if (tag_count := pairs["tag"].nunique()) > MAX_TAG_COUNT:
        raise DragomanError(
            f"the `tag` column has {tag_count:,} distinct values; the limit is {MAX_TAG_COUNT}"
        )
    return pairs


def count_drop_reasons(pairs: pd.DataFrame) -> dict[str, int]:
    counts = pairs["reason"].value_counts()
    return {reason: int(counts.get(reason, 0)) for reason in PARAM_BY_REASON}


def validate_pair_count(pairs: pd.DataFrame, config: FilterConfig) -> None:
    pair_count = _is_trainable(pairs).sum()
    if pair_count >= config.min_pairs:
        return
    message = (
        f"training pair count after filtering is {pair_count}, "
        f"below clean.min_pairs={config.min_pairs}"
    )
    reason, drop_count = max(count_drop_reasons(pairs).items(), key=lambda item: item[1])
    if drop_count:
        message += (
            f"; filter '{reason}' removed the most pairs ({drop_count:,}), "
            f"see {PARAM_BY_REASON[reason]}"
        )
    raise DragomanError(message)


def count_partners(hashes: "pd.Series[Any]", partner_hashes: "pd.Series[Any]") -> NDArray[Any]:
    """For each row, count the distinct `partner_hashes` in the rows that have the same hash."""
    counts, is_repeated = np.ones(len(hashes), int), hashes.duplicated(keep=False).to_numpy()
    counts[is_repeated] = (
        partner_hashes[is_repeated].groupby(hashes[is_repeated]).transform("nunique")
    )
    return counts


def find_missing_values(sources: "pd.Series[str]", targets: "pd.Series[str]") -> "pd.Series[bool]":
    return _is_missing(sources, targets) | _is_missing(targets, sources)


def _is_trainable(pairs: pd.DataFrame) -> "pd.Series[bool]":
    return (pairs["reason"] == "") & ~pairs["use"].isin(HELD_OUT_SETS)


def _replace_no_break_spaces(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Only targets keep them; filters ignore them so that `corpus.reverse` drops the same pairs."""
    for space in NO_BREAK_SPACES:
        texts = texts.str.replace(space, " ")
    return texts


def _filter_parts(
    corpora: list[ParallelCorpus], normalizer: Normalizer, config: FilterConfig, keep_entities: bool
) -> pd.DataFrame:
    """Apply the filters that need no other part."""
    parts, row_counts = [], Counter[str]()
    for index, corpus in enumerate(corpora):
        chunks = _iter_normalized_chunks(corpus, normalizer, keep_entities)
        part = pd.concat(
            (_filter_rows(chunk, corpus, config) for chunk in chunks), ignore_index=True
        )
        part = part.assign(set_name=corpus.set_name, is_frozen=corpus.is_frozen, row_index=0)
        if corpus.use in HELD_OUT_SETS and len(part):
            part["row_index"] = np.add(corpus.compute_row_indices(), row_counts[corpus.set_name])
            row_counts[corpus.set_name] = part["row_index"].max() + 1
        if corpus.use not in HELD_OUT_SETS and config.drop_duplicates:
            is_filler = _is_filler(part, "source", "target") | _is_filler(part, "target", "source")
            part.loc[is_filler & (part["reason"] == ""), "reason"] = "filler"
        parts.append(part.assign(part=index))
    return pd.concat(
        [
            part.assign(row_count=row_counts[corpus.set_name])
            for part, corpus in zip(parts, corpora, strict=True)
        ],
        ignore_index=True,
    )


def _iter_normalized_chunks(
    corpus: ParallelCorpus, normalizer: Normalizer, keep_entities: bool
) -> Iterator[pd.DataFrame]:
    """Only one chunk of the corpus exists as Python strings at a time."""
    columns: list[Iterator[Any]] = [
        iter(column)
        for column in (corpus.sources, corpus.targets, corpus.tags, corpus.line_numbers)
    ]
    for _ in range(0, max(1, len(corpus.sources)), CHUNK_SIZE):
        sources, targets, tags, lines = (list(islice(column, CHUNK_SIZE)) for column in columns)
        pairs = _normalize_rows(sources, targets, tags, normalizer, keep_entities)
        if corpus.use == "back-translation":  # tagged back-translation (Caswell et al., 2019)
            pairs["tag"] = (pairs["tag"] + f" {BACK_TRANSLATED_TAG}").str.strip()
        yield pairs.assign(use=corpus.use, file=corpus.file_name, line=np.array(lines, np.int64))


def _normalize_rows(
    sources: list[str],
    targets: list[str],
    tags: list[str],
    normalizer: Normalizer,
    keep_entities: bool,
) -> pd.DataFrame:
    texts, pair_count, defects = sources + targets, len(sources), {}
    for name, repair in REPAIRS.items():
        repaired = list(map(repair, texts))
        defects[name] = np.fromiter(map(ne, texts, repaired), bool).reshape(2, -1).any(0)
        if not (keep_entities and name == "entities"):
            texts = repaired
    columns = {
        "source": [normalizer(text) for text in texts[:pair_count]],
        "target": [normalizer(text, is_target=True) for text in texts[pair_count:]],
        "tag": tags,
    }
    return pd.DataFrame(columns, dtype="str").assign(**defects)


def _filter_rows(pairs: pd.DataFrame, corpus: ParallelCorpus, config: FilterConfig) -> pd.DataFrame:
    """Add `HASH_COLUMNS`, and each pair's `reason` from the filters that need no other pair."""
    sources, targets = pairs["source"], _replace_no_break_spaces(pairs["target"])
    lengths = map(measure_length, chain(sources.tolist(), targets.tolist()))
    length_array = np.fromiter(chain.from_iterable(lengths), np.int32).reshape(2, -1, 2)
    word_counts, letter_counts = length_array.transpose(2, 0, 1)  # each [side, pair]
    character_counts = np.maximum(sources.str.len(), targets.str.len())
    masks: dict[str, Any] = {"ragged": pairs["line"].isin(corpus.malformed_line_numbers)}
    max_words, max_characters = config.max_words or np.inf, config.max_characters or np.inf
    if corpus.use == "validation":
        max_words = max(max_words, VALIDATION_MAX_WORDS)
        max_characters = max(max_characters, VALIDATION_MAX_CHARACTERS)
    if not corpus.keeps_all_lines:
        masks["empty"] = word_counts.min(0) == 0
        masks["missing_value"] = find_missing_values(sources, targets)
    # Training computes the validation loss on whole pairs; decoding segments a long test source.
    if corpus.use != "test":
        masks["too_many_words"] = word_counts.max(0) > max_words
        masks["too_many_characters"] = character_counts > max_characters
    if corpus.use not in HELD_OUT_SETS:
        ratios = (letter_counts.max(0) + RATIO_SMOOTHING) / (letter_counts.min(0) + RATIO_SMOOTHING)
        masks["length_ratio"] = ratios > (config.max_ratio or np.inf)
        if config.drop_copies:
            is_copy = (sources.str.lower() == targets.str.lower()).to_numpy(bool, copy=True)
            is_copy[is_copy] = [
                not (_is_valid_copy(source) and _is_valid_copy(target))
                for source, target in zip(sources[is_copy], targets[is_copy], strict=True)
            ]
            masks["copy"] = is_copy
    conditions = [np.asarray(mask, bool) for mask in masks.values()]
    reason_indices = np.select(conditions, list(range(1, len(masks) + 1)), 0)
    reasons = pd.array(["", *masks], dtype="str").take(reason_indices)
    return pairs.assign(
        reason=reasons, source_hash=hash_texts(sources), target_hash=hash_texts(targets)
    )


def _is_missing(texts: "pd.Series[str]", partners: "pd.Series[str]") -> "pd.Series[bool]":
    is_lost = texts.str.contains(LOST_CHARACTERS_PATTERN) & partners.str.contains(r"\pL")
    return texts.str.contains(MISSING_VALUE_PATTERN) | is_lost


def _is_valid_copy(text: str) -> bool:
    """Numbers, single words ("OK") and names ("San Pedro") are often their own translation."""
    words = [word for word in text.split() if any(map(str.isalpha, word))]
    is_name = len(words) <= MAX_NAME_WORDS and all(word != word.lower() for word in words)
    return is_name or measure_length(" ".join(words))[0] <= 1


def _is_filler(pairs: pd.DataFrame, side: str, other_side: str) -> "pd.Series[bool]":
    min_count = max(MIN_FILLER_COUNT, MIN_FILLER_FRACTION * len(pairs))
    hashes = pairs[f"{side}_hash"]
    is_filler = (pairs[side] != "") & (
        count_partners(hashes, pairs[f"{other_side}_hash"]) >= min_count
    )
    return is_filler & (hashes[is_filler].nunique() <= MAX_FILLER_VALUES)
