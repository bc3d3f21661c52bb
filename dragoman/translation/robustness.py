"""Perturbed variants of held-out sentences, and their translations.

Nothing here uses the Translator's span detection or casing code, so that a fault in that code
lowers the scores instead of changing the test. `evaluation.robustness` scores the result.
"""

import random
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, cycle
from typing import Any

import regex

from dragoman.text.unicode_scripts import compute_script_fractions, get_script, measure_length
from dragoman.translation.held_out import translate_held_out_sentences
from dragoman.translation.translator import Translator

SAMPLE_SIZE = 200
MAX_MEAN_WORD_COUNT = 8  # longer sentences give a smaller sample, which bounds the search time
MIN_SAMPLE_SIZE = 30
JOINED_SENTENCE_COUNT = 3

EMOJI = ("🙂", "👍🏽", "🎉", "❤️", "👩‍🔧")
LIST_MARKERS = ("- ", "* ", "• ", "3. ", "12) ")
# Each `#` is replaced by a random nonzero digit. In a pair of tags, `…` is a word of the sentence.
SPAN_TEMPLATES = {
    "number": ("###", "####", "#.#", "##,###", "##.##"),
    "time": ("#:4#", "1#:2#", "0#:1#:3#"),
    "code": ("XK-####", "B##7", "v#.#.##", "QZ#R#"),
    "url": ("https://example.org/Docs/##?id=#", "www.example.com/p##"),
    "email": ("k.osei##@example.org", "Info+#@mail.example.com"),
    "placeholder": ("%s", "%#$d", "%(count)s", "{name}", "{#}", "{{user_id}}", "${TOTAL}"),
    "tag": ("<b>…</b>", '<a href="/p/#">…</a>', "<br/>"),
    "emoji": EMOJI,
    "symbol": ("§", "→", "©", "₿", "±"),
    "unseen_script": ("თბილისი", "ᏣᎳᎩ", "ⵜⴰⵎⴰⵣⵉⵖⵜ", "ᐃᓄᒃᑎᑐᑦ"),
}

FINAL_PUNCTUATION_PATTERN = regex.compile(r"(?r)[\s\p{Sentence_Terminal}…]*\Z")
# Delimited by whitespace and sentence punctuation, which excludes parts of placeholders and URLs.
WORD_PATTERN = regex.compile(r"(?<!\S)\p{L}[\p{L}\p{M}'’]*+(?=\p{Terminal_Punctuation}*+(?:\s|\Z))")

# `indices` of the held-out sentences, the perturbed `source`, and the text `inserted` into it.
Case = dict[str, Any]


def translate_robustness_sample(
    translator: Translator, sentences: list[dict[str, Any]], sample_size: int = SAMPLE_SIZE
) -> dict[str, dict[str, list[Case]]]:
    """Return the cases of `build_cases`, each with its translation under `output`."""
    sections = build_cases(sentences, sample_size)
    cases = [case for section in sections.values() for group in section.values() for case in group]
    # In one call, variants that the Translator reduces to the same segment are searched once.
    inputs = [
        {"source": case["source"], "tag": sentences[case["indices"][0]]["tag"]} for case in cases
    ]
    for case, output in zip(cases, translate_held_out_sentences(translator, inputs), strict=True):
        case["output"] = output
    return sections


