"""Selecting a segment's translation among the hypotheses of its variants, by lexical coverage."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple, Protocol

from dragoman.text.spans import APOSTROPHES
from dragoman.text.words import find_word_spans, split_words
from dragoman.translation.coverage import MIN_OMISSION_WEIGHT
from dragoman.translation.postprocessing import Translation
from dragoman.translation.protection.casing import capitalize_initial
from dragoman.translation.protection.masking import Variant, get_spans
from dragoman.translation.protection.profile import Conventions
from dragoman.translation.protection.restoration import Draft
from dragoman.translation.protection.segments import Segment

ROUND_SIZES = (1, 3, 4)  # the number of variants of a segment that each round searches
# In units of log-probability per token.
RANK_PENALTY = 0.02  # per variant
OMISSION_PENALTY, INSERTION_PENALTY = 0.4, 0.3  # times the weight of an uncovered word
APPOSITION_PENALTY, FRAGMENT_PENALTY = 0.1, 0.5
REPAIR_PENALTY = 100.0  # any hypothesis that contains each stand-in once is better
# For the lexicon's translation of a rare word to replace a word of a hypothesis.
MAX_RARE_WORD_COUNT, MIN_SUBSTITUTION_WEIGHT, MAX_RELATIVE_DISTANCE = 15, 0.15, 0.25
LETTERS_PATTERN = re.compile(r"[^\W\d_]{3,}")


class SearchFunction(Protocol):
    def __call__(
        self, segments: list[str], n: int, *, returns_beam: bool = False
    ) -> dict[str, list[Translation]]: ...


class Attempt(NamedTuple):
    variant: Variant
    hypothesis: Translation
    draft: Draft
    score: float
    omitted: dict[str, float]  # source words, with their weights
    inserted: dict[str, float]  # target words


class Selector:
    def __init__(
        self,
        conventions: Conventions,
        search: SearchFunction,
        length_penalty: float,
        build_draft: Callable[[Segment, Variant, str], Draft | None],
    ) -> None:
        self.conventions, self.search, self.build_draft = conventions, search, build_draft
        self.length_penalty = length_penalty

    def select_attempts(
        self, variants: Mapping[Segment, Iterator[tuple[int, Variant]]]
    ) -> dict[Segment, Attempt]:
        """Search more variants of each segment until one is complete, and return the best."""
        best: dict[Segment, Attempt] = {}
        pending = list(variants)
        for round_index, round_size in enumerate(ROUND_SIZES):
            trials = [
                (segment, rank, variant)
                for segment in pending
                for rank, variant in islice(variants[segment], round_size)
            ]
            # A segment without spans gets the model's best hypothesis, as it does unprotected.
            best_hypotheses = self.search([v.text for _, _, v in trials if not v.stand_ins], 1)
            beams = self.search([v.text for _, _, v in trials if v.stand_ins], 1, returns_beam=True)
            for segment, rank, variant in trials:
                hypotheses = (beams if variant.stand_ins else best_hypotheses)[variant.text]
                if attempt := self._find_attempt(
                    segment, variant, rank, hypotheses, best.get(segment)
                ):
                    best[segment] = attempt
            pending = [s for s in pending if not _is_final(s, best.get(s), not round_index)]
        return {segment: self._recover_rare_words(segment, best[segment]) for segment in variants}

    def _find_attempt(
        self,
        segment: Segment,
        variant: Variant,
        rank: int,
        hypotheses: list[Translation],
        best: Attempt | None,
    ) -> Attempt | None:
        """Return the best of `best` and `hypotheses`, which are in descending score."""
        omitted_span_count = variant.stand_ins.count(None)
        scale = len(segment.tokens) ** (self.length_penalty - 1)  # approximates the target length
        for hypothesis in hypotheses:
            score = scale * hypothesis.score
            score -= RANK_PENALTY * rank + APPOSITION_PENALTY * omitted_span_count
            # The other terms only lower the score.
            if best and score <= best.score:
                break
            omitted, inserted = self._find_uncovered(segment, variant, hypothesis.text)
            score -= OMISSION_PENALTY * sum(omitted.values())
            score -= INSERTION_PENALTY * sum(inserted.values())
            if best and score <= best.score:
                continue
            if draft := self.build_draft(segment, variant, hypothesis.text):
                score -= REPAIR_PENALTY * (draft.repair_count - omitted_span_count)
                score -= FRAGMENT_PENALTY * draft.fragment_count
                if not best or score > best.score:
                    best = Attempt(variant, hypothesis, draft, score, omitted, inserted)
        return best

    def _find_uncovered(
        self, segment: Segment, variant: Variant, hypothesis: str
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Return the omitted source words and the inserted target words, apart from stand-ins.

        A word that only a stand-in causes, such as a country's article, counts as inserted.
        """
        if not variant.stand_ins:
            return {}, {}
        source_words, words = _get_source_words(segment), split_words(hypothesis)
        stand_in_words = Counter(
            word
            for stand_in in filter(None, variant.stand_ins)
            for word in set(split_words(" ".join(stand_in.targets)))
        )
        return (
            self.conventions.source_coverage.find_uncovered(source_words, words),
            self.conventions.target_coverage.find_uncovered(
                Counter(words) - stand_in_words, source_words
            ),
        )

    def _recover_rare_words(self, segment: Segment, attempt: Attempt) -> Attempt:
        """Replace an inserted word with the translation of an omitted rare word nearby."""
        conventions, variant, text = self.conventions, attempt.variant, attempt.hypothesis.text
        for word in attempt.omitted:
            source_words = split_words(variant.text)
            weights = conventions.source_coverage.get_mutual_translations(word)
            if (
                conventions.lexicon.source.get_count(word) > MAX_RARE_WORD_COUNT
                or max(weights.values(), default=0) < MIN_SUBSTITUTION_WEIGHT
                or word not in source_words
            ):
                continue
            position = (source_words.index(word) + 0.5) / len(source_words)
            spans = find_word_spans(text)
            distances = {
                (start, end): abs((index + 0.5) / len(spans) - position)
                for index, (start, end) in enumerate(spans)
                if LETTERS_PATTERN.fullmatch(candidate := text[start:end].lower())
                and candidate in attempt.inserted
                and conventions.target_coverage.is_content_word(candidate)
                and not text[:start].endswith((*APOSTROPHES, "-"))  # a part of a compound
            }
            if min(distances.values(), default=1) < MAX_RELATIVE_DISTANCE:
                start, end = min(distances, key=distances.__getitem__)
                target = max(weights, key=weights.__getitem__)
                target = conventions.profile.target_cased_forms.get(target, target)
                is_capitalized = not start and text[0].isupper()
                target = capitalize_initial(target) if is_capitalized else target
                text = text[:start] + target + text[end:]
        draft = text != attempt.hypothesis.text and self.build_draft(segment, variant, text)
        if not draft:
            return attempt
        return attempt._replace(
            hypothesis=attempt.hypothesis._replace(text=text),
            draft=draft._replace(repair_count=draft.repair_count + 1),
        )


def _get_source_words(segment: Segment) -> list[str]:
    return [token.text.lower() for token in segment.tokens if token.kind == "word"]


def _is_final(segment: Segment, attempt: Attempt | None, is_first_round: bool) -> bool:
    """Whether `attempt` needs no comparison with further variants."""
    if attempt is None:
        return False
    stand_ins, draft = attempt.variant.stand_ins, attempt.draft
    if draft.repair_count > stand_ins.count(None) or draft.fragment_count:
        return False
    masked_kinds = {
        span.kind
        for span, stand_in in zip(get_spans(segment), stand_ins, strict=True)
        if not stand_in or stand_in.source != span.text
    }
    # One name translates like another, but the best stand-in of other spans varies by sentence.
    is_compared = not is_first_round or masked_kinds == {"name"}
    has_omission = max(attempt.omitted.values(), default=0) >= MIN_OMISSION_WEIGHT
    return not masked_kinds or (is_compared and not has_omission)
