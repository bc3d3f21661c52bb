"""Finding stand-ins: corpus words of each kind that the trained model carries over reliably."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, islice, pairwise

import regex

from dragoman.corpus.alignment import Lexicon
from dragoman.text.spans import CURRENCY_PATTERN, NUMBER_KIND_PATTERN
from dragoman.text.words import split_words
from dragoman.translation.postprocessing import Translation
from dragoman.translation.protection.occurrences import find_occurrences
from dragoman.translation.protection.profile import StandIn, TextProfile, find_translations
from dragoman.translation.protection.profile_training import Pair

CANDIDATE_COUNTS = {
    "number": 12,
    "year": 4,
    "time": 3,
    "amount": 3,
    "quantity": 6,
    "name": 10,
    "noun": 16,
}
PROBE_SENTENCE_COUNT = 8  # for each candidate
MAX_PROBE_WORDS = 12
MIN_RELIABILITY = 0.55
MIN_COUNT = 3
MIN_NAME_COUNT = 4  # if fewer names are copied, transliterated ones are candidates too
MIN_NOUN_PROBABILITY, MIN_NOUN_LENGTH = 0.65, 3
MIN_FREQUENT_NUMBER_COUNT, MIN_NUMBER_WORD_PROBABILITY = 10, 0.15
MIN_INFLECTED_FRACTION = 0.08
UNIT_COUNT, MAX_UNIT_CANDIDATES = 3, 10
CONTEXT_SMOOTHING, MAX_CONTEXT_COUNT, MIN_CONTEXT_WEIGHT = 20, 100, -2.0

WORD_OR_NUMBER_PATTERN = regex.compile(r"\d+(?:[.,:]\d+)*(?!\p{Cased})|[\p{L}\p{M}\d]+")
DIGIT_PATTERN = re.compile(r"\d")


class StandInTrainer:
    def __init__(self, pairs: Sequence[Pair], profile: TextProfile, lexicon: Lexicon) -> None:
        self.profile, self.lexicon = profile, lexicon
        self.sources = sources = list(dict.fromkeys(source for source, _, _ in pairs))
        self.word_lists = [
            WORD_OR_NUMBER_PATTERN.findall(source.lower())
            if DIGIT_PATTERN.search(source)
            else split_words(source)
            for source in sources
        ]
        self.counts = Counter(chain.from_iterable(self.word_lists))
        # The words that translate a currency symbol are among these.
        self.currency_words = Counter(
            word
            for source, target, _ in pairs
            if DIGIT_PATTERN.search(source) and CURRENCY_PATTERN.search(source + target)
            for word in split_words(f"{source} {target}")
        )
        self.counts[""] = len(sources)  # the start and the end of a sentence
        self.candidates = self._select_candidates()
        self.templates, self.contexts = self._collect_occurrences()

    def probe_stand_ins(
        self, search: Callable[[list[str]], dict[str, list[Translation]]]
    ) -> dict[str, list[StandIn]]:
        """Translate each candidate in corpus sentences of its kind, and keep the reliable ones."""
        probes = {
            (kind, source): [left + source + right for left, right in self.templates[kind]]
            for kind, candidates in self.candidates.items()
            for source in candidates
        }
        results = search([text for texts in probes.values() for text in texts])
        stand_ins = defaultdict(list)
        for (kind, source), texts in probes.items():
            targets = self.candidates[kind][source]
            hypotheses = (results[text][0].text for text in texts)
            copy_count = sum(len(find_occurrences(targets, text)) == 1 for text in hypotheses)
            if texts and copy_count >= MIN_RELIABILITY * len(texts):
                weights, default = self._compute_context_weights(
                    self._get_context_key(kind, source)
                )
                stand_in = StandIn(
                    source=source,
                    targets=targets,
                    context_weights=weights,
                    default_context_weight=default,
                    reliability=round(
                        copy_count / len(texts) * self._get_exactness(kind, source), 2
                    ),
                )
                stand_ins[kind].append(stand_in)
        return {
            kind: sorted(values, key=lambda stand_in: -stand_in.reliability)
            for kind, values in stand_ins.items()
        }

    def _get_exactness(self, kind: str, source: str) -> float:
        """Return how often a name translates to one word: a country's may add an article."""
        translations = self.lexicon.source.get_translations(source.lower())
        targets = self.candidates[kind][source]
        return sum(translations.get(word.lower(), 0) for word in targets) if kind == "name" else 1

    def _select_candidates(self) -> dict[str, dict[str, list[str]]]:
        """Return the translations of the most frequent words of each kind."""
        profile, lexicon = self.profile, self.lexicon
        candidates: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
        copied_names, transliterated_names = set(profile.copied_names), {}
        for word, count in self.counts.most_common():
            if count < MIN_COUNT:
                break
            form = profile.cased_forms.get(word, word)
            has_all_nouns = len(candidates["noun"]) >= CANDIDATE_COUNTS["noun"]
            if has_all_nouns and form == word and word.islower():
                continue
            translations = find_translations(lexicon, word)
            translations = [profile.target_cased_forms.get(t, t) for t in translations]
            if word[:1].isdigit():
                match = NUMBER_KIND_PATTERN.fullmatch(word)
                if match or (word.isdigit() and int(word) > 1):
                    spelled = [] if match else [t for t in translations if t.isalpha()]
                    candidates[str(match.lastgroup) if match else "number"][word] = [word, *spelled]
            elif form in copied_names:
                candidates["name"][form] = list(dict.fromkeys([form, *translations]))
            elif len(word) < 2 or not translations:
                continue
            elif form.istitle() or translations[0].istitle():
                transliterated_names[form] = translations
            elif self._is_noun(word):
                candidates["noun"][word] = translations
        if len(candidates["name"]) < MIN_NAME_COUNT:
            candidates["name"] |= transliterated_names
        number_words = self._find_number_words(candidates["number"])
        self.number_words = {*candidates["number"], *number_words}
        digits = [item for item in candidates["number"].items() if len(item[0]) > 1]
        word_count = CANDIDATE_COUNTS["number"] // 2
        candidates["number"] = dict([*islice(number_words.items(), word_count), *digits])
        units = self._find_units()[:MAX_UNIT_CANDIDATES]
        currencies = [unit for unit in units if self.currency_words[unit] >= MIN_COUNT]
        currencies.sort(key=lambda unit: -self.currency_words[unit] / self.counts[unit])
        for kind, kind_units in (("quantity", units[:UNIT_COUNT]), ("amount", currencies[:1])):
            candidates[kind] = {
                f"{number} {unit}": [
                    f"{target} {word}"
                    for target in targets
                    for word in find_translations(lexicon, unit)
                ]
                for unit in kind_units
                for number, targets in digits[:UNIT_COUNT]
            }
        return {
            kind: dict(islice(candidates[kind].items(), count))
            for kind, count in CANDIDATE_COUNTS.items()
        }

    def _has_one_translation(self, word: str) -> bool:
        return any(
            self.lexicon.get_link_probability(word, translation) >= MIN_NOUN_PROBABILITY
            for translation in self.lexicon.source.get_translations(word)
        )

    def _is_noun(self, word: str) -> bool:
        """A word that inflects in the source but has one translation is nearly always a noun."""
        return (
            len(word) >= MIN_NOUN_LENGTH
            and self._has_one_translation(word)
            and all(
                self.counts[word + suffix] >= MIN_INFLECTED_FRACTION * self.counts[word]
                for suffix in self.profile.suffixes[:1]
            )
        )

    def _find_units(self) -> list[str]:
        """Return the words that mostly follow a number."""
        counts = Counter(
            unit
            for words in self.word_lists
            if not self.number_words.isdisjoint(words)
            for number, unit in pairwise(words)
            if number in self.number_words and unit.isalpha()
        )
        units = filter(self._has_one_translation, counts)
        return sorted(units, key=lambda unit: -(counts[unit] ** 2) / self.counts[unit])

    def _find_number_words(self, numbers: dict[str, list[str]]) -> dict[str, list[str]]:
        """Return source words that share a translation with a number: "10", "dix" and "ten"."""
        words = {}
        for number in numbers:
            for target in islice(self.lexicon.source.get_translations(number), 2):
                for word in islice(self.lexicon.target.get_translations(target), 1):
                    translations = find_translations(self.lexicon, word)
                    # The link from a frequent word, such as "trois", is too weak to be stored.
                    is_linked = number in self.lexicon.target.get_translations(target) or (
                        self.counts[number] >= MIN_FREQUENT_NUMBER_COUNT
                        and self.lexicon.source.get_translations(number)[target]
                        >= MIN_NUMBER_WORD_PROBABILITY
                    )
                    if word.isalpha() and is_linked and translations == [target]:
                        words[word] = [target]
        return dict(sorted(words.items(), key=lambda item: -self.counts[item[0]]))

    def _get_context_key(self, kind: str, source: str) -> str:
        """Numbers are too rare to have contexts of their own."""
        return source.lower() if kind in ("name", "noun") else kind

    def _collect_occurrences(
        self,
    ) -> tuple[dict[str, list[tuple[str, str]]], dict[str, Counter[str]]]:
        """Return the text around some occurrences of each kind, and the counts of the neighbors."""
        kinds = dict.fromkeys(self.number_words, "number") | {
            source.lower(): kind for kind, sources in self.candidates.items() for source in sources
        }
        templates: defaultdict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        contexts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for source, words in zip(self.sources, self.word_lists, strict=True):
            if kinds.keys().isdisjoint(words):
                continue
            padded = ["", *words, ""]
            for index, word in enumerate(words):
                if kind := kinds.get(word):
                    is_only_one = [kinds.get(other) for other in words].count(kind) == 1
                    key = self._get_context_key(kind, word)
                    contexts[key].update([f"<{padded[index]}", f">{padded[index + 2]}"])
                    # A word gives at most three templates, so that none dominates.
                    if (
                        index
                        and is_only_one
                        and len(words) <= MAX_PROBE_WORDS
                        and len(templates[kind]) < PROBE_SENTENCE_COUNT
                    ):
                        matches = list(WORD_OR_NUMBER_PATTERN.finditer(source))
                        if (
                            len(matches) == len(words)
                            and [*templates[kind].values()].count(word) < 3
                        ):
                            start, end = matches[index].span()
                            templates[kind][source[:start], source[end:]] = word
        sides = {kind: list(templates[kind]) for kind in self.candidates}
        # A quantity replaces a number and the word after it.
        sides["quantity"] = sides["amount"] = [
            (left, regex.sub(r"^ \w+", "", right)) for left, right in sides["number"]
        ]
        return sides, contexts

    def _compute_context_weights(self, key: str) -> tuple[dict[str, float], float]:
        """Return log P(neighbor | key) / P(neighbor) for frequent neighbors, and its default."""
        counts, word_total = self.contexts[key], self.counts.total()
        denominator = counts.total() / 2 + CONTEXT_SMOOTHING

        def compute_weight(scaled_count: float) -> float:
            weight = math.log((scaled_count + CONTEXT_SMOOTHING) / denominator)
            return round(max(MIN_CONTEXT_WEIGHT, weight), 1)

        weights = {
            context: compute_weight(count * word_total / self.counts[context[1:]])
            for context, count in counts.most_common(MAX_CONTEXT_COUNT)
            if count > 1
        }
        return weights, compute_weight(0)
