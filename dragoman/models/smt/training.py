"""Training of a phrase-based model: vocabularies, alignment, tables and tuning."""

from collections import defaultdict
from dataclasses import replace
from itertools import count

import numpy as np

from dragoman.models.architecture import TextCorpus
from dragoman.models.smt.alignment import CorpusSide
from dragoman.models.smt.language_model import train_language_model
from dragoman.models.smt.model import PhraseModel
from dragoman.models.smt.phrase_table import build_tables
from dragoman.models.smt.subword_alignment import align_subwords
from dragoman.models.smt.tokenization import (
    SOURCE_PATTERN,
    TARGET_PATTERN,
    find_first_word,
    get_source_key,
    get_stem,
    split_tokens,
)
from dragoman.models.smt.tuning import INITIAL_PARAMETERS, tune_parameters
from dragoman.runtime.errors import DragomanError
from dragoman.text.token_arrays import TokenArray

SPECIAL_WORDS = ["<start of text>", "<end of text>", "<unknown word>"]  # see language_model.py
MAX_ALIGNED_TOKENS = 150  # on each side; a longer pair trains only the language model
INITIAL_FORM_WEIGHT = 0.01  # the first word of a sentence says little about its letter case


def train_model(corpus: TextCorpus, max_phrase_words: int, ngram_order: int) -> PhraseModel:
    sources = [
        [get_source_key(token, pair.tag) for token in split_tokens(pair.source, SOURCE_PATTERN)]
        for pair in corpus.train
    ]
    texts = [*(pair.target for pair in corpus.train), *corpus.monolingual]
    targets = [split_tokens(text, TARGET_PATTERN) for text in texts]
    aligned = [
        index
        for index, source in enumerate(sources)
        if all(0 < len(tokens) <= MAX_ALIGNED_TOKENS for tokens in (source, targets[index]))
    ]
    if not aligned:
        raise DragomanError(
            f"models.smt: no training pair has at most {MAX_ALIGNED_TOKENS} tokens on both sides; "
            "split the corpus into sentences"
        )
    source_words = sorted({word for index in aligned for word in sources[index]})
    source_ids = {word: word_id for word_id, word in enumerate(source_words)}
    target_words = SPECIAL_WORDS + _select_letter_cases(targets)
    target_ids = {word.lower(): word_id for word_id, word in enumerate(target_words)}
    source_array = TokenArray.from_chunks([[[source_ids[w] for w in sources[i]] for i in aligned]])
    target_array = TokenArray.from_chunks(
        [[[target_ids[token.lower()] for token in tokens] for tokens in targets]]
    )
    del sources, targets

    stem_ids: dict[str, int] = defaultdict(count().__next__)
    source, target = (
        CorpusSide(sentences, np.array([stem_ids[get_stem(word)] for word in words]))
        for sentences, words in (
            (source_array, source_words),
            (target_array.take(np.array(aligned)), target_words),
        )
    )
    links = align_subwords(source.sentences, target.sentences, source_words, target_words)
    model = PhraseModel(
        source_words,
        target_words,
        *build_tables(source, target, links, source_words, target_words, max_phrase_words),
        train_language_model(target_array, len(target_words), ngram_order),
        INITIAL_PARAMETERS,
    )
    return replace(model, tuned=tune_parameters(model, corpus.validation))


def _select_letter_cases(sentences: list[list[str]]) -> list[str]:
    """Return the most frequent form of each word, in the order of the lowercase words."""
    counts: dict[str, float] = defaultdict(float)
    for tokens in sentences:
        first_index = find_first_word(tokens)
        for index, token in enumerate(tokens):
            counts[token] += INITIAL_FORM_WEIGHT if index == first_index else 1
    forms = {form.lower(): form for form in sorted(counts, key=lambda form: (counts[form], form))}
    return [forms[word] for word in sorted(forms)]
