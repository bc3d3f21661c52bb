"""Sentence keys: the definition of "the same sentence" for the split and for overlap metrics.

Hashes of keys are stored with every trained model, so a key function must never change. Add a
version to `KEY_COLUMNS` instead.
"""

import html
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import regex
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from dragoman.corpus.frames import hash_texts, iter_chunks
from dragoman.text.normalization import collapse_whitespace
from dragoman.text.segmentation import split_sentences
from dragoman.text.unicode_scripts import measure_length

SIDES = ("source", "target")
KEY_COLUMNS = {1: "surface_hash", 2: "template_hash"}  # by key version
KEY_VERSION = max(KEY_COLUMNS)
# In a multi-sentence text, a shorter or more frequent sentence ("Yes.", a footer) is no evidence of
# a leak, and would link a large part of the corpus.
MIN_SENTENCE_WORDS = 3
MAX_SENTENCE_FREQUENCY = 20

NON_ALPHANUMERIC_PATTERN = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
NON_ALPHANUMERIC_ASCII = bytes(byte for byte in range(128) if not chr(byte).isalnum())
# `html.unescape` alone also decodes entities without a semicolon, as in the menu label "&note".
ENTITY_PATTERN = re.compile(r"&#?\w{1,10};")
MARKUP_TAG_PATTERN = re.compile(r"</?[A-Za-z][\w:-]*+(?:\s[^<>=]*+=[^<>]*+)?\s?/?>")
PLACEHOLDER_PATTERN = re.compile(
    r"%[A-Z_]{2,}+%"  # %NAME%
    r"|%(?:\d++\$|\(\w++\))?[-+#]?\d*+(?:\.\d++)?(?:ll?|z)?[sdiufgxcr@]"  # printf
    r"|%L\d|[%$]?\{\{? ?[\w.]*+(?:[:!][^{}\s]*+)? ?\}\}?|\$[A-Za-z_]\w*+"  # Qt, braces, shell
)
DIGITS_PATTERN = re.compile(r"\d+")
# These two select the texts that need per-text Python code. They run in Arrow, in RE2 syntax.
TEMPLATE_PREFILTER = r"[\pN%{$<&ıİ\x{307}]"
MULTI_SENTENCE_PREFILTER = r"[^\P{Po},'\"].*\pL"


def compute_surface_key(text: str) -> str:
    """Key version 1: equal for texts that differ only in case, whitespace or punctuation."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    # Deleting ASCII punctuation as bytes lets most texts skip the slower regular expression.
    stripped = folded.encode().translate(None, NON_ALPHANUMERIC_ASCII).decode()
    return (stripped if stripped.isalnum() else NON_ALPHANUMERIC_PATTERN.sub("", stripped)) or text


def compute_template_key(text: str) -> str:
    """Key version 2: also ignores numbers, placeholders, markup and the Turkish i/ı distinction."""
    unescaped = ENTITY_PATTERN.sub(lambda match: html.unescape(match[0]), text)
    masked = PLACEHOLDER_PATTERN.sub("0", MARKUP_TAG_PATTERN.sub("", unescaped))
    key = DIGITS_PATTERN.sub("0", compute_surface_key(masked))
    if not any(map(str.isalpha, key)):  # the number is the whole content
        return compute_surface_key(text)
    return key.replace("i\u0307", "i").replace("ı", "i")


def build_key_table(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each source and target, and for each of their significant sentences.

    The columns are `pair` (position in `pairs`), `is_target`, `is_whole` (false for a sentence of
    a multi-sentence text), `length` (of the surface key) and those of `KEY_COLUMNS`.
    """
    texts = pd.concat([pairs[side] for side in SIDES], ignore_index=True).astype("str")
    whole_keys = pd.concat(map(_compute_keys, iter_chunks(texts)))
    sentence_keys = _compute_sentence_keys(texts, whole_keys["template_hash"])
    keys = pd.concat([whole_keys.assign(is_whole=True), sentence_keys.assign(is_whole=False)])
    side_indices, pair_indices = np.divmod(keys.index.to_numpy(np.int32), len(pairs))
    return keys.assign(pair=pair_indices, is_target=side_indices == 1).reset_index(drop=True)


