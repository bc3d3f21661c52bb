"""Learning the text profile from a seeded sample of the training pairs."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain

import numpy as np
import regex

from dragoman.text.punctuation import classify_mark, find_sentence_ending
from dragoman.text.segmentation import split_sentences
from dragoman.text.spans import (
    APOSTROPHES,
    DOUBLE_QUOTES,
    MARKER_KINDS,
    SPAN_KINDS,
    Token,
    is_content,
    tokenize_line,
)
from dragoman.text.unicode_scripts import compute_script_fractions
from dragoman.text.words import WORD_PATTERN, split_words
from dragoman.translation.protection.casing import detect_case_style
from dragoman.translation.protection.profile import (
    MIN_STEM_LENGTH,
    TextProfile,
    iter_question_features,
)
from dragoman.translation.protection.segments import split_question_clauses
from dragoman.translation.protection.span_selection import (
    SUFFIXED_NUMBER_PATTERN,
)
from dragoman.translation.protection.target_training import learn_target_profile

Pair = tuple[str, str, str]  # source, target, tag

# In characters of source text: for the statistics of rare words, of frequent words and of tokens.
MAX_SAMPLE_CHARACTERS, MAX_WORD_CHARACTERS, MAX_TOKENIZED_CHARACTERS = 5_000_000, 1_500_000, 150_000
MIN_CONVENTION_FRACTION = 0.95  # of the sentences, for the others to be converted
MIN_FREQUENT_FRACTION = 0.02  # of the sentences, for the model to have learned a feature
MIN_SCRIPT_FRACTION = 0.001
MIN_COUNT, MIN_COMMON_NAME_COUNT = 5, 30
MAX_TRANSLATED_COPY_RATE, MIN_COPY_RATE = 0.25, 0.5
MIN_RARE_NAME_COPY_RATE = 0.25  # rare capitalized words also include adjectives and titles
USUAL_LENGTH_PERCENTILE, MAX_LENGTH_PERCENTILE = 90, 99
MIN_STARTER_FRACTION, MIN_CONJUNCTION_FRACTION = 0.15, 0.08  # of a word's occurrences
SUFFIX_COUNT, MAX_SUFFIX_LENGTH, MIN_SUFFIX_FRACTION = 8, 3, 0.1

# A word that follows another one in its sentence, so that its casing is not positional.
INNER_WORD_PATTERN = regex.compile(r"(?<=[\p{L}\p{M}\d],? )\p{Cased}[\p{L}\p{M}]*+(?![\d_])")
COMMA_WORD_PATTERN = regex.compile(r"[,،] (\p{L}[\p{L}\p{M}]*+)")
APOSTROPHE_PATTERN = regex.compile(rf"(?<=\p{{L}})[{APOSTROPHES}](?=\p{{L}})")
NUMBER_CANDIDATE_PATTERN = re.compile(r"\d[^\W\d]")


def sample_pairs(pairs: Sequence[Pair], max_characters: int) -> list[Pair]:
    order = np.random.RandomState(0).permutation(len(pairs))[: max_characters // 10].tolist()
    totals = np.cumsum([len(pairs[index][0]) for index in order])
    return [pairs[index] for index in order[: max(1, int((totals <= max_characters).sum()))]]


def learn_profile(pairs: Sequence[Pair]) -> TextProfile:
    """Return the profile of the sampled `pairs`, without stand-ins."""
    all_sources = list(dict.fromkeys(source for source, _, _ in pairs))
    sources = list(dict.fromkeys(pair[0] for pair in sample_pairs(pairs, MAX_WORD_CHARACTERS)))
    small_sample = sample_pairs(pairs, MAX_TOKENIZED_CHARACTERS)
    tokenize = cache(tokenize_line)  # most sources are one sentence
    source_tokens = [tokenize(source) for source, _, _ in small_sample]
    sentences = [sentence for source, _, _ in small_sample for sentence in split_sentences(source)]
    word_lists = list(map(split_words, sources))
    word_counts = Counter(chain.from_iterable(word_lists))
    cased_forms = _learn_cased_forms(all_sources)
    common_words, copied_names, copying_tags = _learn_names(pairs)
    frequent_kinds, translated_kinds, translated_spans = _learn_span_kinds(
        small_sample, source_tokens
    )

    token_lists = list(map(tokenize, sentences))
    styles = Counter(
        detect_case_style(tokens, lambda word: word not in cased_forms) for tokens in token_lists
    )
    del styles["unchanged"]
    case_styles: list[str] = sorted(
        style
        for style, count in styles.items()
        if count >= 2 * MIN_FREQUENT_FRACTION * styles.total()
    )
    if styles.total() < MIN_COUNT * MIN_FREQUENT_FRACTION * len(sentences):  # a caseless script
        case_styles = ["continuation", "lower", "title", "upper"]
    # A model that is trained on rows of several sentences has learned the length of a row.
    lengths = [sum(map(is_content, tokens)) for tokens in source_tokens]
    usual_length, max_length = np.percentile(
        lengths, [USUAL_LENGTH_PERCENTILE, MAX_LENGTH_PERCENTILE]
    )
    quotes = [token for tokens in token_lists for token in tokens if token.text in DOUBLE_QUOTES]
    joined_sources = "\n".join(sources)
    scripts = compute_script_fractions(sources)
    first_words = (words[0] for words in word_lists if words)
    starters = _select_starters(first_words, word_counts, MIN_STARTER_FRACTION)
    comma_words = _select_starters(
        COMMA_WORD_PATTERN.findall(joined_sources), word_counts, MIN_CONJUNCTION_FRACTION
    )
    return TextProfile(
        targets={
            tag: learn_target_profile(
                [pair[:2] for pair in pairs if pair[2] == tag],
                copies_names=tag in copying_tags,
                has_quotations="quote" in frequent_kinds,
            )
            for tag in sorted({tag for _, _, tag in pairs})
        },
        scripts=[script for script, fraction in scripts.items() if fraction >= MIN_SCRIPT_FRACTION],
        apostrophe=_find_dominant(APOSTROPHE_PATTERN.findall(joined_sources)),
        quotes=[
            _find_dominant([token.text for token in quotes if token.nesting == nesting], 0) or '"'
            for nesting in (1, -1)
        ],
        frequent_kinds=frequent_kinds,
        translated_kinds=translated_kinds,
        translated_spans=translated_spans,
        number_suffixes=_learn_number_suffixes(pairs),
        case_styles=case_styles,
        cased_forms=cased_forms,
        target_cased_forms=_learn_cased_forms([target for _, target, _ in pairs]),
        common_capitalized_words=common_words,
        copied_names=copied_names,
        suffixes=_learn_suffixes(word_counts),
        endings=_learn_endings(sentences),
        question_features=_learn_question_features(sources),
        usual_word_count=int(usual_length),
        max_word_count=int(max_length),
        sentence_starters=starters,
        conjunctions=sorted(set(comma_words) - set(starters)),
    )


def _find_dominant(values: list[str], min_fraction: float = MIN_CONVENTION_FRACTION) -> str | None:
    counts = Counter(values).most_common(1)
    return next((value for value, count in counts if count >= min_fraction * len(values)), None)


def _learn_cased_forms(texts: Iterable[str]) -> dict[str, str]:
    usual_forms: dict[str, str] = {}
    for form, _ in Counter(INNER_WORD_PATTERN.findall("\n".join(texts))).most_common():
        usual_forms.setdefault(form.lower(), form)
    return {word: form for word, form in sorted(usual_forms.items()) if form != word}


def _learn_names(pairs: Sequence[Pair]) -> tuple[list[str], list[str], set[str]]:
    """Return the capitalized words that need no masking, the copied ones, and the copying tags."""
    copies: defaultdict[str, defaultdict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for source, target, tag in pairs:
        if not source[1:].islower():
            for word in INNER_WORD_PATTERN.findall(source):
                if not word.islower():
                    copies[tag][word].append(len(word) > 1 and word in target)
    copying_tags = set()
    totals: defaultdict[str, list[bool]] = defaultdict(list)
    for tag, words in copies.items():
        rare = [np.mean(values) for values in words.values() if len(values) < MIN_COUNT]
        if (
            np.mean(rare or [np.mean(values) for values in words.values()])
            >= MIN_RARE_NAME_COPY_RATE
        ):
            copying_tags.add(tag)
    for tag in sorted(copying_tags or copies):
        for word, values in copies[tag].items():
            totals[word] += values
    copied = {word for word, values in totals.items() if np.mean(values) >= MIN_COPY_RATE}
    common = [
        word
        for word, values in totals.items()
        if word not in copied or len(values) >= MIN_COMMON_NAME_COUNT
    ]
    return sorted(common), sorted(copied), copying_tags


def _learn_span_kinds(
    pairs: Sequence[Pair], token_lists: list[list[Token]]
) -> tuple[list[str], list[str], list[str]]:
    """Return the frequent kinds, the frequent kinds that are not copied, and such spans."""
    kind_copies, span_copies = defaultdict(list), defaultdict(list)
    for (source, target, _), tokens in zip(pairs, token_lists, strict=True):
        for token in tokens:
            mark_class = classify_mark(token.text[0]) if token.kind == "punctuation" else ""
            if mark_class and token.text != "-":
                kind_copies[mark_class].append(True)
            elif token.kind == "word" and len(token.text) > 1 and token.text.isupper():
                if not source.isupper() and token.text in target:
                    kind_copies["uppercase_word"].append(True)
            elif token.kind == "quote":
                kind_copies[token.kind].append(True)
                if token.text not in DOUBLE_QUOTES:  # it may be a letter, such as a glottal stop
                    span_copies[token.text].append(any(mark in target for mark in APOSTROPHES))
            elif token.kind in SPAN_KINDS or token.kind in MARKER_KINDS:
                kind_copies[token.kind].append(token.text in target)
                if token.kind in ("symbol", "code"):
                    span_copies[token.text].append(token.text in target)

    def select_keys(copies: dict[str, list[bool]], min_fraction: float) -> dict[str, bool]:
        min_count = max(MIN_COUNT, min_fraction * len(pairs))
        return {
            key: bool(np.mean(values) > MAX_TRANSLATED_COPY_RATE)
            for key, values in sorted(copies.items())
            if len(values) >= min_count
        }

    kinds = select_keys(kind_copies, MIN_FREQUENT_FRACTION)
    spans = select_keys(span_copies, MIN_FREQUENT_FRACTION / 4)
    translated_kinds = [] if kinds.get("code", True) else ["code"]
    return (
        list(kinds),
        translated_kinds,
        [text for text, is_copied in spans.items() if not is_copied],
    )


def _learn_number_suffixes(pairs: Sequence[Pair]) -> list[str]:
    copies = defaultdict(list)
    for source, target, _ in pairs:
        for word in WORD_PATTERN.findall(source) if NUMBER_CANDIDATE_PATTERN.search(source) else ():
            if match := SUFFIXED_NUMBER_PATTERN.fullmatch(word):
                copies[match[2]].append(match[2] in split_words(target) or word in target)
    return sorted(
        suffix
        for suffix, values in copies.items()
        if len(suffix) > 1 and np.mean(values) <= MAX_TRANSLATED_COPY_RATE
    )


def _learn_endings(sentences: list[str]) -> list[str]:
    counts = Counter(map(find_sentence_ending, sentences))
    if counts.pop("", 0) > (1 - MIN_CONVENTION_FRACTION) * len(sentences):
        return []
    # The most frequent form of each class is kept even if it is rare, as "!" may be.
    usual_forms: dict[str, str] = {}
    for ending, _ in counts.most_common():
        if len(ending.strip()) == 1:
            usual_forms.setdefault(classify_mark(ending[-1]), ending)
    return [
        ending
        for ending, count in counts.most_common()
        if count >= MIN_FREQUENT_FRACTION * len(sentences)
        or ending in map(usual_forms.get, ("stop", "question", "exclamation"))
    ]


def _learn_question_features(sources: list[str]) -> dict[str, bool]:
    """Return the prefixes and suffixes whose decision differs from that of the next shorter one."""
    features: dict[bool, list[str]] = {False: [], True: []}
    parents: dict[str, str] = {}
    for source in sources:
        is_question = "question" in map(classify_mark, source[-2:])
        for words in split_question_clauses(source):
            for nested_features in iter_question_features(words):
                features[is_question] += nested_features
                parents.update(zip(nested_features[1:], nested_features, strict=False))
    totals, question_counts = Counter(chain(*features.values())), Counter(features[True])

    def decide(feature: str | None) -> bool:
        if feature is None:
            return False
        if totals[feature] < MIN_COUNT:
            return decide(parents.get(feature))
        # Suffixes are decisive only in languages with a final particle or a tag question.
        min_fraction = 0.5 if feature.startswith("<") else MIN_CONVENTION_FRACTION
        return question_counts[feature] > min_fraction * totals[feature]

    return {
        feature: decide(feature)
        for feature in sorted(feature for feature, count in totals.items() if count >= MIN_COUNT)
        if decide(feature) != decide(parents.get(feature))
    }


def _select_starters(
    first_words: Iterable[str], word_counts: Counter[str], min_fraction: float
) -> list[str]:
    return sorted(
        word
        for word, count in Counter(first_words).items()
        if count >= max(MIN_COUNT, min_fraction * word_counts[word]) and word in word_counts
    )


def _learn_suffixes(word_counts: Counter[str]) -> list[str]:
    counts = Counter(
        word[-length:]
        for word in word_counts
        for length in range(1, MAX_SUFFIX_LENGTH + 1)
        if len(word) - length >= MIN_STEM_LENGTH and word[:-length] in word_counts
    ).most_common(SUFFIX_COUNT)
    return [suffix for suffix, count in counts if count >= MIN_SUFFIX_FRACTION * counts[0][1]]
