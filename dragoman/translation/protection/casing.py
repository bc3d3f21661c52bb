"""Truecasing of the input toward the corpus, and recasing of the output toward the input."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from dragoman.text.segmentation import truecase_sentence
from dragoman.text.spans import APOSTROPHES, SPAN_KINDS, Token, is_content
from dragoman.text.words import find_word_spans
from dragoman.translation.protection.profile import Conventions

# "sentence" has an initial capital and "continuation" has none; "lower" has no capital at all.
CaseStyle = Literal["unchanged", "sentence", "continuation", "lower", "title", "upper"]
MAX_MINOR_WORD_LENGTH = 3  # Title Case may leave such a word lowercase
MIN_PARTIAL_TITLE_WORDS = 3
MIN_EMPHASIZED_COUNT = 50  # a rarer word that the corpus copies in uppercase is a keyword
MAX_CLITIC_LENGTH = 2  # a longer word after an apostrophe may be a name: "d'Alice"


def capitalize_initial(text: str) -> str:
    return text[:1].title() + text[1:]


def find_word_indices(tokens: Sequence[Token]) -> list[int]:
    """Return the indices of the words and spans, except for clitics after an apostrophe."""
    return [
        index
        for index, token in enumerate(tokens)
        if token.kind in SPAN_KINDS or (token.kind == "word" and not _is_clitic(tokens, index))
    ]


def _is_clitic(tokens: Sequence[Token], index: int) -> bool:
    return (
        index > 1
        and tokens[index - 1].kind == "punctuation"
        and tokens[index - 1].text in APOSTROPHES
        and tokens[index - 2].kind != "space"
    )


def _convert_word(tokens: Sequence[Token], index: int, convert: Callable[[str], str]) -> str:
    converted = convert(tokens[index].text)
    is_short_clitic = _is_clitic(tokens, index) and len(converted) <= MAX_CLITIC_LENGTH
    return converted.lower() if is_short_clitic else converted


def detect_case_style(tokens: Sequence[Token], is_lowercase: Callable[[str], bool]) -> CaseStyle:
    """Classify a sentence. `is_lowercase` tells whether a word is usually written so."""
    word_indices = find_word_indices(tokens)
    content = [tokens[index] for index in word_indices]
    words = [token.text for token in content if token.kind == "word"]
    letters = "".join(words)
    if letters.lower() == letters.upper():
        return "unchanged"
    # An acronym in a caseless script is not an uppercase sentence.
    is_uppercase = letters.isupper() and all(map(str.isupper, filter(str.isalpha, letters)))
    if is_uppercase and any(len(word) > 1 and is_lowercase(word.lower()) for word in words):
        return "upper"
    following = [  # Title Case may leave the second part of a compound lowercase
        tokens[index].text
        for index in word_indices[1:]
        if tokens[index].kind == "word" and tokens[index - 1].text != "-"
    ]
    lowercase_words = [word for word in following if word.islower()]
    capitalized_count = sum(word.istitle() and is_lowercase(word.lower()) for word in following)
    major_count = sum(len(word) > MAX_MINOR_WORD_LENGTH for word in lowercase_words)
    is_partial_title = capitalized_count >= max(
        MIN_PARTIAL_TITLE_WORDS, len(lowercase_words) + 2 * major_count
    )
    if is_partial_title or (words[0][0].isupper() and capitalized_count and not lowercase_words):
        return "title"
    if content[0].kind != "word" or not (words[0][0].isupper() or words[0][0].islower()):
        return "unchanged"
    if words[0][0].isupper():
        return "sentence"
    return "lower" if letters.islower() else "continuation"


def truecase_tokens(
    tokens: list[Token], conventions: Conventions
) -> tuple[list[Token], CaseStyle, bool]:
    """Convert a sentence to the casing of the corpus, except for its initial.

    Also return the style to apply to the translation, and whether the typed casing marks names.
    A converted word has its typed form as its `target`.
    """
    profile, tokenizer = conventions.profile, conventions.tokenizer

    def is_lowercase(word: str) -> bool:
        return word not in profile.cased_forms and conventions.is_known(word)

    def convert_words(convert: Callable[[str], str]) -> list[Token]:
        return [
            token._replace(text=_convert_word(tokens, index, convert), target=token.text)
            if token.kind == "word"
            else token
            for index, token in enumerate(tokens)
        ]

    def count_tokens(text: str) -> int:
        return len(tokenizer.source.encode(text))

    if profile.case_styles is None:  # without a profile, only the tokenizer knows the casing
        if detect_case_style(tokens, lambda word: count_tokens(word) == 1) != "upper":
            return tokens, "unchanged", True
        # A span may be the first word of the sentence, so "X" takes its position.
        content = list(filter(is_content, tokens))
        words = [token.text if token.kind == "word" else "X" for token in content]
        truecased = truecase_sentence(" ".join(words), count_tokens).split(" ")
        remaining = (
            word for word, token in zip(truecased, content, strict=True) if token.kind == "word"
        )
        return convert_words(lambda _: next(remaining)), "upper", False

    style = detect_case_style(tokens, is_lowercase)
    if profile.case_styles == ["lower"]:
        return convert_words(str.lower), "unchanged" if style == "lower" else style, False
    if style == "title" and style in profile.case_styles:
        return tokens, "unchanged", False
    lacks_capital = style == "lower" and any(token.text in profile.cased_forms for token in tokens)
    if lacks_capital and style in profile.case_styles:
        return convert_words(lambda word: profile.cased_forms.get(word, word)), "unchanged", False
    if style in profile.case_styles or style == "sentence":
        style = "unchanged"
    if style in ("upper", "title", "lower"):
        converted = convert_words(lambda word: profile.cased_forms.get(word.lower(), word.lower()))
        # Without a word that lacks its capital, only the initial is known to be lowercase.
        if style == "lower" and all(token.text == token.text.lower() for token in converted):
            style = "continuation"
        return converted, style, False

    has_keywords = "uppercase_word" in profile.frequent_kinds
    lowers_quotations = "quote" not in profile.frequent_kinds  # the model gets no quotation marks

    def is_keyword(index: int) -> bool:
        """Whether the uppercase word at `index` is an acronym or a keyword, and not emphasis."""
        text, word = tokens[index].text, tokens[index].text.lower()
        is_frequent = conventions.lexicon.source.get_count(word) >= MIN_EMPHASIZED_COUNT
        neighbors = tokens[max(0, index - 2) : index] + tokens[index + 1 : index + 3]
        return (
            text in conventions.common_capitalized_words
            or (text in conventions.copied_names and not (is_frequent and is_lowercase(word)))
            or (has_keywords and any(token.text.isupper() for token in neighbors))  # "NOT NULL"
            or conventions.find_stem(word) is None
        )

    def lower_emphasized_word(index: int) -> Token:
        token, word = tokens[index], tokens[index].text.lower()
        if token.kind == "word" and _is_clitic(tokens, index) and len(word) <= MAX_CLITIC_LENGTH:
            return token._replace(text=word, target=token.text, is_emphasized=token.text.isupper())
        is_quoted = (
            index > 1 and tokens[index - 1].kind == "quote" and tokens[index - 1].nesting > 0
        )
        if is_quoted and lowers_quotations and token.text.istitle() and is_lowercase(word):
            return token._replace(text=word, target=token.text) if token.kind == "word" else token
        if token.kind != "word" or len(word) < 2 or not token.text.isupper() or is_keyword(index):
            return token
        usual_form = profile.cased_forms.get(word, word)
        return token._replace(text=usual_form, target=token.text, is_emphasized=True)

    return list(map(lower_emphasized_word, range(len(tokens)))), style, True


def recase_characters(text: str, style: CaseStyle, cased_forms: Mapping[str, str]) -> list[str]:
    """Return the characters of a translation in `style`, one entry for each offset of `text`."""
    if style in ("upper", "lower"):
        return list(map(str.upper if style == "upper" else str.lower, text))
    characters, word_spans = list(text), find_word_spans(text)
    for start, end in word_spans[:1]:
        if style in ("sentence", "title"):  # Title Case is a convention of few languages
            characters[start] = text[start].title()
        elif style == "continuation" and text[start + 1 : end] == text[start + 1 : end].lower():
            word = text[start:end].lower()
            characters[start] = text[start] if word in cased_forms else word[0]
    return characters
