"""Parentheticals: the parts of a sentence that are translated separately and inserted again."""

from dragoman.text.punctuation import classify_mark
from dragoman.text.spans import Token, join_tokens

MAX_PARENTHETICAL_TOKENS = 200


def mark_parentheticals(tokens: list[Token]) -> list[Token]:
    """Merge each innermost parenthesis into one marker, unless it contains all the words."""
    word_count = sum(token.kind == "word" for token in tokens)
    marked: list[Token] = []
    start = None
    for token in tokens:
        marked.append(token)
        if token.kind == "delimiter" and token.text in "(（":
            start = len(marked) - 1
        elif token.kind == "delimiter" and token.text in ")）" and start is not None:
            inner = marked[start:]
            if _is_separable(inner) and sum(token.kind == "word" for token in inner) < word_count:
                is_suffix = start > 0 and marked[start - 1].kind == "word" and len(inner) == 3
                kind = "symbol" if is_suffix and token.text == ")" else "parenthetical"  # "file(s)"
                marked[start:] = [Token(text := join_tokens(inner), kind, text)]
            start = None
    return marked


def mark_quotations(tokens: list[Token]) -> list[Token]:
    """Merge each quoted sentence inside another one: `He asked "Why?" and left.`"""
    marked: list[Token] = []
    start = None
    for index, token in enumerate(tokens):
        marked.append(token)
        if token.kind == "quote" and token.nesting > 0:
            start = len(marked) - 1
        elif token.kind == "quote" and start is not None:
            inner, following = marked[start:], tokens[index + 2 : index + 3]
            previous = marked[start - 2] if start > 1 else token
            is_continued = any(token.text.islower() for token in following)
            # After a comma, `split_clauses` separates a quotation that ends the sentence.
            is_inside = (
                (is_continued or index == len(tokens) - 1)
                if previous.kind in ("word", "term")
                else is_continued and classify_mark(previous.text[0]) in ("comma", "colon")
            )
            is_sentence = classify_mark(inner[-2].text[0]) in ("question", "exclamation") or (
                classify_mark(inner[-2].text[0]) == "stop" and inner[1].text.istitle()
            )
            if is_inside and is_sentence and _is_separable(inner):
                marked[start:] = [Token(text := join_tokens(inner), "parenthetical", text)]
            start = None
    return marked


def _is_separable(tokens: list[Token]) -> bool:
    return len(tokens) <= MAX_PARENTHETICAL_TOKENS and not sum(token.nesting for token in tokens)
