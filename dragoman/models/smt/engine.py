"""The adapter between a Translator, which exchanges subword ids, and the search over words."""

from collections.abc import Sequence

import numpy as np

from dragoman.models.engine import Hypothesis, SearchBatch
from dragoman.models.smt.decoder import Lattice
from dragoman.models.smt.model import FEATURE_INDICES, PhraseModel
from dragoman.models.smt.tokenization import WORD_START_PATTERN, join_tokens
from dragoman.text.tokenizer import EOS_ID, SPECIAL_TOKENS, TAG_PREFIX, UNK_ID, Tokenizer

MAX_CHUNK_SIZE = 400_000  # source characters times the beam size, which bounds the memory
CHARACTER_BONUS = 0.05  # added to the weight of a character for each unit of length penalty above 1
PROHIBITIVE_WEIGHT = -1000.0


class PhraseEngine:
    def __init__(self, model: PhraseModel, tokenizer: Tokenizer) -> None:
        self.model, self.tokenizer = model, tokenizer

    def search(
        self, batches: list[SearchBatch], beam_size: int, length_penalty: float, n_best: int
    ) -> list[list[Hypothesis]]:
        prefix_length = len(self.tokenizer.source_prefix)
        encoded = [source[prefix_length:] for batch in batches for source in batch.sources]
        tags = [self._get_tag(ids[0]) for ids in encoded]
        sources = self.tokenizer.source.decode_batch(
            [
                [token_id for token_id in ids[bool(tag) :] if token_id != EOS_ID]
                for ids, tag in zip(encoded, tags, strict=True)
            ]
        )
        weights = self.model.tuned.weights.copy()
        weights[FEATURE_INDICES["characters"]] += CHARACTER_BONUS * (length_penalty - 1)
        chunks = np.cumsum([len(source) for source in sources]) * beam_size // MAX_CHUNK_SIZE
        bounds = [0, *np.flatnonzero(np.diff(chunks)) + 1, len(sources)]
        results = []
        for chunk in map(slice, bounds, bounds[1:]):
            results += translate_sentences(
                self.model, sources[chunk], tags[chunk], weights, beam_size, n_best
            )

        texts = [text for translations in results for text, _ in translations]
        id_lists = iter(self.tokenizer.encode_targets(texts))
        # The length is the source's, so that the order of the hypotheses is that of the search.
        return [
            [
                Hypothesis(next(id_lists)[:-1], score * len(ids) ** (1 - length_penalty))
                for _, score in translations
            ]
            for ids, translations in zip(encoded, results, strict=True)
        ]

    def _get_tag(self, token_id: int) -> str:
        token = self.tokenizer.source.id_to_token(token_id) or ""
        return token[len(TAG_PREFIX) : -1] if token.startswith(TAG_PREFIX) else ""


def translate_sentences(
    model: PhraseModel,
    sources: Sequence[str],
    tags: Sequence[str],
    weights: np.ndarray,
    beam_size: int,
    n_best: int,
) -> list[list[tuple[str, float]]]:
    """Return each source's best translations, with the logarithm of their estimated chrF++."""
    lattice = Lattice(model, sources, tags)
    sentence_weights = np.tile(weights, (len(sources), 1))
    scores, options = lattice.search(sentence_weights, beam_size, recombines=n_best == 1)
    slope, intercept = model.tuned.confidence
    lengths = np.repeat([len(source) + 1 for source in sources], beam_size)
    log_confidences = -np.logaddexp(0, -(slope * scores / lengths + intercept))
    capitalizes = bool(model.tuned.capitalizes[0])
    deletion_index = FEATURE_INDICES["deletions"]

    results = []
    for index, source in enumerate(sources):
        rows = range(index * beam_size, index * beam_size + min(n_best, beam_size))
        translations = [
            (
                join_tokens(lattice.get_output_tokens(options[row], index, capitalizes)),
                float(log_confidences[row]),
            )
            for row in rows
            if scores[row] > -np.inf
        ]
        # Deleting every word is no translation.
        has_word = WORD_START_PATTERN.search if WORD_START_PATTERN.search(source) else bool
        if valid := [translation for translation in translations if has_word(translation[0])]:
            results.append(valid)
        elif weights[deletion_index] != PROHIBITIVE_WEIGHT:
            strict_weights = weights.copy()
            strict_weights[deletion_index] = PROHIBITIVE_WEIGHT
            arguments = ([source], [tags[index]], strict_weights, beam_size, n_best)
            results += translate_sentences(model, *arguments)
        else:
            results.append([(source.strip() or SPECIAL_TOKENS[UNK_ID], translations[0][1])])
    return results
