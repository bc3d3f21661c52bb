"""Translation of multi-line texts: as a whole for the API, and by sentence for the page."""

import re
from http import HTTPStatus
from itertools import islice

from dragoman.serving.errors import HttpError
from dragoman.serving.scheduled_translator import ScheduledTranslator
from dragoman.text.normalization import collapse_whitespace
from dragoman.text.segmentation import join_segments, split_sentences
from dragoman.translation.postprocessing import TranslationRecord, combine_n_best_lists

MAX_LINES = 200_000  # in a request; each one costs memory, even if it is empty
LINE_BREAK_PATTERN = re.compile(r"\r\n?|\n")


def validate_line_count(parameter: str, texts: list[str]) -> None:
    if sum(max(text.count("\n"), text.count("\r")) + 1 for text in texts) > MAX_LINES:
        raise HttpError(
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
            f"parameter {parameter} exceeds the limit of {MAX_LINES:,} lines; "
            "split it, or use `dragoman translate`",
        )


def translate_texts(
    translator: ScheduledTranslator, texts: list[str], n: int, tag: str | None
) -> list[list[str]]:
    """Return up to `n` translations of each text, best first, with the text's line breaks."""
    lines = [line for text in texts for line in LINE_BREAK_PATTERN.split(text)]
    records = iter(translator.translate_records(lines, n, tag=tag))

    def combine_lines(text: str) -> list[str]:
        line_breaks = [*LINE_BREAK_PATTERN.findall(text), ""]
        translations = combine_n_best_lists(
            [record.translations for record in islice(records, len(line_breaks))],
            n,
            lambda targets: "".join(map(str.__add__, targets, line_breaks)),
        )
        return [translation.text for translation in translations]

    return list(map(combine_lines, texts))


def translate_sentences(
    translator: ScheduledTranslator, text: str, tag: str | None
) -> list[tuple[str, list[TranslationRecord]]]:
    """Return each line's translation, and the records of the sentences that it consists of.

    A line is one sentence if its sentences translate differently on their own, for example because
    a quotation spans them. The page therefore shows exactly what `dragoman translate` prints.
    """
    groups = []
    for line in LINE_BREAK_PATTERN.split(text):
        sentences = split_sentences(collapse_whitespace(line, keep_no_break_spaces=True))
        groups.append([line, *sentences] if len(sentences) > 1 else [line])
    # Equal segments in a chunk are searched once, so the sentences cost little.
    sources = [source for group in groups for source in group]
    records, results = iter(translator.translate_records(sources, tag=tag)), []
    for group in groups:
        line_record, *sentence_records = islice(records, len(group))
        translation = line_record.translations[0].text
        joined = join_segments(record.translations[0].text for record in sentence_records)
        is_consistent = sentence_records and joined == translation.lstrip()
        results.append((translation, sentence_records if is_consistent else [line_record]))
    return results