def select_keys(keys: pd.DataFrame, pair_mask: Any) -> pd.DataFrame:
    """Return the keys of the pairs that the boolean `pair_mask` selects."""
    return keys[np.asarray(pair_mask)[keys["pair"]]]


def find_overlaps(keys: pd.DataFrame, other_keys: pd.DataFrame, pair_count: int) -> NDArray[Any]:
    """Return a mask of the pairs that have one of their `keys` in `other_keys`, on either side."""
    hashes, other_hashes = keys["template_hash"], other_keys["template_hash"]
    if len(other_hashes) > len(hashes):  # `isin` builds a hash table of its argument
        other_hashes = other_hashes[other_hashes.isin(hashes)]
    is_shared = hashes.isin(other_hashes) & (keys["length"] > 0)  # a given set may have blank lines
    return np.bincount(keys["pair"][is_shared], minlength=pair_count) > 0


def compute_groups(keys: pd.DataFrame) -> NDArray[Any]:
    """Label the connected components of pairs that share a key; one label per pair in `keys`."""
    pair_nodes, pair_indices = pd.factorize(keys["pair"], sort=True)
    key_nodes = pd.factorize(keys["template_hash"])[0] + len(pair_indices)
    node_count = key_nodes.max() + 1
    graph = coo_array((np.ones(len(keys), bool), (pair_nodes, key_nodes)), (node_count,) * 2)
    labels = connected_components(graph, directed=False)[1][: len(pair_indices)]
    return pd.factorize(labels)[0]


def _compute_keys(texts: "pd.Series[str]") -> pd.DataFrame:
    surface_keys = pd.Series(map(compute_surface_key, texts.tolist()), texts.index, dtype=object)
    surface_hashes = hash_texts(surface_keys)
    template_hashes = surface_hashes.copy()
    differs = texts.str.contains(TEMPLATE_PREFILTER).to_numpy(bool)
    template_hashes[differs] = hash_texts(texts[differs].map(compute_template_key))
    columns = {
        "length": np.fromiter(map(len, surface_keys.tolist()), np.int32),
        "surface_hash": surface_hashes,
        "template_hash": template_hashes,
    }
    return pd.DataFrame(columns, texts.index)


def _split_and_compute_keys(texts: "pd.Series[str]") -> pd.DataFrame:
    """Return the keys and the `word_count` of the sentences of multi-sentence `texts`."""
    candidates = texts[texts.str.contains(MULTI_SENTENCE_PREFILTER)].astype(object)
    sentences = candidates.map(lambda text: split_sentences(collapse_whitespace(text))).explode()
    sentences = sentences[sentences.index.duplicated(keep=False)].astype("str")
    word_counts = (measure_length(sentence)[0] for sentence in sentences.tolist())
    return _compute_keys(sentences).assign(word_count=np.fromiter(word_counts, np.int32))


def _compute_sentence_keys(texts: "pd.Series[str]", text_hashes: "pd.Series[Any]") -> pd.DataFrame:
    """Return the keys of the significant sentences of multi-sentence `texts`, indexed by text."""
    keys = pd.concat(map(_split_and_compute_keys, iter_chunks(texts)))
    word_counts = keys.pop("word_count").to_numpy()
    statistics = keys.assign(text_hash=text_hashes.to_numpy()[keys.index])
    frequencies = statistics.groupby("template_hash")["text_hash"].transform("nunique")
    is_frequent = frequencies > MAX_SENTENCE_FREQUENCY
    # A text that has only frequent or only short sentences is still represented by some of them.
    is_eligible = ~is_frequent | is_frequent.groupby(level=0).transform("all")
    lengths = statistics["length"].where(is_eligible)
    is_long = (word_counts >= MIN_SENTENCE_WORDS) | (
        lengths >= lengths.groupby(level=0).transform("mean")
    )
    return keys[(is_eligible & is_long).to_numpy()]
