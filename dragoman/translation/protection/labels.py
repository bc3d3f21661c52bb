"""Single words and short labels, which a model that was trained on sentences pads or loops on."""

from dragoman.text.punctuation import find_sentence_ending
from dragoman.text.words import split_words
from dragoman.translation.protection.casing import capitalize_initial
from dragoman.translation.protection.profile import Conventions

MIN_COVERED_PROBABILITY = 0.1  # for a word of a hypothesis to translate a source word
MIN_EXACT_PROBABILITY = 0.55  # for one target word to be the whole translation of a source word
MIN_STEM_COUNT = 10
MAX_PHRASE_WORDS = 4  # in the translation of one word


def correct_label(source: str, hypothesis: str, conventions: Conventions, can_copy: bool) -> str:
    """Return `hypothesis`, or a word-for-word translation if it loops or is unrelated to `source`.

    An unknown word is copied if `can_copy`; otherwise the hypothesis only loses its repetitions.
    """
    lexicon = conventions.lexicon
    source_words, words = split_words(source), split_words(hypothesis)
    stems = [conventions.find_stem(word) or word for word in source_words]
    if not stems or not lexicon.source.words:
        return hypothesis
    probabilities = [
        max((lexicon.get_link_probability(stem, word) for word in words), default=0.0)
        for stem in stems
    ]
    long_words = [word for word in words if len(word) > MAX_PHRASE_WORDS]
    has_loop = len({word[:6] for word in long_words}) < len(long_words)
    has_loop &= len(set(stems)) == len(stems)
    if len(stems) == 1:
        is_padded = len(words) > (
            1 if probabilities[0] >= MIN_EXACT_PROBABILITY else MAX_PHRASE_WORDS
        )
        is_faulty = is_padded or probabilities[0] < MIN_COVERED_PROBABILITY
    else:
        is_truncated = len(words) < len(stems) == 2 and min(probabilities) == 0
        is_faulty = is_truncated or len(words) > 2 * len(stems) + MAX_PHRASE_WORDS
        is_faulty |= max(probabilities) < MIN_COVERED_PROBABILITY
    if not (has_loop or is_faulty):
        return hypothesis

    translations = []
    for word, stem in zip(source_words, stems, strict=True):
        # A translation that the model chose is more likely to have the right inflection.
        weights = conventions.source_coverage.get_mutual_translations(stem)
        # A rare stem does not show the sense of another inflection: "setting sun", "Settings".
        is_reliable = stem == word or lexicon.source.get_count(stem) >= MIN_STEM_COUNT
        translation = max(
            weights if is_reliable else (),
            key=lambda target: weights[target] * (1 + (target in words)),
            default=word if can_copy else None,
        )
        if translation is None:
            return " ".join(dict.fromkeys(hypothesis.split()))
        translations.append(conventions.profile.target_cased_forms.get(translation, translation))
    text = " ".join(translations) + find_sentence_ending(hypothesis)
    return capitalize_initial(text) if hypothesis[:1].isupper() else text
