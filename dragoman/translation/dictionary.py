"""The word-for-word dictionary: a baseline for every model, and a CSV file."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import regex

from dragoman.corpus.alignment import train_lexicon
from dragoman.corpus.csv_export import write_csv
from dragoman.text.words import UNSPACED_SCRIPTS

DICTIONARY_FILENAME = "dictionary.csv"
MAX_SAMPLE_PAIRS = 40_000  # for each tag
MAX_TAGS = 8  # a less frequent tag gets the dictionary of the most frequent one
# Unlike in `split_words`, an apostrophe or a plus sign belongs to its word: both are letters in
# many orthographies.
SPACED_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}\u200c\u200d+]--[{UNSPACED_SCRIPTS}]]"
WORD_PATTERN = regex.compile(
    rf"'?{SPACED_LETTER}(?:{SPACED_LETTER}|['’])*+|[\p{{L}}\p{{N}}]\p{{M}}*+", regex.VERSION1
)
UNSPACED_GAP_PATTERN = regex.compile(rf"(?<=[{UNSPACED_SCRIPTS}]) (?=[{UNSPACED_SCRIPTS}])")
STEM_LENGTH = 5
COPY_WEIGHT = 3  # for a translation that equals its source word
MAX_LENGTH_RATIO = 1.1  # of the output to the targets, on the training sample
MIN_OMITTED_COUNT = 20  # only a frequent word is known to have no translation
MIN_EXPORTED_COUNT, MIN_EXPORTED_PROBABILITY = 2, 0.1
MAX_ALTERNATIVES = 3


class Entry(NamedTuple):
    source: str
    target: str
    probability: float
    occurrences: int  # of `source` in the training sample
    alternatives: str


def _split_lowercase_words(text: str) -> list[str]:
    return WORD_PATTERN.findall(text.lower())


def _find_spellings(texts: Sequence[str]) -> dict[str, str]:
    """Map lowercase words to their most frequent case, ignoring each text's first word."""
    counts = Counter(word for text in texts for word in WORD_PATTERN.findall(text)[1:])
    return {word.lower(): word for word, _ in reversed(counts.most_common())}


class Dictionary:
    """Each source word's most probable translation under the word alignment."""

    def __init__(self, sources: Sequence[str], targets: Sequence[str]) -> None:
        lexicon = train_lexicon(sources, targets, split=_split_lowercase_words)
        source_spellings, target_spellings = map(_find_spellings, (sources, targets))
        self.has_capitals = 2 * sum(text != text.lower() for text in targets) > len(targets)
        self.entries: dict[str, Entry] = {}  # by lowercase word, in descending frequency
        for word in lexicon.source.words:
            candidates = [
                (target_spellings.get(translation, translation), round(probability, 2))
                for translation, probability in lexicon.source.get_translations(word).items()
            ]
            candidates.sort(key=lambda pair: -pair[1] * COPY_WEIGHT ** (pair[0].lower() == word))
            if candidates:
                others = [
                    text for text, value in candidates[1:] if value >= MIN_EXPORTED_PROBABILITY
                ]
                self.entries[word] = Entry(
                    source_spellings.get(word, word),
                    *candidates[0],
                    lexicon.source.get_count(word),
                    "; ".join(others[:MAX_ALTERNATIVES]),
                )
        letter_count = sum(len(w) * lexicon.target.get_count(w) for w in lexicon.target.words)
        self.entries_by_stem = {w[:STEM_LENGTH]: e for w, e in reversed(self.entries.items())}
        self.omitted_words = self._select_omitted_words(MAX_LENGTH_RATIO * letter_count)

    def translate_text(self, text: str) -> str:
        """Replace each word, and keep the punctuation. An unseen word is found by its stem."""

        def translate_word(match: regex.Match[str]) -> str:
            word, key = match[0], match[0].lower()
            entry = self.entries.get(key)
            is_name = match.start() > 0 and word != key
            if not (entry or is_name or any(map(str.isdigit, word))):
                entry = self.entries_by_stem.get(key[:STEM_LENGTH])
            if entry and entry.source.lower() in self.omitted_words:
                return ""
            translation = word if not entry or entry.target.lower() == key else entry.target
            if self.has_capitals and word != key:
                translation = translation[0].upper() + translation[1:]
            # Words of a script without spaces are adjacent.
            return translation + " " * bool(WORD_PATTERN.match(text, match.end()))

        words = WORD_PATTERN.sub(translate_word, text).split()
        return UNSPACED_GAP_PATTERN.sub("", " ".join(words))

    def _select_omitted_words(self, max_letter_count: float) -> set[str]:
        """Return the least certain frequent words, until the output fits `max_letter_count`.

        chrF rewards long output, and articles often have no counterpart.
        """
        entries = self.entries.values()
        surplus = sum(e.occurrences * len(e.target) for e in entries) - max_letter_count
        omitted_words = set()
        for entry in sorted(entries, key=lambda entry: entry.probability):
            letter_count = entry.occurrences * len(entry.target)
            if entry.occurrences >= MIN_OMITTED_COUNT and letter_count < 2 * surplus:
                omitted_words.add(entry.source.lower())
                surplus -= letter_count
        return omitted_words


def add_dictionary_baseline(
    sentences: list[dict[str, Any]], train_pairs: pd.DataFrame, output_directory: Path
) -> None:
    """Set each sentence's `baselines["dictionary"]`, and write the dictionaries as CSV."""
    tag_counts = Counter(train_pairs["tag"].tolist())
    # A back-translated part can be the largest, but no held-out sentence has its tag.
    held_out_tags = {sentence["tag"] for sentence in sentences}
    tags = [tag for tag, _ in tag_counts.most_common()]
    dictionaries = {}
    for tag in ([tag for tag in tags if tag in held_out_tags] or tags[:1])[:MAX_TAGS]:
        pairs = train_pairs[train_pairs["tag"] == tag]
        pairs = pairs.sample(min(len(pairs), MAX_SAMPLE_PAIRS), random_state=0)
        dictionaries[tag] = Dictionary(pairs["source"].tolist(), pairs["target"].tolist())
    default = next(iter(dictionaries.values()))
    for sentence in sentences:
        translation = dictionaries.get(sentence["tag"], default).translate_text(sentence["source"])
        sentence.setdefault("baselines", {})["dictionary"] = translation
    write_dictionaries(dictionaries, output_directory / DICTIONARY_FILENAME)


def write_dictionaries(dictionaries: dict[str, Dictionary], path: Path) -> None:
    """Write the reliable entries of each tag's dictionary, the most frequent words first."""
    rows = [
        (*entry, tag)
        for tag, dictionary in dictionaries.items()
        for entry in dictionary.entries.values()
        if entry.occurrences >= MIN_EXPORTED_COUNT
        and entry.probability >= MIN_EXPORTED_PROBABILITY
        and not entry.source.isdigit()
    ]
    table = pd.DataFrame(rows, columns=[*Entry._fields, "tag"])
    # A plus sign is the only formula prefix that a word can have. A space before it makes the cell
    # text and, unlike the apostrophe of `write_csv`, does not become part of a glossary's term.
    table = table.replace(r"^\+", " +", regex=True)
    write_csv(table if any(dictionaries) else table.drop(columns="tag"), path)
