"""`dragoman translate`."""

import gc
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, BinaryIO

import typer
from typer import Argument, Option

from dragoman.cli.options import ReadOptions
from dragoman.cli.translator_options import (
    Device,
    Engine,
    Glossary,
    TranslationMemory,
    parse_terminology_options,
)
from dragoman.documents.formats import FORMAT_EXTENSIONS, resolve_format, validate_signature
from dragoman.runtime.errors import DragomanError

if TYPE_CHECKING:
    from dragoman.translation.postprocessing import TranslationRecord

PROGRESS_DELAY_SECONDS = 2
PROGRESS_LOG_INTERVAL_SECONDS = 10  # if standard error is not a terminal

commands = typer.Typer()


@commands.command("translate")
def run_translate_command(
    model_directory: Annotated[Path, Argument(metavar="MODEL_DIR")],
    file: Annotated[Path | None, Argument(help="Default: standard input.")] = None,
    output_path: Annotated[
        Path | None, Option("-o", "--output", metavar="OUT", help="Default: standard output.")
    ] = None,
    format: Annotated[
        str | None,
        Option(help=f"{', '.join(FORMAT_EXTENSIONS)}. Default: by the file extension, or text."),
    ] = None,
    language: Annotated[
        str | None,
        Option(metavar="CODE", help="The target language, if a PO or XLIFF file declares none."),
    ] = None,
    beam_size: Annotated[
        int | None, Option("--beam", help="Beam size. Default: the value used in evaluation.")
    ] = None,
    length_penalty: Annotated[
        float | None, Option(help="Default: the value used in evaluation.")
    ] = None,
    n_best: Annotated[
        int | None, Option(help="Print this many hypotheses and their scores, as JSON Lines.")
    ] = None,
    tag: Annotated[str | None, Option(help="The target tag. Default: the most frequent.")] = None,
    device: Device = "auto",
    engine: Engine = "auto",
    encoding: Annotated[
        str | None,
        Option(help="The input's encoding. Default: the declared one, or UTF-8 like the output."),
    ] = None,
    glossary: Glossary = None,
    translation_memory: TranslationMemory = None,
    read_options: ReadOptions = None,
    print_json: Annotated[
        bool, Option("--json", help="Print JSON Lines, with origin, confidence and flags.")
    ] = False,
) -> None:
    """Translate a document, or text with one output line for each input line."""
    from dragoman.documents.output import resolve_output_path
    from dragoman.runtime.files import open_atomic
    from dragoman.translation.stream import iter_record_batches
    from dragoman.translation.translator import Translator

    file, output_path = (None if str(path) == "-" else path for path in (file, output_path))
    file_name = file.name if file else "standard input"
    format = resolve_format(Path(file_name), format)
    if format != "text" and n_best is not None:
        raise DragomanError(f"--n-best requires --format text, and {file_name} has format {format}")
    if format == "docx" and not (output_path or print_json) and sys.stdout.isatty():
        raise DragomanError("format docx is binary; set -o to an output file")
    terminology = parse_terminology_options(glossary, translation_memory, read_options)
    search_options: dict[str, Any] = {
        "beam": beam_size,
        "length_penalty": length_penalty,
        "tag": tag,
    }
    print_json |= n_best is not None
    count = flagged_count = 0

    with ExitStack() as stack:
        stream: Any = stack.enter_context(file.open("rb")) if file else sys.stdin.buffer
        if output_path:
            inputs = [stream.fileno(), *(glossary or ()), *(translation_memory or ())]
            output_path = resolve_output_path(output_path, inputs)
        translator = Translator.load(model_directory, device=device, engine=engine, **terminology)
        # Otherwise each full collection would traverse the modules and the lexicon again.
        gc.freeze()
        validate_signature(file_name, stream.peek(), format)
        output = stack.enter_context(open_atomic(output_path)) if output_path else sys.stdout.buffer

        if format == "text":
            unit = "lines"
            on_progress = stack.enter_context(_show_progress(unit)) if output_path else None
            batches = iter_record_batches(
                translator,
                stream,
                encoding or "utf-8",
                n=1 if n_best is None else n_best,
                **search_options,
            )
            for records in stack.enter_context(closing(batches)):
                texts = (record.translations[0].text for record in records)
                _write_lines(output, map(_format_json, records) if print_json else texts)
                count += len(records)
                flagged_count += sum(bool(record.flags) for record in records)
                if on_progress:
                    on_progress(count, None)
        else:
            from dragoman.documents.translate import read_document, translate_document

            unit = "segments"
            content, (count, flagged_count, records) = translate_document(
                translator,
                read_document(stream, format),
                file_name,
                format=format,
                encoding=encoding,
                language=language,
                on_progress=stack.enter_context(_show_progress(unit)),
                **search_options,
            )
            if output_path or not print_json:
                output.write(content)
            _write_lines(sys.stdout.buffer, map(_format_json, records if print_json else ()))
    if flagged_count and not print_json:
        print(
            f"flagged {unit}: {flagged_count:,} of {count:,}; --json shows their flags",
            file=sys.stderr,
        )


def _format_json(record: "TranslationRecord") -> str:
    # Escape U+2028 and similar characters, which some parsers treat as line breaks.
    return json.dumps(record.to_dict(), ensure_ascii=not record.source.isprintable())


def _write_lines(output: BinaryIO, lines: Iterable[str]) -> None:
    output.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
    output.flush()


@contextmanager
def _show_progress(unit: str) -> Iterator[Callable[[int, int | None], None]]:
    """Yield a callback that takes the translated count and the total count, if it is known."""
    from tqdm import tqdm

    interval = 0.2 if sys.stderr.isatty() else PROGRESS_LOG_INTERVAL_SECONDS
    with tqdm(unit=f" {unit}", delay=PROGRESS_DELAY_SECONDS, mininterval=interval) as bar:

        def update_progress(count: int, total_count: int | None) -> None:
            bar.total = total_count
            bar.update(count - bar.n)

        yield update_progress
