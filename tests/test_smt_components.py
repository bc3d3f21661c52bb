"""The parts of the phrase-based model, compared with NLTK, sacreBLEU and exhaustive search."""

import itertools
import random

import numpy as np
import pytest
from nltk.lm import KneserNeyInterpolated
from nltk.translate import AlignedSent, IBMModel1
from nltk.translate.phrase_based import phrase_extraction
from sacrebleu.metrics import CHRF

from dragoman.models.smt import alignment, language_model
from dragoman.models.smt.alignment import CorpusSide, Links, align_words
from dragoman.models.smt.context import PRIOR_COUNT, build_context_table, hash_contexts
from dragoman.models.smt.language_model import BOS_ID, EOS_ID, train_language_model
from dragoman.models.smt.phrase_table import extract_phrase_pairs
from dragoman.models.smt.subword_alignment import align_subwords
from dragoman.models.smt.tokenization import (
    SOURCE_PATTERN,
    TARGET_PATTERN,
    join_tokens,
    split_tokens,
)
from dragoman.models.smt.tuning import NgramMatcher
from dragoman.text.token_arrays import TokenArray


def generate_sentences(rng, count, words, max_length=7):
    return [rng.choices(words, k=rng.randint(1, max_length)) for _ in range(count)]


@pytest.mark.parametrize("order", [2, 3, 4])
def test_language_model_equals_nltk(order, monkeypatch):
    monkeypatch.setattr(language_model, "UNIGRAM_PSEUDO_COUNT", 1e-9)
    rng = random.Random(order)
    sentences = generate_sentences(rng, 40, range(3, 10))
    model = train_language_model(TokenArray.from_chunks([sentences]), 10, order, discount=0.7)

    def pad_sentence(sentence):
        return [str(word) for word in [BOS_ID] * (order - 1) + sentence + [EOS_ID]]

    oracle = KneserNeyInterpolated(order, discount=0.7)
    ngrams = [
        tuple(words[end - length : end])
        for words in map(pad_sentence, sentences)
        for end in range(order, len(words) + 1)
        for length in range(1, order + 1)
    ]
    oracle.fit([ngrams], list(map(str, range(10))))
    for sentence in generate_sentences(rng, 15, range(3, 10)) + sentences[:3]:
        words, states = pad_sentence(sentence), np.array([model.get_initial_state()])
        for index in range(order - 1, len(words)):
            log_probs, states = model.score_words(states, np.array([int(words[index])]))
            expected = oracle.score(words[index], words[index - order + 1 : index])
            assert np.exp(log_probs[0]) == pytest.approx(expected, rel=1e-4)


def test_language_model_is_normalized_in_every_state():
    sentences = generate_sentences(random.Random(0), 20, range(3, 9))
    model = train_language_model(TokenArray.from_chunks([sentences]), 12, 3)
    for state in np.unique(model.states):
        log_probs, _ = model.score_words(np.full(12, state), np.arange(12))
        assert np.exp(log_probs).sum() == pytest.approx(1, abs=1e-5)


def test_model_1_posteriors_equal_nltk(monkeypatch):
    rng, length = random.Random(0), 3
    monkeypatch.setattr(alignment, "NULL_PROBABILITY", 1 / (length + 1))
    monkeypatch.setattr("dragoman.corpus.alignment.DIAGONAL_TENSION", 0)
    pairs = [AlignedSent(rng.sample("abcdef", 4), rng.sample("UVWXYZ", length)) for _ in range(12)]
    oracle = IBMModel1(pairs, 3)
    table = oracle.translation_table
    posteriors = alignment.compute_model_1_posteriors(
        np.array([[[table[t][s] for s in pair.mots] for t in pair.words] for pair in pairs]),
        np.array([[table[t][None] for t in pair.words] for pair in pairs]),
        np.ones((12, length), bool),
        np.ones((12, 4), bool),
    )
    for pair, actual in zip(pairs, posteriors, strict=True):
        totals = oracle.prob_all_alignments([None, *pair.mots], pair.words)
        expected = [[table[t][s] / totals[t] for s in pair.mots] for t in pair.words]
        np.testing.assert_allclose(actual, expected)


def test_hmm_posteriors_equal_enumeration_and_ignore_padding():
    rng, null = np.random.default_rng(0), alignment.NULL_PROBABILITY
    emissions, null_emissions = rng.random((1, 5, 4)), rng.random((1, 5))
    jumps = rng.random(2 * alignment.MAX_JUMP + 1)
    expected, total = np.zeros((5, 4)), 0
    for path in itertools.product([None, 0, 1, 2], repeat=4):
        probability, position = 1, -1
        for j, i in enumerate(path):
            if i is None:
                probability *= null * null_emissions[0, j]
                continue
            weights = jumps[np.arange(3) - position + alignment.MAX_JUMP]
            probability *= (1 - null) * weights[i] / weights.sum() * emissions[0, j, i]
            position = i
        total += probability
        for j, i in enumerate(path):
            if i is not None:
                expected[j, i] += probability
    masks = (np.arange(4)[None] < 3, np.arange(5)[None] < 4)
    actual, jump_counts = alignment.compute_hmm_posteriors(emissions, null_emissions, *masks, jumps)
    np.testing.assert_allclose(actual[0], expected / total)
    assert jump_counts.sum() == pytest.approx(actual.sum())


