"""Extraction of phrase pairs from the word alignment, and their features."""

from collections import defaultdict
from itertools import count

import numpy as np
from scipy import sparse

from dragoman.models.smt.alignment import CorpusSide, Links
from dragoman.models.smt.arrays import (
    PADDING,
    Array,
    expand_ranges,
    find_keys,
    gather_phrases,
    hash_rows,
    select_top,
)
from dragoman.models.smt.context import (
    ContextTable,
    build_context_table,
    hash_contexts,
    hash_suffixes,
)
from dragoman.models.smt.model import TABLE_FEATURES, PhraseTable
from dragoman.models.smt.tokenization import JOINER, WORD_START_PATTERN, count_characters
from dragoman.text.token_arrays import TokenArray

MIN_LINK_POSTERIOR = 0.33
EXTRA_TARGET_WORDS = 1  # a target phrase may be this much longer than the longest source phrase
MAX_TRANSLATIONS = 20  # of a word, in the word probabilities
MAX_UNEXTRACTED_OPTIONS, MAX_OPTIONS = 5, 12  # for one source phrase
STEM_PRIOR_COUNT, PHRASE_PRIOR_COUNT = 2.0, 2.0
MIN_PROBABILITY = 1e-3
CHARACTER_ORDER = 6  # as in chrF
PAIR_CHUNK_SIZE = 100_000


def build_tables(
    source: CorpusSide,
    target: CorpusSide,
    links: Links,
    source_words: list[str],
    target_words: list[str],
    max_length: int,
) -> tuple[PhraseTable, ContextTable]:
    source_ids, target_ids = source.sentences.ids, target.sentences.ids
    source_counts = np.bincount(source_ids, minlength=len(source.stem_ids))
    link_counts = sparse.csr_array(
        (links.posteriors, (source_ids[links.source_tokens], target_ids[links.target_tokens])),
        shape=(len(source_counts), len(target_words)),
    )
    direct = _estimate_word_probabilities(link_counts, source)
    inverse = _estimate_word_probabilities(link_counts.T.tocsr(), target).T.tocsr()
    suffix_hashes, word_pairs = hash_suffixes(source_words)[source_ids], direct.tocoo()
    context_table = build_context_table(
        hash_contexts(source_ids, suffix_hashes, source.sentences.lengths),
        (links.source_tokens, target_ids[links.target_tokens], links.posteriors),
        (word_pairs.row, word_pairs.col, word_pairs.data),
    )

    # Besides the extracted pairs, each word has its top translations and its deletion.
    extracted = extract_phrase_pairs(source.sentences, target.sentences, links, max_length)
    top_pairs = _prune_rows(direct, MAX_UNEXTRACTED_OPTIONS).tocoo()
    added = np.full((top_pairs.nnz + len(source_counts), extracted.shape[1]), PADDING, np.int32)
    added[:, 0] = np.concatenate([top_pairs.row, np.arange(len(source_counts))])
    added[: top_pairs.nnz, max_length] = top_pairs.col
    pairs = np.concatenate([extracted, added])
    _, first, pair_indices = np.unique(hash_rows(pairs), return_index=True, return_inverse=True)
    counts = np.bincount(pair_indices[: len(extracted)], minlength=len(first))
    sources, targets = pairs[first, :max_length], pairs[first, max_length:]
    source_hashes = hash_rows(sources)

    is_word, is_source_word = targets >= 0, sources >= 0
    lexical_direct = _look_up_word_pairs(direct, sources, targets).max(1) + MIN_PROBABILITY
    lexical_inverse = _look_up_word_pairs(inverse, sources, targets).max(2) + MIN_PROBABILITY
    log_lexical_direct = (np.log(lexical_direct) * is_word).sum(1)
    log_lexical_inverse = (np.log(lexical_inverse) * is_source_word).sum(1)
    is_deletion = ~is_word[:, 0]
    log_lexical_direct[is_deletion] = np.log(MIN_PROBABILITY)
    direct_probability = (counts + PHRASE_PRIOR_COUNT * np.exp(log_lexical_direct)) / (
        _count_occurrences(source.sentences, sources) + PHRASE_PRIOR_COUNT
    )
    inverse_probability = (counts + PHRASE_PRIOR_COUNT * np.exp(log_lexical_inverse)) / (
        _count_occurrences(target.sentences, targets) + PHRASE_PRIOR_COUNT
    )
    # An empty target has no words to score; the feature `deletions` has its cost.
    inverse_probability[is_deletion] = 1
    log_lexical_direct[is_deletion] = log_lexical_inverse[is_deletion] = 0

    def sum_over_words(values: Array) -> Array:
        return (values[targets] * is_word).sum(1)

    word_lengths = np.array(list(map(count_characters, target_words)))
    characters, word_probabilities = sum_over_words(word_lengths), lexical_direct * is_word
    rarity = np.where(is_source_word, (1 + source_counts[sources]) ** -0.5, 0).max(1)
    is_punctuation = np.array([not WORD_START_PATTERN.search(word) for word in target_words])
    columns = {
        "log_direct": np.log(direct_probability),
        "log_inverse": np.log(inverse_probability),
        "log_lexical_direct": log_lexical_direct,
        "log_lexical_inverse": log_lexical_inverse,
        "direct_characters": direct_probability * characters,
        "inverse_characters": inverse_probability * characters,
        "expected_words": word_probabilities.sum(1),
        "expected_characters": (word_probabilities * word_lengths[targets]).sum(1),
        "expected_bigrams": (word_probabilities[:, 1:] * word_probabilities[:, :-1]).sum(1),
        "root_probabilities": np.sqrt(word_probabilities).sum(1),
        "direct_bigrams": direct_probability * is_word[:, 1:].sum(1),
        "direct_source_words": direct_probability * is_source_word.sum(1),
        "rare_deletions": is_deletion * rarity,
        "characters": characters,
        "words": is_word.sum(1),
        "punctuation": sum_over_words(is_punctuation),
        "phrases": np.ones(len(counts)),
        "deletions": is_deletion,
        "unextracted": counts == 0,
        "singletons": counts == 1,
        "multiword_sources": is_source_word.sum(1) > 1,
    }
    ngrams = _build_ngram_matrix(target_words)
    word_frequencies = np.bincount(target_ids, minlength=len(target_words))
    ngram_rates = word_frequencies @ ngrams / len(target.sentences.lengths)
    columns["common_ngrams"] = sum_over_words(ngrams @ -np.expm1(-ngram_rates)) / CHARACTER_ORDER
    columns["expected_ngrams"] = _compute_expected_ngrams(direct, ngrams, sources, targets)
    columns["rare_ngrams"] = columns["expected_ngrams"] * rarity
    features = np.stack([columns[name].astype(np.float16) for name in TABLE_FEATURES], axis=1)

    ranks = np.where(is_deletion, np.inf, direct_probability.astype(np.float32))
    kept = select_top(source_hashes, ranks, MAX_OPTIONS)
    phrase_table = PhraseTable(
        source_hashes[kept], targets[kept], features[kept], source_counts, np.array([max_length])
    )
    return phrase_table, context_table


