"""Masking: the variants of a segment, in which stand-ins replace its spans."""

from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from dragoman.text.normalization import Normalizer
from dragoman.text.spans import (
    CURRENCY_PATTERN,
    DOUBLE_QUOTES,
    MARKER_KINDS,
    NUMERIC_KINDS,
    SPAN_KINDS,
    Token,
    is_content,
)
from dragoman.text.words import split_words
from dragoman.translation.protection.casing import capitalize_initial
from dragoman.translation.protection.profile import Conventions, StandIn, TargetProfile
from dragoman.translation.protection.segments import Segment
from dragoman.translation.protection.span_selection import INTEGER_PLACEHOLDER_PATTERN

# The kinds of stand-in for each kind of span. A span with two lists can have either function.
STAND_IN_KINDS = {
    "number": [["number"]],
    "year": [["year", "number"]],
    "time": [["time", "number"]],
    "amount": [["amount"], ["number"]],
    "quantity": [["quantity", "number"], ["name", "noun"]],
    "name": [["name", "noun"]],
    "foreign": [["name", "noun"]],
    "url": [["name", "noun"]],
    "code": [["name", "noun"], ["number"]],
    "placeholder": [["name", "noun"], ["number"]],
    "term": [["noun", "name"]],
}
MIN_FAMILIAR_COUNT = 3  # occurrences in the corpus, for a span to be tried without a stand-in
MAX_COUNT_DIGITS = 7
MAX_APPOSITION_VARIANTS = 2
RELIABILITY_WEIGHT = 6.0  # against the context's log-likelihood ratio
MAX_FUNCTION_SCORE_GAP = 2.0  # for the less plausible function of a span to be tried too
AGREEMENT_WEIGHT = 1.5  # for each of a term's source and target that ends like the stand-in's


class Variant(NamedTuple):
    text: str  # the input of the search
    stand_ins: tuple[StandIn | None, ...]  # by span; None if the span is absent from `text`
    keeps_markers: bool = False


def get_spans(segment: Segment) -> list[Token]:
    return [token for token in segment.tokens if token.kind in SPAN_KINDS]


def build_source(
    segment: Segment, replacements: Sequence[str], quotes: Sequence[str] | None = None
) -> tuple[str, list[int]]:
    """Return the text with `replacements` for the spans, and each token's offset in it.

    The markers are removed unless `quotes`, the opening and the closing mark, are given.
    """
    parts: list[str] = []
    offsets, length, remaining = [], 0, iter(replacements)
    for index, token in enumerate(segment.tokens):
        text = token.text
        if token.kind in SPAN_KINDS:
            text = next(remaining)
            if not text and parts[-1:] == [" "]:
                parts[-1], length = "", length - 1
        elif token.kind in MARKER_KINDS and quotes is None:
            neighbors = segment.tokens[max(0, index - 1) : index + 2]
            is_inside_word = token.nesting or token.text in ("&", "_")  # "<u>S</u>ave", "E&xit"
            text = " " if sum(map(is_content, neighbors)) == 2 and not is_inside_word else ""
        elif token.kind == "quote" and quotes and token.text in DOUBLE_QUOTES:
            text = quotes[token.nesting < 0]
        elif token.kind == "space" and _precedes_removed_marker(segment, index) and quotes is None:
            text = ""
        parts.append(text)
        offsets.append(length)
        length += len(text)
    return "".join(parts), offsets


def _precedes_removed_marker(segment: Segment, index: int) -> bool:
    """Whether the space at `index` would precede punctuation, as in "Thanks 🙂!"."""
    following = (token for token in segment.tokens[index + 1 :] if token.kind not in MARKER_KINDS)
    token = next(following, None)
    is_marker = segment.tokens[index + 1].kind in MARKER_KINDS
    return is_marker and token is not None and token.kind == "punctuation"


