"""Learning the punctuation and the number format of the targets that have one tag."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import regex

from dragoman.text.punctuation import classify_mark, find_sentence_ending
from dragoman.text.spans import APOSTROPHES, DOUBLE_QUOTES
from dragoman.translation.protection.profile import TargetProfile
from dragoman.translation.protection.span_selection import SEPARATED_NUMBER_PATTERN

PUNCTUATION_SAMPLE_SIZE = 5000  # in pairs
MIN_SEPARATOR_COUNT, MIN_SEPARATOR_FRACTION = 3, 0.25  # for a separator to be a usual one
MIN_ELISION_COUNT = 3  # of an initial after an elided form
MIN_ELISION_WORD_COUNT = 20  # distinct words after an elided form; a contraction has few: "it's"
MAX_UNELIDED_FRACTION = 0.03

WORD_PAIR_PATTERN = re.compile(rf"\b(\w++)([ {APOSTROPHES}])(?=(\w+))")
MARK_PATTERN = regex.compile(r"\s?\p{Terminal_Punctuation}(?!\d)")
QUOTATION_PATTERN = regex.compile(
    rf"([{DOUBLE_QUOTES}][^\S\n]?)[^{DOUBLE_QUOTES}\n]*?([^\S\n]?[{DOUBLE_QUOTES}])"
)
SEPARATOR_CANDIDATE_PATTERN = re.compile(r"\d[.,]\d")


def learn_target_profile(
    pairs: Sequence[tuple[str, str]], copies_names: bool, has_quotations: bool
) -> TargetProfile:
    """Return the profile of the shuffled source and target `pairs`, without stand-ins."""
    sample = pairs[:PUNCTUATION_SAMPLE_SIZE]
    text = "\n".join(target for _, target in sample)
    quote_counts = Counter(QUOTATION_PATTERN.findall(text) if has_quotations else ())
    added_ending_count = sum(
        bool(find_sentence_ending(target)) and not find_sentence_ending(source)
        for source, target in sample
    )
    number_pairs = [pair for pair in pairs if SEPARATOR_CANDIDATE_PATTERN.search(pair[0])]
    return TargetProfile(
        copies_names=copies_names,
        marks=_learn_marks(text),
        quotes=[mark for marks, _ in quote_counts.most_common(1) for mark in marks],
        # Most targets add an ending only if the sources have none, as transcripts of speech do.
        omits_ending=2 * added_ending_count <= len(sample),
        group_separators=_learn_separators(number_pairs, "group"),
        decimal_separators=_learn_separators(number_pairs, "decimal"),
        elisions=_learn_elisions(text),
        apostrophe=max(APOSTROPHES, key=text.count),
        stand_ins={},
    )


def _learn_marks(text: str) -> dict[str, str]:
    marks: dict[str, str] = {}
    for mark, _ in Counter(MARK_PATTERN.findall(text)).most_common():
        if mark_class := classify_mark(mark[-1]):
            marks.setdefault(mark_class, mark.lstrip("\n"))
    return dict(sorted(marks.items()))


def _learn_elisions(text: str) -> dict[str, str]:
    """Return the words that nearly never precede the initials that follow their elided form."""
    full: defaultdict[str, list[str]] = defaultdict(list)  # the next words, by word
    elided: defaultdict[str, list[str]] = defaultdict(list)
    for word, separator, next_word in WORD_PAIR_PATTERN.findall(text.lower()):
        (full if separator == " " else elided)[word].append(next_word)
    elisions = {}
    for word, next_words in sorted(full.items()):
        elided_next_words = elided.get(word[:-1], [])
        if min(len(next_words), len(set(elided_next_words))) >= MIN_ELISION_WORD_COUNT:
            counts = Counter(next_word[0] for next_word in elided_next_words)
            initials = {initial for initial, count in counts.items() if count >= MIN_ELISION_COUNT}
            unelided = Counter(other[0] for other in next_words if other[0] in initials)
            if unelided.total() <= MAX_UNELIDED_FRACTION * len(next_words):
                regular = (c for c in initials if unelided[c] <= MAX_UNELIDED_FRACTION * counts[c])
                elisions[word] = "".join(sorted(regular))
    return elisions


def _learn_separators(pairs: Sequence[tuple[str, str]], role: str) -> dict[str, str]:
    """Map each separator of `role` that the targets rarely keep to their most frequent one."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for source, target in pairs:
        for match in SEPARATED_NUMBER_PATTERN.finditer(source):
            if separator := match[role]:
                left, right = (re.split("[.,]", part) for part in match[0].rsplit(separator, 1))
                pattern = rf"{left[-1]}([.,\s'’٫٬]){right[0]}(?!\d)"
                counts[separator].update(re.findall(pattern, target)[:1])
    separators = {}
    for separator, targets in sorted(counts.items()):
        min_count = MIN_SEPARATOR_FRACTION * targets.total()
        if targets.total() >= MIN_SEPARATOR_COUNT and targets[separator] < min_count:
            # If the targets also group by spaces, those are preferred: no reader misreads them.
            spaces = Counter({mark: count for mark, count in targets.items() if mark.isspace()})
            choices = spaces if spaces.total() >= min_count else targets
            separators[separator] = choices.most_common(1)[0][0]
    return separators
