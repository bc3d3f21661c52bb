"""Abbreviations that are too rare in the corpus for the model to translate them."""

from dragoman.text.segmentation import split_sentences
from dragoman.text.spans import Token, is_content, join_tokens
from dragoman.translation.protection.casing import capitalize_initial
from dragoman.translation.protection.profile import Conventions

MIN_LEARNED_COUNT = 50  # occurrences in the corpus
MAX_TITLE_LENGTH, MIN_TITLE_PROBABILITY = 4, 0.25
MIN_PREFIX_LENGTH = 3
EXPANSION_VOCABULARY_SIZE = 5000  # the most frequent words


def resolve_abbreviations(
    tokens: list[Token], conventions: Conventions, copies_names: bool
) -> list[Token]:
    """Merge a title with its name, as in "Mrs. Okafor", and expand a prefix, as in "Jan. 5"."""
    resolved: list[Token] = []
    index = 0
    while index < len(tokens):
        token, window = tokens[index], tokens[index : index + 4]
        index += 1
        if (
            len(window) == 4
            and (token.kind, window[1].text, window[2].kind) == ("word", ".", "space")
            and is_content(following := window[3])
            and conventions.lexicon.source.get_count(token.text.lower()) < MIN_LEARNED_COUNT
        ):
            if not following.text.istitle():
                if expansion := _expand_prefix(token.text, conventions):
                    token, index = Token(expansion, "word"), index + 1
            elif (
                copies_names
                and following.kind == "word"
                and token.text.istitle()
                and len(token.text) <= MAX_TITLE_LENGTH
                and len(split_sentences(text := join_tokens(window))) == 1
            ):
                title = _translate_title(token.text, conventions)
                token, index = Token(text, "name", f"{title} {following.text}"), index + 3
        resolved.append(token)
    return resolved


def _translate_title(title: str, conventions: Conventions) -> str:
    """Return a translation with the same initial, or else `title`, with its period."""
    word = title.lower()
    translations = (
        capitalize_initial(translation)
        for translation, probability in conventions.lexicon.source.get_translations(word).items()
        if probability >= MIN_TITLE_PROBABILITY and translation[0] == word[0] and len(word) > 1
    )
    translation = next(translations, title)
    return translation + "." * (translation == title or len(translation) == 1)


def _expand_prefix(prefix: str, conventions: Conventions) -> str | None:
    """Return the most frequent word that starts with the unknown `prefix`, in its casing."""
    if len(prefix) < MIN_PREFIX_LENGTH or conventions.is_known(prefix.lower()):
        return None
    words = conventions.lexicon.source.words[:EXPANSION_VOCABULARY_SIZE]
    forms = map(conventions.profile.cased_forms.get, words, words)
    expansions = (form for form in forms if form.startswith(prefix))
    return next((form for form in expansions if form not in conventions.copied_names), None)