class Masker:
    def __init__(
        self, conventions: Conventions, target: TargetProfile, normalizer: Normalizer
    ) -> None:
        self.conventions, self.target, self.normalizer = conventions, target, normalizer

    def iter_variants(self, segment: Segment, max_token_count: int) -> Iterator[Variant]:
        """Yield variants in descending order of plausibility; at least one removes the markers."""
        tokenizer, has_fallback = self.conventions.tokenizer.source, False
        for variant in self._iter_candidates(segment):
            if len(tokenizer.encode(variant.text)) <= max_token_count:
                has_fallback |= not variant.keeps_markers
                yield variant
        if not has_fallback:
            yield self._build_variant(segment, [None] * len(get_spans(segment)))

    def _iter_candidates(self, segment: Segment) -> Iterator[Variant]:
        profile, spans = self.conventions.profile, get_spans(segment)
        markers = [token for token in segment.tokens if token.kind in MARKER_KINDS]
        familiar = list(map(self._get_familiar_stand_in, spans))
        keeps_markers = bool(markers) and all(t.kind in profile.frequent_kinds for t in markers)
        # Most segments need no other variant, so the stand-ins are ranked only afterwards.
        if all(familiar):
            yield self._build_variant(segment, familiar, keeps_markers)
        candidate_lists = [
            self._rank_stand_ins(segment, index)
            for index, token in enumerate(segment.tokens)
            if token.kind in SPAN_KINDS
        ]
        first_choices = self._assign_stand_ins(candidate_lists, 0)
        unmasked = [own or other for own, other in zip(familiar, first_choices, strict=True)]
        if not all(familiar):
            yield self._build_variant(segment, unmasked, keeps_markers)
        if keeps_markers:
            yield self._build_variant(segment, unmasked)
        for index in self._find_appositions(segment):
            yield self._build_variant(segment, [*unmasked[:index], None, *unmasked[index + 1 :]])
        for rank in range(not any(familiar), max(map(len, candidate_lists), default=0)):
            choices = self._assign_stand_ins(candidate_lists, rank)
            yield self._build_variant(
                segment, [other or own for own, other in zip(familiar, choices, strict=True)]
            )

    def _find_appositions(self, segment: Segment) -> list[int]:
        """Return the indices of the spans that the sentence may be complete without: "room B12"."""
        tokens, indices = [token for token in segment.tokens if token.kind != "space"], []
        spans = [(index, token) for index, token in enumerate(tokens) if token.kind in SPAN_KINDS]
        for span_index, (index, span) in enumerate(spans):
            # A measurement may also precede its noun, but a count determines the noun's article.
            neighbors = tokens[max(0, index - 1) : index + 1 + (span.kind == "quantity")]
            if span.kind != "term" and any(
                token.kind == "word"
                and self.conventions.source_coverage.is_content_word(token.text.lower())
                for token in neighbors
            ):
                indices.append(span_index)
        return indices[:MAX_APPOSITION_VARIANTS] if self.conventions.lexicon.source.words else []

    def _build_variant(
        self, segment: Segment, stand_ins: list[StandIn | None], keeps_markers: bool = False
    ) -> Variant:
        profile = self.conventions.profile
        sources = [stand_in.source if stand_in else "" for stand_in in stand_ins]
        first = next(filter(is_content, segment.tokens))
        if first.kind in SPAN_KINDS and "sentence" in (profile.case_styles or ()):
            is_unmasked = sources[0] == first.text and first.kind != "term"
            sources[0] = sources[0] if is_unmasked else capitalize_initial(sources[0])
        text, _ = build_source(segment, sources, profile.quotes if keeps_markers else None)
        return Variant(self.normalizer(text), tuple(stand_ins), keeps_markers)

    def _get_familiar_stand_in(self, span: Token) -> StandIn | None:
        """Return the span as its own stand-in, if the model may carry it over."""
        conventions, words = self.conventions, split_words(span.text)
        counts = list(map(conventions.lexicon.source.get_count, words))
        is_familiar = min(counts, default=0) >= MIN_FAMILIAR_COUNT
        if span.kind in ("name", "term"):
            is_familiar &= span.kind == "term" or span.text in conventions.copied_names
        elif span.kind in NUMERIC_KINDS and span.text[0].isdigit():
            is_familiar |= conventions.profile.case_styles is None  # the tokenizer may know it
        else:
            is_familiar = False
        if not is_familiar and span.kind not in conventions.profile.frequent_kinds:
            return None
        targets = [span.target]
        if span.kind == "number" and len(words) == 1:  # the model may spell it out
            targets += conventions.find_translations(words[0])
        return StandIn(source=span.text, targets=list(dict.fromkeys(targets)))

    def _rank_stand_ins(self, segment: Segment, index: int) -> list[StandIn]:
        """Return the stand-ins for the span at `index` that do not occur in the segment."""
        span, tokens = segment.tokens[index], segment.tokens
        context = [
            prefix + next((t.text.lower() for t in neighbors if is_content(t)), "")
            for prefix, neighbors in (("<", tokens[:index][::-1]), (">", tokens[index + 1 :]))
        ]
        words = set(split_words(" ".join(f"{token.text} {token.target}" for token in tokens)))

        def score_stand_in(stand_in: StandIn) -> float:
            weights, default = stand_in.context_weights, stand_in.default_context_weight
            score = sum(weights.get(key, default) for key in context)
            if span.kind == "term":  # a word's ending often marks its gender and number
                target_head = max(span.target.split(), key=len, default=" ")
                score += AGREEMENT_WEIGHT * (stand_in.source[-1] == span.text[-1])
                score += AGREEMENT_WEIGHT * (stand_in.targets[0][-1] == target_head[-1])
            return score + RELIABILITY_WEIGHT * stand_in.reliability

        kind = span.kind
        if kind == "placeholder" and INTEGER_PLACEHOLDER_PATTERN.fullmatch(span.text):
            kind = "number"
        elif (
            kind == "number"
            and sum(map(str.isdigit, span.text)) > MAX_COUNT_DIGITS
            and span.text[-4] not in ",."
        ):
            kind = "code"  # a telephone number or a date
        elif kind == "quantity" and CURRENCY_PATTERN.search(span.text):
            kind = "amount"
        elif kind == "term" and span.target[:1].isupper() and span.text[:1].isupper():
            kind = "name"
        rankings = []
        for kinds in STAND_IN_KINDS[kind]:
            ranking = [
                stand_in
                for kind in kinds
                for stand_in in sorted(
                    self.target.stand_ins.get(kind, []), key=score_stand_in, reverse=True
                )
                if words.isdisjoint(split_words(stand_in.source))
            ]
            rankings += [ranking] if ranking else []
        rankings.sort(key=lambda ranking: -score_stand_in(ranking[0]))
        min_score = score_stand_in(rankings[0][0]) - MAX_FUNCTION_SCORE_GAP if rankings else 0
        rankings = [ranking for ranking in rankings if score_stand_in(ranking[0]) >= min_score]
        interleaved = filter(None, chain.from_iterable(zip_longest(*rankings)))
        return [*(self._find_term_stand_ins(span) if span.kind == "term" else ()), *interleaved]

    def _find_term_stand_ins(self, term: Token) -> Iterator[StandIn]:
        """Yield the word that the model translates as the term's target, and the term itself."""
        conventions = self.conventions
        translations = conventions.lexicon.target.get_translations(term.target.lower())
        for word in list(translations)[:1]:
            if term.target.lower() in conventions.find_translations(word):
                source = conventions.profile.cased_forms.get(word, word)
                yield StandIn(source=source, targets=[term.target])
        if targets := conventions.find_translations(term.text.lower()):
            yield StandIn(source=term.text, targets=targets)

    @staticmethod
    def _assign_stand_ins(candidate_lists: list[list[StandIn]], rank: int) -> list[StandIn | None]:
        """Give each span its candidate of `rank`, or the next one that shares no word."""
        assigned: list[StandIn | None] = []
        used_words: set[str] = set()
        for candidates in candidate_lists:
            start = rank % len(candidates) if candidates else 0
            unused = (
                stand_in
                for stand_in in candidates[start:] + candidates[:start]
                if used_words.isdisjoint(split_words(stand_in.source))
            )
            assigned.append(stand_in := next(unused, None))
            used_words.update(split_words(stand_in.source) if stand_in else ())
        return assigned
