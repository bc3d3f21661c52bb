"""Unicode scripts, and text lengths that are comparable across scripts."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

# Han and kana: a word has about 1.7 characters, and a character equals three Latin letters.
CJK_PATTERN = re.compile("[\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]+")
# Thai, Lao, Tibetan, Myanmar and Khmer: no spaces, and a word has about 5 characters.
UNSPACED_PATTERN = re.compile("[\u0e00-\u109f\u1780-\u17ff]+")
# Hangul and Ethiopic: spaces between words, and one character per syllable.
SYLLABIC_PATTERN = re.compile("[\uac00-\ud7af\u1200-\u137f]+")
# A superset of the three, so that alphabetic text needs only one search.
NON_ALPHABETIC_PATTERN = re.compile("[\u0e00-\u17ff\u3040-\U0003ffff]")


def measure_length(text: str) -> tuple[int, int]:
    """Return the word count and letter count of normalized `text`, in Latin-script equivalents."""
    if text.isascii():
        return text.count(" ") + bool(text), len(text)
    if not NON_ALPHABETIC_PATTERN.search(text):
        return len(text.split()), len(text)  # also splits at a target's no-break spaces
    cjk_count, unspaced_count, syllabic_count = (
        sum(map(len, pattern.findall(text)))
        for pattern in (CJK_PATTERN, UNSPACED_PATTERN, SYLLABIC_PATTERN)
    )
    spaced_word_count = sum(
        not (CJK_PATTERN.search(word) or UNSPACED_PATTERN.search(word)) for word in text.split()
    )
    word_count = spaced_word_count + round(cjk_count / 1.7 + unspaced_count / 5)
    return max(1, word_count), len(text) + 2 * cjk_count + syllabic_count


@cache
def get_script(letter: str) -> str:
    """Return the script of `letter`, such as Latin, Arabic or Han, from its Unicode name."""
    prefix = unicodedata.name(letter, "other").replace("-", " ").split()[0]
    return "Han" if prefix == "CJK" else prefix.title()


def compute_script_fractions(texts: Iterable[str]) -> dict[str, float]:
    """Return each script's fraction of the letters in `texts`, in descending order."""
    letter_counts: Counter[str] = Counter()
    for character, count in Counter("".join(texts)).items():
        if character.isalpha():
            letter_counts[get_script(character)] += count
    return {script: count / letter_counts.total() for script, count in letter_counts.most_common()}