def test_align_words_recovers_reversed_word_order():
    rng = random.Random(0)
    sources = [rng.sample(range(20), rng.randint(2, 6)) for _ in range(200)]
    source, target = (
        TokenArray.from_chunks([side]) for side in (sources, [words[::-1] for words in sources])
    )
    links = align_words(
        CorpusSide(source, np.arange(20)), CorpusSide(target, np.arange(20, 40)), 3, 3
    )
    is_link = links.posteriors > 0.5
    assert is_link.sum() > 0.95 * len(source.ids)
    assert (source.ids[links.source_tokens] == target.ids[links.target_tokens])[is_link].all()


def test_align_subwords_links_forms_that_occur_once(monkeypatch):
    monkeypatch.setattr("dragoman.models.smt.subword_alignment.TARGET_VOCABULARY_SIZE", 100)
    rng = random.Random(0)
    source_words, roots = (
        ["".join(rng.choices(letters, k=6)) for _ in range(10)] for letters in ("abcde", "klmnop")
    )
    sources = [rng.sample(range(10), 3) for _ in range(100)]
    source_ids = np.concatenate(sources)
    # Each target token is a distinct word: a random prefix and its source's root, shuffled.
    order = np.concatenate([3 * row + np.array(rng.sample(range(3), 3)) for row in range(100)])
    target_words = ["".join(rng.choices("stuvwxyz", k=4)) + roots[i] for i in source_ids[order]]
    source = TokenArray.from_chunks([sources])
    links = align_subwords(
        source, TokenArray(np.arange(300), source.offsets), source_words, target_words
    )
    posteriors = np.zeros((300, 300))
    posteriors[links.source_tokens, links.target_tokens] = links.posteriors
    assert posteriors.max() <= 1
    np.fill_diagonal(posteriors, 0)  # where the word-level alignments put every link
    assert (posteriors.argmax(0) == order)[order != np.arange(300)].mean() > 0.8  # half by chance


def test_context_probability_changes_equal_counting():
    rng = random.Random(0)
    sentences = [*generate_sentences(rng, 30, range(6), 4), []]
    source = TokenArray.from_chunks([sentences])
    source_ids, tokens = source.ids.astype(int), np.arange(len(source.ids))
    target_ids = np.array(rng.choices(range(3), k=len(tokens)))
    hashes = hash_contexts(source_ids, source_ids % 2, source.lengths)
    word_probabilities = (np.arange(6), np.zeros(6, int), np.full(6, 0.25))
    table = build_context_table(hashes, (tokens, target_ids, 0 * tokens + 0.5), word_probabilities)
    actual = table.compute_probability_changes(hashes, source_ids, tokens, 0 * tokens)

    for row, (modulus, offset) in enumerate([(6, -1), (6, 1), (2, -1), (2, 1)]):
        contexts = [
            (word, words[index + offset] % modulus if 0 <= index + offset < len(words) else None)
            for words in sentences
            for index, word in enumerate(words)
        ]
        for token, context in enumerate(contexts):
            linked = target_ids[[other == context for other in contexts]]
            smoothed = (0.5 * sum(linked == 0) + PRIOR_COUNT * 0.25) / (len(linked) + PRIOR_COUNT)
            expected = smoothed - 0.25 if len(linked) > 1 else 0
            assert actual[row, token] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_phrase_pairs_equal_nltk(seed):
    rng = random.Random(seed)
    links = sorted(
        {(i, min(6, max(0, i + rng.randint(-2, 2)))) for i in rng.choices(range(7), k=6)}
    )
    aligned, text = {j for _, j in links}, " ".join(map(str, range(7)))
    expected = {
        (tuple(range(*source)), tuple(range(*target)))
        for source, target, _, _ in phrase_extraction(text, text, links)
        if source[1] - source[0] <= 3 and target[1] - target[0] <= 4
        if aligned & {target[0], target[0] + 1} and aligned & {target[1] - 1, target[1] - 2}
    }
    sentence = TokenArray.from_chunks([[range(7)]])
    rows = extract_phrase_pairs(
        sentence, sentence, Links(*np.array(links).T, np.ones(len(links))), 3
    )
    actual = {tuple(tuple(side[side >= 0]) for side in (row[:3], row[3:])) for row in rows}
    assert {pair for pair in actual if pair[1]} == expected


@pytest.mark.parametrize("pattern", [SOURCE_PATTERN, TARGET_PATTERN])
def test_join_tokens_inverts_split_tokens(pattern):
    rng = random.Random(0)
    pieces = [
        "l'",
        "Ab",
        "é",
        "3",
        ",",
        ".",
        "-",
        "(",
        "’",
        "+",
        "_",
        "हिं",
        "😀",
        "\u00a0?",
        " ",
        " ",
    ]
    texts = ["".join(rng.choices(pieces, k=8)) for _ in range(500)] + ["我爱Ada。你呢?"]
    for text in (" ".join(filter(None, text.split(" "))).strip() for text in texts):
        assert join_tokens(split_tokens(text, pattern)) == text


def test_ngram_matcher_equals_sacrebleu():
    rng = random.Random(0)
    hypotheses, references = (generate_sentences(rng, 30, ["ab", "é", "abc", "b"]) for _ in "hr")
    matches, _ = NgramMatcher(references).count_matches(hypotheses)
    statistics = CHRF(word_order=2)._extract_corpus_statistics(
        list(map(" ".join, hypotheses)), [list(map(" ".join, references))]
    )
    np.testing.assert_array_equal(matches, np.array(statistics)[:, 2::3])
