"""Conversion of a line to segments that follow the conventions of the training corpus."""

import re
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

from dragoman.text.punctuation import INVERTED_MARKS, classify_mark
from dragoman.text.segmentation import split_sentences
from dragoman.text.spans import MARKER_KINDS, Token, is_content, join_tokens, tokenize_line
from dragoman.text.unicode_scripts import get_script
from dragoman.text.words import split_words
from dragoman.translation.glossary import Glossary
from dragoman.translation.protection.abbreviations import resolve_abbreviations
from dragoman.translation.protection.casing import (
    CaseStyle,
    capitalize_initial,
    find_word_indices,
    truecase_tokens,
)
from dragoman.translation.protection.clauses import split_clauses
from dragoman.translation.protection.parentheticals import mark_parentheticals, mark_quotations
from dragoman.translation.protection.profile import Conventions, TargetProfile
from dragoman.translation.protection.span_selection import (
    apply_corpus_conventions,
    convert_separators,
    mark_names,
    mark_terms,
    merge_adjacent_spans,
)
from dragoman.translation.translation_memory import TranslationMemory

MAX_LABEL_WORDS = 3
# Words of letters, each followed by at most one mark and one space. It excludes every span.
PLAIN_SENTENCE_PATTERN = re.compile(r"(?:[^\W\d_]++(?:['-]|,? (?=.)))*+[^\W\d_]++( ?[.?!])?")
INLINE_END_TAG_PATTERN = re.compile(r"</(?:[abisu]|em|strong|span|su[bp]|code|g\d*)>")
LETTERS_PATTERN = re.compile(r"[^\W\d_]++")


class Segment(NamedTuple):
    tokens: tuple[Token, ...]
    case_style: CaseStyle = "unchanged"  # to apply to the translation
    ending: str | None = None  # replaces the final punctuation of the translation
    is_label: bool = False
    is_attached: bool = False  # no space separates it from the previous segment


