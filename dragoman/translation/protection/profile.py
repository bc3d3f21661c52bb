"""The text profile: the conventions of a model's training corpus, as words and statistics."""

# ruff: noqa: RUF012 (pydantic copies mutable defaults)

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from dragoman.corpus.alignment import Lexicon
from dragoman.runtime.config import Config
from dragoman.text.tokenizer import Tokenizer
from dragoman.translation.coverage import Coverage

MIN_STEM_LENGTH = 4
MIN_LINK_PROBABILITY = 0.3  # for a word to count as the translation of another
QUESTION_PREFIX_LENGTH, QUESTION_SUFFIX_LENGTH = 3, 2  # in words


class StandIn(Config):
    """A corpus word that replaces a span during the search, and is located in the hypothesis."""

    source: str
    targets: list[str]  # its translations
    # Log-likelihood ratios of the previous ("<word") and the next (">word") source word.
    context_weights: dict[str, float] = {}
    default_context_weight: float = 0.0
    reliability: float = 1.0  # the fraction of probe sentences whose translation contained it


class TargetProfile(Config):
    """The conventions of the targets that have one tag."""

    copies_names: bool
    marks: dict[str, str]  # the usual form of each `classify_mark` class, with its leading space
    quotes: list[str] = []  # the opening and closing mark, if the corpus has many quotations
    omits_ending: bool = False  # whether a source without final punctuation gets such a target
    # The replacement of a source's digit group separator, and of its decimal separator.
    group_separators: dict[str, str] = {}
    decimal_separators: dict[str, str] = {}
    # The initials before which an apostrophe replaces a word's last letter, as in "d'Alice".
    elisions: dict[str, str] = {}  # by lowercase word
    apostrophe: str = "'"
    stand_ins: dict[str, list[StandIn]]  # by kind, in descending reliability


class TextProfile(Config):
    """The contents of inference/profile.json. A property is of the sources unless it says so."""

    targets: dict[str, TargetProfile]  # by tag
    scripts: list[str]
    apostrophe: str | None = None
    quotes: list[str] = []  # the usual opening and closing mark
    frequent_kinds: list[str] = []  # of spans and markers that the model has learned to copy
    translated_kinds: list[str] = []  # that belong to the orthography, as digits in Arabizi
    translated_spans: list[str] = []  # frequent spans that the targets do not copy
    number_suffixes: list[str] = []  # of ordinals and the like, which the targets do not copy

    case_styles: list[str] | None = None  # the frequent ones; None if unknown
    cased_forms: dict[str, str] = {}  # by lowercase word, if its usual form has a capital
    target_cased_forms: dict[str, str] = {}
    common_capitalized_words: list[str] = []  # frequent or translated, so they are not masked
    copied_names: list[str] = []
    suffixes: list[str] = []  # that derive one known word from another

    endings: list[str] = []  # the usual final marks, most frequent first; empty if optional
    question_features: dict[str, bool] = {}  # a decision list; see `iter_question_features`
    usual_word_count: int | None = None  # a longer sentence is split before `sentence_starters`
    max_word_count: int | None = None  # a longer one is split at any comma or before `conjunctions`
    sentence_starters: list[str] = []
    conjunctions: list[str] = []


def iter_question_features(words: Sequence[str]) -> Iterator[list[str]]:
    """Yield the prefixes and the suffixes of a clause, each in ascending length."""
    yield [f"<{' '.join(words[:n])}" for n in range(1, min(len(words), QUESTION_PREFIX_LENGTH) + 1)]
    yield [
        f">{' '.join(words[-n:])}" for n in range(1, min(len(words), QUESTION_SUFFIX_LENGTH) + 1)
    ]


def find_translations(lexicon: Lexicon, word: str) -> list[str]:
    """Return the target words that translate the lowercase `word` in both directions."""
    return [
        translation
        for translation in lexicon.source.get_translations(word)
        if lexicon.get_link_probability(word, translation) >= MIN_LINK_PROBABILITY
    ]


@dataclass(frozen=True)
class Conventions:
    """Queries on a profile, its lexicon and the model's tokenizer."""

    profile: TextProfile
    lexicon: Lexicon
    tokenizer: Tokenizer

    @cached_property
    def common_capitalized_words(self) -> frozenset[str]:
        return frozenset(self.profile.common_capitalized_words)

    @cached_property
    def copied_names(self) -> frozenset[str]:
        return frozenset(self.profile.copied_names)

    @cached_property
    def source_coverage(self) -> Coverage:
        return Coverage(self.lexicon.source, self.lexicon.target)

    @cached_property
    def target_coverage(self) -> Coverage:
        # A generated word that is neither in the corpus nor a copy is nearly always garbled.
        return Coverage(self.lexicon.target, self.lexicon.source, unseen_weight=1.0)

    def is_known(self, word: str) -> bool:
        """Whether the lowercase `word` occurs in the sources, or in those of a parent model."""
        return word in self.lexicon.source.word_ids or (
            len(word) >= MIN_STEM_LENGTH
            and len(self.tokenizer.source.encode(word)) == 1
            and self.tokenizer.shared
            and word not in self.lexicon.target.word_ids
        )

    def find_stem(self, word: str) -> str | None:
        """Return the lowercase `word` if it is known, or else the known word that it inflects."""
        stems = (word.removesuffix(suffix) for suffix in self.profile.suffixes)
        candidates = [word, *(stem for stem in stems if len(word) > len(stem) >= MIN_STEM_LENGTH)]
        return next(filter(self.is_known, candidates), None)

    def find_translations(self, word: str) -> list[str]:
        return find_translations(self.lexicon, word)

    def is_question(self, words: Sequence[str]) -> bool:
        """Whether the longest known prefix or suffix of the lowercase `words` marks a question."""
        decisions = self.profile.question_features
        return any(
            next((decisions[feature] for feature in reversed(chain) if feature in decisions), False)
            for chain in iter_question_features(words)
        )