def build_cases(
    sentences: list[dict[str, Any]], sample_size: int = SAMPLE_SIZE
) -> dict[str, dict[str, list[Case]]]:
    """Return `perturbations` by name and `spans` by kind, for a seeded sample of `sentences`."""
    rng = random.Random(0)
    sources = [sentence["source"] for sentence in sentences]
    indices = _sample_indices(sources, sample_size, rng)
    perturbations: dict[str, Callable[[str], tuple[str, str]]] = {
        "no_final_punctuation": lambda text: (strip_final_punctuation(text), ""),
        "lowercase": lambda text: (text.lower(), ""),
        "uppercase_word": lambda text: (_uppercase_random_word(text, rng), ""),
        "title_case": lambda text: (WORD_PATTERN.sub(lambda m: _capitalize(m[0]), text), ""),
        "emoji": lambda text: (f"{text} {(emoji := rng.choice(EMOJI))}", emoji),
        "list_marker": lambda text: ((marker := rng.choice(LIST_MARKERS)) + text, marker),
    }
    perturbation_cases = {}
    for name, perturb in perturbations.items():
        cases = [_build_case([index], *perturb(sources[index])) for index in indices]
        perturbation_cases[name] = [
            case for case in cases if case["source"] != sources[case["indices"][0]]
        ]
    perturbation_cases["joined_sentences"] = _build_joined_cases(sentences, indices)
    return {
        "perturbations": perturbation_cases,
        "spans": _build_span_cases(sentences, indices[: (len(indices) + 1) // 2], rng),
    }


def strip_final_punctuation(text: str) -> str:
    return FINAL_PUNCTUATION_PATTERN.sub("", text, count=1)


def _build_case(indices: list[int], source: str, inserted: str = "") -> Case:
    return {"indices": indices, "source": source, "inserted": inserted}


def _sample_indices(sources: Sequence[str], sample_size: int, rng: random.Random) -> list[int]:
    candidates = [index for index, text in enumerate(sources) if any(map(str.isalpha, text))]
    indices = rng.sample(candidates, min(sample_size, len(candidates)))
    word_totals = accumulate(measure_length(sources[index])[0] for index in indices)
    count = sum(total <= sample_size * MAX_MEAN_WORD_COUNT for total in word_totals)
    return indices[: max(count, MIN_SAMPLE_SIZE)]


def _capitalize(word: str) -> str:
    return word[0].title() + word[1:]


def _uppercase_random_word(text: str, rng: random.Random) -> str:
    matches = [
        match
        for match in WORD_PATTERN.finditer(text)
        if len(match[0]) > 1 and match[0] != match[0].upper()
    ]
    if not matches:
        return text
    match = rng.choice(matches)
    return text[: match.start()] + match[0].upper() + text[match.end() :]


def _build_joined_cases(sentences: list[dict[str, Any]], indices: list[int]) -> list[Case]:
    """Join sentences with the most frequent ending, since a question would lose its mark."""
    sources = [sentence["source"] for sentence in sentences]
    endings = {
        index: sources[index].removeprefix(strip_final_punctuation(sources[index]))
        for index in indices
    }
    ending = _find_most_frequent(list(endings.values()), "")
    commas = [
        punctuation
        for punctuation in regex.findall(r"\p{Terminal_Punctuation} ?", "\n".join(sources))
        if "COMMA" in unicodedata.name(punctuation[0], "")
    ]
    comma = _find_most_frequent(commas, ", ")
    word_counts = Counter(word for text in sources for word in WORD_PATTERN.findall(text)[1:])

    def convert_to_clause(text: str) -> str:
        """Lowercase the first word, unless it is usually capitalized inside a sentence."""
        match = WORD_PATTERN.match(text)
        if match and word_counts[match[0]] <= word_counts[match[0].lower()]:
            return text[0].lower() + text[1:]
        return text

    indices_by_tag = defaultdict(list)
    for index in indices:
        if endings[index] == ending:
            indices_by_tag[sentences[index]["tag"]].append(index)
    cases = []
    for tag_indices in indices_by_tag.values():
        for group in zip(*[iter(tag_indices)] * JOINED_SENTENCE_COUNT, strict=False):
            first, *others = (strip_final_punctuation(sources[index]) for index in group)
            source = comma.join([first, *map(convert_to_clause, others)]) + ending
            cases.append(_build_case(list(group), source))
    return cases


def _find_most_frequent(values: list[str], default: str) -> str:
    return Counter(values).most_common(1)[0][0] if values else default


def _build_span_cases(
    sentences: list[dict[str, Any]], indices: list[int], rng: random.Random
) -> dict[str, list[Case]]:
    """Put one span into each sentence, in the position of a word where the text has spaces."""
    scripts = compute_script_fractions(
        text
        for index in indices
        for text in (sentences[index]["source"], *sentences[index]["references"])
    )
    unseen_words = [
        word for word in SPAN_TEMPLATES["unseen_script"] if get_script(word[0]) not in scripts
    ]
    templates = SPAN_TEMPLATES | {"unseen_script": unseen_words}
    cases = defaultdict(list)
    for index, kind in zip(indices, cycle(filter(templates.get, templates))):
        source = sentences[index]["source"]
        span = regex.sub("#", lambda _: str(rng.randint(1, 9)), rng.choice(templates[kind]))
        if words := list(WORD_PATTERN.finditer(source))[1:]:
            start, end = rng.choice(words).span()
            source = source[:start] + span.replace("…", source[start:end]) + source[end:]
        else:
            body = strip_final_punctuation(source)
            replacement = span.replace("…", body) if "…" in span else f"{body} {span}"
            source = replacement + source[len(body) :]
        cases[kind].append(_build_case([index], source, span))
    return dict(cases)
