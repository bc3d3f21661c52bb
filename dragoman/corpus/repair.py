"""Repairs of corpus text. They precede normalization, which deletes the evidence for mojibake."""

import re

import ftfy
from ftfy.fixes import unescape_html

from dragoman.corpus.sentence_keys import MARKUP_TAG_PATTERN

# The start of a UTF-8 sequence decoded as a Western or Central European code page, Mac Roman or
# cp1251. ftfy decides whether it is mojibake; this only spares it most of the clean text.
# The lookbehind excludes letter pairs that are common in clean text: "créé", "päätös".
MOJIBAKE_PREFILTER_PATTERN = re.compile(
    r"[\xc2-\u017f√¬‚–—][^\x00-\x7f](?<![à-öø-þ]{2})|[ÃÂ](?: |$)|[РС][^\x00-\x7fА-яЁё]"
)
REPEATED_ESCAPE_PATTERN = re.compile(r"&(?:amp;)+(?=#?\w+;)")
# subword-nmt's marker ends a token. In "@@name@@" or a diff header, one also starts a token.
BPE_MARKER_PATTERN = re.compile(r"@@(?: |\s*$)")
LEADING_AT_SIGNS_PATTERN = re.compile(r"(?:^|\s)@@(?!@)")
SENTENCEPIECE_MARKER = "\u2581"


def fix_mojibake(text: str) -> str:
    if text.isascii() or not MOJIBAKE_PREFILTER_PATTERN.search(text):
        return text
    return ftfy.fix_encoding(text)


def join_subwords(text: str) -> str:
    """Undo a segmentation by subword-nmt or SentencePiece, on which BLEU would be inflated."""
    if text.startswith(SENTENCEPIECE_MARKER):
        return text.replace(" ", "").replace(SENTENCEPIECE_MARKER, " ")
    if "@@" in text and not LEADING_AT_SIGNS_PATTERN.search(text):
        return BPE_MARKER_PATTERN.sub("", text)
    return text


def unescape_entities(text: str) -> str:
    """Decode entities such as `&apos;`, unless a markup tag shows that `text` is HTML."""
    if "&" not in text or MARKUP_TAG_PATTERN.search(text):
        return text
    return unescape_html(REPEATED_ESCAPE_PATTERN.sub("&", text))


REPAIRS = {"mojibake": fix_mojibake, "subwords": join_subwords, "entities": unescape_entities}