def extract_phrase_pairs(
    source: TokenArray, target: TokenArray, links: Links, max_length: int
) -> Array:
    """Return each occurrence of a phrase pair that no link leaves, as padded source and target ids.

    A target phrase also extends over one unaligned word at either edge. An unaligned source word
    has an empty target.
    """
    is_link = links.posteriors >= MIN_LINK_POSTERIOR
    source_tokens, target_tokens = links.source_tokens[is_link], links.target_tokens[is_link]
    first_targets, last_targets = _find_link_ranges(source_tokens, target_tokens, len(source.ids))
    first_sources, last_sources = _find_link_ranges(target_tokens, source_tokens, len(target.ids))
    is_boundary = np.zeros(len(target.ids) + 1, bool)
    is_boundary[target.offsets] = True
    max_target_length, pairs = max_length + EXTRA_TARGET_WORDS, []

    def add_pairs(starts: Array, length: int, target_starts: Array, target_ends: Array) -> None:
        target_lengths = target_ends - target_starts
        sources = gather_phrases(source.ids, starts, length, max_length)
        targets = gather_phrases(target.ids, target_starts, target_lengths, max_target_length)
        pairs.append(np.hstack([sources, targets])[target_lengths <= max_target_length])

    unaligned = np.flatnonzero(last_targets < 0)
    add_pairs(unaligned, 1, unaligned, unaligned)
    for length in range(1, max_length + 1):
        starts = _list_span_starts(source, length)
        spans = starts[:, None] + np.arange(length)
        first, last = first_targets[spans].min(1), last_targets[spans].max(1)
        is_valid = (last >= 0) & (last - first < max_target_length)
        starts, first, last = starts[is_valid], first[is_valid], last[is_valid]
        spans = np.minimum(first[:, None] + np.arange(max_target_length), last[:, None])
        is_valid = first_sources[spans].min(1) >= starts
        is_valid &= last_sources[spans].max(1) < starts + length
        starts, first, end = starts[is_valid], first[is_valid], last[is_valid] + 1
        extends_left = ~is_boundary[first] & (last_sources[first - 1] < 0)
        extends_right = ~is_boundary[end] & (last_sources.take(end, mode="clip") < 0)
        for left, right in ((0, 0), (1, 0), (0, 1), (1, 1)):
            mask = (extends_left >= left) & (extends_right >= right)
            add_pairs(starts[mask], length, first[mask] - left, end[mask] + right)
    return np.concatenate(pairs)


def _find_link_ranges(tokens: Array, linked_tokens: Array, token_count: int) -> tuple[Array, Array]:
    """Return each token's first and last linked token; the last is -1 if it has none."""
    first, last = np.full(token_count, np.iinfo(np.int32).max), np.full(token_count, -1)
    np.minimum.at(first, tokens, linked_tokens)
    np.maximum.at(last, tokens, linked_tokens)
    return first, last


