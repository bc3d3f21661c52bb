"""The time to translate each document format. Prints the table of docs/documents.md.

    python -m benchmarks.documents [MODEL_DIR]

The default is the best model of the project in the current directory. The text is the test sources
of that project, or the lines of `--text`. One sentence in four has a word in inline markup.
"""

import argparse
import html
import io
import sys
import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from pathlib import Path
from typing import Any

import docx
import polib
import srt

from benchmarks.corpora import load_distinct_lines
from benchmarks.measure import WORK_DIRECTORY, measure_command, measure_seconds, record_result
from dragoman.documents.formats import FORMAT_EXTENSIONS
from dragoman.documents.translate import translate_file
from dragoman.translation.translator import TranslationRecord, Translator

SMALL_SENTENCE_COUNT, LARGE_SENTENCE_COUNT = 10, 2000
MARKUP_INTERVAL = 4

Sentence = tuple[str, str, str]  # the text before the markup, inside it and after it


class TimedTranslator:
    def __init__(self, translator: Translator) -> None:
        self.translator, self.seconds = translator, 0.0

    def translate_records(self, lines: Iterable[str], **options: Any) -> list[TranslationRecord]:
        start_time = time.perf_counter()
        records = self.translator.translate_records(lines, **options)
        self.seconds += time.perf_counter() - start_time
        return records


def split_sentence(index: int, text: str) -> Sentence:
    words = text.split(" ", 2)
    if index % MARKUP_INTERVAL or len(words) < 3:
        return text, "", ""
    return f"{words[0]} ", words[1], f" {words[2]}"


def format_sentences(
    sentences: list[Sentence], markup: str, escape: Callable[[str], str] = str
) -> list[str]:
    return [
        escape(before) + (inside and markup.format(escape(inside))) + escape(after)
        for before, inside, after in sentences
    ]


def build_docx(sentences: list[Sentence]) -> bytes:
    document = docx.Document()
    for before, inside, after in sentences:
        paragraph = document.add_paragraph(before)
        paragraph.add_run(inside).bold = True
        paragraph.add_run(after)
    document.save(output := io.BytesIO())
    return output.getvalue()


def build_documents(sentences: list[Sentence]) -> dict[str, bytes]:
    tagged = format_sentences(sentences, "<b>{}</b>")
    escaped = format_sentences(sentences, "<b>{}</b>", html.escape)
    units = "".join(
        f'<trans-unit id="{index}"><source>{text}</source></trans-unit>\n'
        for index, text in enumerate(format_sentences(sentences, '<g id="1">{}</g>', html.escape))
    )
    starts = [timedelta(seconds=5 * index) for index in range(len(sentences))]
    subtitles = [
        srt.Subtitle(None, start, start + timedelta(seconds=3), text)
        for start, text in zip(starts, tagged, strict=True)
    ]
    texts = {
        "text": "\n".join(tagged),
        "po": "\n".join(str(polib.POEntry(msgid=text)) for text in tagged),
        "xliff": f'<xliff version="1.2"><file><body>{units}</body></file></xliff>',
        "srt": srt.compose(subtitles),
        "vtt": "WEBVTT\n"
        + "".join(
            f"\n{start}.000 --> {start + timedelta(seconds=3)}.000\n{text}\n"
            for start, text in zip(starts, escaped, strict=True)
        ),
        "markdown": "\n\n".join(format_sentences(sentences, "**{}**")),
        "html": "".join(f"<p>{text}</p>\n" for text in escaped),
    }
    return {name: text.encode() for name, text in texts.items()} | {"docx": build_docx(sentences)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=Path(), metavar="MODEL_DIR")
    parser.add_argument("--text", type=Path, help="a file with one source on each line")
    arguments = parser.parse_args()
    lines = load_distinct_lines(arguments.text or Path("data/split/test.parquet"))
    sentences = [split_sentence(*pair) for pair in enumerate(lines[:LARGE_SENTENCE_COUNT])]
    small, large = build_documents(sentences[:SMALL_SENTENCE_COUNT]), build_documents(sentences)

    (directory := WORK_DIRECTORY / "documents").mkdir(parents=True, exist_ok=True)
    translator, rows = Translator.load(arguments.model), []
    translator.translate(lines[-100:])  # loads what the first call needs
    for format, content in large.items():
        path, output_path = directory / f"input{FORMAT_EXTENSIONS[format][0]}", directory / "output"
        path.write_bytes(small[format])
        command = (sys.executable, "-m", "dragoman", "translate", arguments.model, path)
        small_seconds = measure_command(*command, "-o", output_path, repeat_count=3).seconds
        path.write_bytes(content)
        timed_translator = TimedTranslator(translator)
        large_seconds = measure_seconds(translate_file, timed_translator, path, output_path)
        row = {
            "small_seconds": small_seconds,
            "large_seconds": large_seconds,
            "format_seconds": large_seconds - timed_translator.seconds,
        }
        record_result("documents", format, **row)
        rows.append(f"| `{format}` | {' | '.join(f'{value:.2f}' for value in row.values())} |")
    print(
        f"\n| format | {SMALL_SENTENCE_COUNT} sentences, whole command, s "
        f"| {len(sentences):,} sentences, `translate_file`, s | outside the Translator, s |"
        "\n|---|--:|--:|--:|",
        *rows,
        sep="\n",
    )


if __name__ == "__main__":
    main()
