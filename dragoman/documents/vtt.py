"""WebVTT subtitles."""

import html
import re
from functools import partial

from webvtt import WebVTT
from webvtt.errors import MalformedCaptionError, MalformedFileError

from dragoman.documents.items import BlockTranslator
from dragoman.documents.source import SourceDocument
from dragoman.documents.subtitles import Cue, translate_cues

# Between blocks only: inside a cue, a line of spaces is text.
PADDING_PATTERN = re.compile(r"(?<=\n\n)[ \t\n]*\n")


def translate_document(source: SourceDocument, translate: BlockTranslator) -> bytes:
    document = source.decode_text()
    text = PADDING_PATTERN.sub(lambda match: "\n" * match[0].count("\n"), document.text)
    try:
        # Strict parsing would also reject what players accept, such as an unknown cue setting.
        track = WebVTT.from_string(text)
    except (MalformedCaptionError, MalformedFileError):
        raise source.create_error("invalid WebVTT: the first line must be WEBVTT") from None
    for issue in track.parse_issues:
        if any(map(str.strip, issue.lines)):
            raise source.create_error(f"invalid WebVTT block at line {issue.line}")
    cues = [
        Cue(
            caption.start_in_milliseconds / 1000,
            caption.end_in_milliseconds / 1000,
            caption.raw_text,
        )
        for caption in track.captions
    ]
    texts = translate_cues(cues, translate, html.unescape, partial(html.escape, quote=False))
    for caption, translation in zip(track.captions, texts, strict=True):
        caption.lines = list(filter(None, translation.split("\n")))
    return document.encode_output(track.content)