def _list_span_starts(sentences: TokenArray, length: int) -> Array:
    return expand_ranges(sentences.offsets[:-1], np.maximum(0, sentences.lengths - length + 1))[0]


def _count_occurrences(sentences: TokenArray, phrases: Array) -> Array:
    width = phrases.shape[1]
    hashes = [
        hash_rows(gather_phrases(sentences.ids, _list_span_starts(sentences, size), size, width))
        for size in range(1, width + 1)
    ]
    unique_hashes, counts = np.unique(np.concatenate(hashes), return_counts=True)
    indices, is_found = find_keys(unique_hashes, hash_rows(phrases))
    return counts[indices] * is_found


def _estimate_word_probabilities(
    link_counts: sparse.csr_array, side: CorpusSide
) -> sparse.csr_array:
    """Return the probability that a row's word is linked to a column's, smoothed by its stem's."""
    word_counts = np.bincount(side.sentences.ids, minlength=len(side.stem_ids))
    word_ids = np.arange(len(word_counts))
    stems = sparse.csr_array((np.ones(len(word_ids)), (word_ids, side.stem_ids)))
    stem_counts = _prune_rows(stems.T.tocsr() @ link_counts, MAX_TRANSLATIONS)
    stem_scales = STEM_PRIOR_COUNT / (stems.T @ word_counts + STEM_PRIOR_COUNT)
    counts = link_counts + stems @ sparse.diags_array(stem_scales) @ stem_counts
    scales = sparse.diags_array(1 / (word_counts + STEM_PRIOR_COUNT))
    return _prune_rows(scales @ counts, MAX_TRANSLATIONS)


def _prune_rows(matrix: sparse.csr_array, entry_count: int) -> sparse.csr_array:
    entries = matrix.sorted_indices().tocoo()
    kept = select_top(entries.row, entries.data.astype(np.float32), entry_count)
    coordinates = (entries.row[kept], entries.col[kept])
    return sparse.csr_array((entries.data[kept], coordinates), shape=matrix.shape)


def _look_up_entries(matrix: sparse.csr_array, rows: Array, columns: Array) -> Array:
    entries = matrix.sorted_indices().tocoo()
    keys = np.append(entries.row.astype(np.int64) << 32 | entries.col, np.iinfo(np.int64).max)
    indices, is_found = find_keys(keys, rows.astype(np.int64) << 32 | columns)
    return np.append(entries.data, 0)[indices] * is_found


def _look_up_word_pairs(matrix: sparse.csr_array, sources: Array, targets: Array) -> Array:
    """Return [pairs, source words, target words], with 0 at the padding."""
    values = np.zeros((len(sources), sources.shape[1], targets.shape[1]), np.float32)
    pairs, i, j = np.nonzero((sources >= 0)[:, :, None] & (targets >= 0)[:, None])
    values[pairs, i, j] = _look_up_entries(matrix, sources[pairs, i], targets[pairs, j])
    return values


def _build_ngram_matrix(words: list[str]) -> sparse.csr_array:
    """Return the incidence matrix [words, character n-grams]."""
    ngram_ids: dict[str, int] = defaultdict(count().__next__)
    columns: list[int] = []
    offsets = [0]
    for word in words:
        text = word.strip(JOINER).lower()
        columns += {
            ngram_ids[text[start:end]]: None
            for start in range(len(text))
            for end in range(start + 1, min(len(text), start + CHARACTER_ORDER) + 1)
        }
        offsets.append(len(columns))
    return sparse.csr_array((np.ones(len(columns)), columns, offsets))


def _compute_expected_ngrams(
    direct: sparse.csr_array, ngrams: sparse.csr_array, sources: Array, targets: Array
) -> Array:
    """Return how many character n-grams each target shares with a translation of its source.

    This minimum-Bayes-risk feature favors the form that resembles all likely forms of a word.
    """
    pairs, i, j = np.nonzero((sources >= 0)[:, :, None] & (targets >= 0)[:, None])
    keys = np.unique(sources[pairs, i].astype(np.int64) << 32 | targets[pairs, j])
    source_ids, target_ids = keys >> 32, keys & 0xFFFFFFFF
    values: list[Array] = [np.zeros(0)]
    for start in range(0, len(keys), PAIR_CHUNK_SIZE):
        rows = source_ids[start : start + PAIR_CHUNK_SIZE]
        entries = ngrams[target_ids[start : start + PAIR_CHUNK_SIZE]].tocoo()
        expected = direct[rows[0] : rows[-1] + 1] @ ngrams
        matches = _look_up_entries(expected, rows[entries.row] - rows[0], entries.col)
        values.append(np.bincount(entries.row, np.minimum(matches, 1), len(rows)))
    matrix = sparse.csr_array((np.concatenate(values), (source_ids, target_ids)), direct.shape)
    return _look_up_word_pairs(matrix, sources, targets).max(1).sum(1) / CHARACTER_ORDER
