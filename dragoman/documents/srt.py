"""SubRip subtitles."""

import re

import srt

from dragoman.documents.items import BlockTranslator
from dragoman.documents.source import SourceDocument
from dragoman.documents.subtitles import Cue, translate_cues

# The parser's time is quadratic in the length of a run of whitespace or digits.
MAX_RUN_LENGTH = 200
LONG_RUN_PATTERN = re.compile(rf"(?<![\s\d])[\s\d]{{{MAX_RUN_LENGTH + 1}}}")
TIMING_PATTERN = re.compile(r"^.{0,30}(?:\d:\d.{0,20}->|->.{0,5}\d:\d).*", re.MULTILINE)


def translate_document(source: SourceDocument, translate: BlockTranslator) -> bytes:
    document = source.decode_text()
    text = document.text.strip()
    if LONG_RUN_PATTERN.search(text):
        raise source.create_error(f"a run of whitespace or digits exceeds {MAX_RUN_LENGTH}")
    try:
        subtitles = list(srt.parse(text))
    except srt.SRTParseError as error:
        line_number = text.count("\n", 0, error.expected_start) + 1
        raise source.create_error(f"invalid SubRip cue at line {line_number}") from None
    except (srt.TimestampParseError, OverflowError) as error:
        raise source.create_error(f"invalid SubRip time code: {error}") from None
    for subtitle in subtitles:
        # The parser appends a cue with an invalid time code to the text of the previous one.
        if match := TIMING_PATTERN.search(subtitle.content):
            raise source.create_error(f"invalid SubRip time code {match[0][:60]!r}")
    cues = [Cue(s.start.total_seconds(), s.end.total_seconds(), s.content) for s in subtitles]
    texts = translate_cues(cues, translate, str, str)  # SubRip has no escapes
    for number, (subtitle, translation) in enumerate(zip(subtitles, texts, strict=True), 1):
        subtitle.index = number if subtitle.index is None else subtitle.index
        subtitle.content = translation
    return document.encode_output(srt.compose(subtitles, reindex=False))