class Segmenter:
    """Segments lines for one target tag."""

    def __init__(
        self,
        conventions: Conventions,
        target: TargetProfile,
        glossary: Glossary | None,
        memory: TranslationMemory | None,
        splits_sentences: bool,
        max_token_count: int,
    ) -> None:
        self.conventions, self.profile, self.target = conventions, conventions.profile, target
        self.glossary, self.memory, self.splits_sentences = glossary, memory, splits_sentences
        self.max_token_count = max_token_count

    def segment_text(self, text: str) -> list[Segment]:
        if segments := self.lookup_memory(text):
            return segments
        terms = self.glossary.find_terms(text) if self.glossary else []
        if not terms and self._is_conventional(text):
            is_unpunctuated = text[-1].isalpha() and self.target.omits_ending
            return [Segment((Token(text, "word"),), ending="" if is_unpunctuated else None)]
        tokens = mark_terms(tokenize_line(text), terms)
        tokens = [apply_corpus_conventions(token, self.conventions) for token in tokens]
        if quotes := self.target.quotes:
            tokens = [
                token._replace(target=quotes[token.nesting < 0])
                if token.kind == "quote" and token.text in '"“”'
                else token
                for token in tokens
            ]
        if "delimiter" not in self.profile.frequent_kinds:
            tokens = mark_parentheticals(tokens)
        if "quote" not in self.profile.frequent_kinds and self.splits_sentences:
            tokens = mark_quotations(tokens)
        for sentence, is_attached in self._split_sentences(tokens):
            first, *others = self.lookup_memory(join_tokens(sentence)) or self._segment_sentence(
                sentence
            )
            segments += [first._replace(is_attached=is_attached), *others]
        return segments

    def lookup_memory(self, text: str) -> list[Segment]:
        """Return one segment with the approved translation of `text`, or none."""
        target = self.memory.lookup(text) if self.memory else None
        return [Segment((Token(text, "memory", target),))] if target else []

    def _is_conventional(self, text: str) -> bool:
        """Whether `text` is one sentence that needs no conversion. This is only a fast path."""
        profile, conventions = self.profile, self.conventions
        match = PLAIN_SENTENCE_PATTERN.fullmatch(text)
        letters = "a" if text.isascii() else filter(str.isalpha, set(text))
        if not match or not all(get_script(letter) in profile.scripts for letter in letters):
            return False
        first, *others = LETTERS_PATTERN.findall(text)
        max_word_count = profile.usual_word_count if "," in text else profile.max_word_count
        common_words, cased_words = conventions.common_capitalized_words, profile.cased_forms.keys()
        return (
            0 < len(others) < (max_word_count or 0)
            and (
                len(text) < self.max_token_count
                or len(conventions.tokenizer.source.encode(text)) <= self.max_token_count
            )
            and (match[1] in profile.endings or not profile.endings)
            and ("'" not in text or profile.apostrophe in ("'", None))
            and ("sentence" if first.istitle() else "lower") in (profile.case_styles or ())
            and (first.istitle() or (text.islower() and cased_words.isdisjoint([first, *others])))
            and (
                first in common_words
                or (first not in conventions.copied_names and conventions.is_known(first.lower()))
            )
            and all(word.islower() or word in common_words for word in others)
            and any(word.islower() and len(word) > 1 for word in others[1:] or others)
        )

    def _split_sentences(self, tokens: list[Token]) -> Iterator[tuple[list[Token], bool]]:
        """Yield each sentence, and whether it is attached to the previous one by markup."""
        starts = {0, len(tokens)}
        if self.splits_sentences:
            # A boundary inside a span is ignored, and markup does not hide one.
            texts = [
                " " * len(token.text) if token.kind in ("markup", "parenthetical") else token.text
                for token in tokens
            ]
            indices = {offset: i for i, offset in enumerate(accumulate(map(len, texts), initial=0))}
            text, offset = "".join(texts).rstrip(), 0
            for number, sentence in enumerate(split_sentences(text)):
                offset = text.index(sentence := sentence.strip(), offset)
                if number and (index := indices.get(offset)):
                    while index and tokens[index - 1].nesting > 0:
                        index -= 1
                    starts.add(index)
                offset += len(sentence)
            starts.update(  # between two block elements, as in "</li><li>"
                index
                for index, (left, right) in enumerate(pairwise(tokens), 1)
                if left.kind == right.kind == "markup"
                and left.nesting < 0 < right.nesting
                and not INLINE_END_TAG_PATTERN.fullmatch(left.text)
            )
        starts.update(self._find_symbol_boundaries(tokens))
        # Emoji at an edge of the line are no part of its sentence.
        inner = [i for i, token in enumerate(tokens) if token.kind not in ("emoji", "space")] or [0]
        starts.update(
            i
            for i in (inner[0] - 1, inner[-1] + 1)
            if 0 < i < len(tokens) and tokens[i].kind == "space"
        )
        for start, end in pairwise(sorted(starts)):
            if sentence_tokens := strip_spaces(tokens[start:end]):
                yield (
                    sentence_tokens,
                    start > 0
                    and tokens[start - 1].kind in ("markup", "symbol")
                    and tokens[start].kind != "space",
                )

    def _find_symbol_boundaries(self, tokens: list[Token]) -> Iterator[int]:
        """Yield the index after a label's slash, a sentence-final emoji or a quoted sentence."""
        is_label = sum(map(is_content, tokens)) <= MAX_LABEL_WORDS
        starters = self.profile.sentence_starters
        for index, token in enumerate(tokens[2:], 2):
            first, second = tokens[index - 2 : index]
            follows_slash = is_label and second.text == "/" and first.kind == token.kind == "word"
            follows_emoji = (first.kind, second.kind) == ("emoji", "space") and token.text.istitle()
            # Without its quotation marks, `"Why?" he asked.` would lose the reporting clause.
            follows_quotation = (
                (first.kind, second.kind) == ("quote", "space")
                and first.nesting < 0
                and is_content(token)
                and classify_mark(tokens[index - 3].text[0]) in ("question", "exclamation")
                and self.splits_sentences
            )
            is_starter = token.text.lower() in starters
            if follows_slash or follows_quotation or (follows_emoji and is_starter):
                yield index

    def _segment_sentence(self, tokens: list[Token]) -> list[Segment]:
        conventions = self.conventions
        tokens = resolve_abbreviations(tokens, conventions, self.target.copies_names)
        tokens, style, has_name_casing = truecase_tokens(tokens, conventions)
        if self.target.copies_names:
            tokens = mark_names(tokens, conventions, has_name_casing)
        tokens = merge_adjacent_spans(tokens, conventions)
        tokens = convert_separators(tokens, self.target)
        clauses = split_clauses(tokens, conventions, self.max_token_count)
        sentence_ending = join_tokens(tokens[index] for index in _find_ending_indices(tokens))
        segments = []
        for index, clause in enumerate(map(strip_spaces, clauses)):
            word_indices = find_word_indices(clause)
            clause_style = style
            if index and word_indices and style in ("unchanged", "sentence", "continuation"):
                initial = clause[word_indices[0]]
                typed = initial.target or initial.text
                is_typed_capital = typed.istitle() and (
                    clause[0].kind == "quote"
                    or (initial.kind == "word" and typed.lower() not in self.profile.cased_forms)
                )
                clause_style = "unchanged" if is_typed_capital else "continuation"
            is_last = index == len(clauses) - 1
            segments.append(self._convert_clause(clause, clause_style, is_last, sentence_ending))
        return segments

    def _convert_clause(
        self, tokens: list[Token], style: CaseStyle, is_last: bool, sentence_ending: str
    ) -> Segment:
        """Give a clause the initial capital and the final punctuation of a corpus sentence."""
        profile, word_indices = self.profile, find_word_indices(tokens)
        if not any(token.kind == "word" for token in tokens):
            return Segment(tuple(tokens))
        initial = tokens[word_indices[0]]
        case_styles = profile.case_styles or ()
        if initial.kind == "word" and "sentence" in case_styles and "lower" not in case_styles:
            tokens[word_indices[0]] = initial._replace(text=capitalize_initial(initial.text))

        ending_indices = _find_ending_indices(tokens)
        ending = join_tokens(tokens[index] for index in ending_indices)
        if not profile.endings:
            keeps_ending = is_last and (
                ending or not self.target.omits_ending or not is_content(tokens[-1])
            )
            return Segment(
                tuple(tokens), style, None if keeps_ending else self._convert_ending(ending)
            )
        if is_last and ending in profile.endings:
            is_single_word = len(word_indices) == 1
            return Segment(tuple(tokens), style, None, is_single_word)

        classes = set(map(classify_mark, ending if is_last else sentence_ending))
        if "question" in classes and is_last:
            mark_class = "question"
        elif is_last and classes & {"exclamation", "stop"} and not ending.endswith(".."):
            mark_class = "exclamation" if "exclamation" in classes else "stop"
        elif classes & {"stop"}:
            mark_class = "stop"
        else:
            mark_class = "question" if self._is_question(tokens) else "stop"
        mark = next(
            (mark for mark in profile.endings if classify_mark(mark[-1]) == mark_class),
            profile.endings[0],
        )
        last_word_index = max(i for i, token in enumerate(tokens) if is_content(token))
        mark_index = ending_indices[0] if ending_indices else last_word_index + 1
        removed = set(ending_indices)
        tail = [token for i, token in enumerate(tokens) if i >= mark_index and i not in removed]
        return Segment(
            (*tokens[:mark_index], Token(mark, "punctuation"), *tail),
            style,
            self._convert_ending(ending),
            is_label=len(word_indices) <= MAX_LABEL_WORDS,
        )

    def _is_question(self, tokens: list[Token]) -> bool:
        if tokens[0].text == INVERTED_MARKS[0]:
            return True
        text = join_tokens(token for token in tokens if token.kind not in MARKER_KINDS)
        return any(self.conventions.is_question(words) for words in split_question_clauses(text))

    def _convert_ending(self, ending: str) -> str:
        """Write typed punctuation in the targets' script and spacing."""
        marks = [self.target.marks.get(classify_mark(mark), mark) for mark in ending.strip()]
        if ending.endswith(("..", "-", "–", "—")):
            return ending
        return "".join(marks[:1]) + "".join(marks[1:]).replace(" ", "")


def split_question_clauses(text: str) -> list[list[str]]:
    """Return the words of `text`, and those after its last comma, which may be a tag question."""
    words, last_clause = split_words(text), text.rpartition(",")[2]
    return [words] if last_clause == text else [words, [",", *split_words(last_clause)]]


def strip_spaces(tokens: list[Token]) -> list[Token]:
    indices = [index for index, token in enumerate(tokens) if token.kind != "space"]
    return tokens[indices[0] : indices[-1] + 1] if indices else []


def _find_ending_indices(tokens: list[Token]) -> list[int]:
    """Return the indices of the final punctuation and its leading space. Markers may follow it."""
    indices: list[int] = []
    for index in reversed(range(len(tokens))):
        token = tokens[index]
        if is_content(token):
            break
        is_mark = token.kind == "punctuation" and classify_mark(token.text[0])
        if is_mark or (token.kind == "space" and indices[-1:] == [index + 1]):
            indices.append(index)
    return indices[::-1]
