"""Formats whose rows are records with named fields: JSON Lines, JSON arrays and Parquet."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import pyarrow.parquet

from dragoman.corpus.archives import MAX_LINE_LENGTH, CorpusFile
from dragoman.corpus.table import Row, Table, format_cell
from dragoman.runtime.errors import DragomanError

NumberedRecord = tuple[int, Any]

SCHEMA_SAMPLE_RECORDS = 1000
PARQUET_BATCH_SIZE = 1024
JSON_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)  # 1.50 stays 1.50
ARRAY_START_PATTERN = re.compile(r"\s*\[\s*[\[{\]]")
ITEM_START_PATTERN = re.compile(r"\s*[\[,]\s*(?=[\[{])")


def open_json_table(file: CorpusFile) -> Table:
    if ARRAY_START_PATTERN.match(next(file.iter_text_chunks(), "")):
        return _build_table(file, "JSON array", _iter_json_array(file))
    return _build_table(file, "JSON Lines", _iter_json_lines(file))


def open_parquet_table(file: CorpusFile) -> Table:
    return _build_table(file, "Parquet", _iter_parquet_records(file))


def _build_table(file: CorpusFile, format_name: str, records: Iterator[NumberedRecord]) -> Table:
    sample = list(islice(records, SCHEMA_SAMPLE_RECORDS))
    has_names = bool(sample) and isinstance(sample[0][1], dict)
    # The most complete record sets the column order, and with it the default direction.
    flat_sample = sorted((_flatten(record) for _, record in sample), key=len, reverse=True)
    names = list(dict.fromkeys(chain.from_iterable(flat_sample)))

    def iter_rows() -> Iterator[Row]:
        for number, record in chain(sample, records):
            fields = _flatten(record)
            if fields and fields.keys().isdisjoint(names):
                raise DragomanError(
                    f"{file.name}, record {number}: has none of the fields {', '.join(names)}; "
                    "list records with other fields as a separate part"
                )
            yield number, [format_cell(fields.get(name)) for name in names]

    return Table(format_name, iter_rows(), names if has_names else None, allows_lists=True)


def _flatten(record: dict[str, Any] | list[Any]) -> dict[str, Any]:
    """Flatten nested objects to lowercase dotted names. Hugging Face's `translation` gets no
    prefix, and its languages take precedence: `id` is also the code of Indonesian."""
    if isinstance(record, list):
        return {str(position): value for position, value in enumerate(record, 1)}
    fields: dict[str, Any] = {}
    for key, value in record.items():
        name = key.strip().lower()
        if name == "translation" and (translations := _get_translations(value)):
            for language, text in translations.items():
                fields.pop(language.lower(), None)
                fields[language.lower()] = text
        elif isinstance(value, dict):
            fields |= {f"{name}.{inner_key.lower()}": item for inner_key, item in value.items()}
        else:
            fields.setdefault(name, value)
    return fields


def _get_translations(value: Any) -> dict[str, Any] | None:
    """The texts by language, if `value` has one of the layouts of Hugging Face's datasets."""
    match value:
        case {"language": list(languages), "translation": list(texts)}:
            translations: dict[str, Any] = {}
            for language, text in zip(languages, texts, strict=True):
                translations.setdefault(str(language), []).append(text)
            return translations
        case dict():
            return value
        case [tuple(), *_]:  # Parquet's map type
            return dict(value)
    return None


def _iter_json_lines(file: CorpusFile) -> Iterator[NumberedRecord]:
    for line_number, line in enumerate(file.iter_lines(), 1):
        if not line.strip():
            continue
        try:
            record = JSON_DECODER.decode(line.lstrip("\ufeff"))  # concatenated files keep BOMs
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict | list):
            raise DragomanError(
                f"{file.name}, line {line_number}: not a complete JSON record; "
                "expected one record on each line (JSON Lines), or an array of records"
            )
        yield line_number, record


def _iter_json_array(file: CorpusFile) -> Iterator[NumberedRecord]:
    """Decode one item at a time, so that the array is never held in memory."""
    buffer, record_count = "", 0
    for chunk in file.iter_text_chunks():
        buffer, offset = buffer + chunk, 0
        while item_start := ITEM_START_PATTERN.match(buffer, offset):
            try:
                record, offset = JSON_DECODER.raw_decode(buffer, item_start.end())
            except (ValueError, RecursionError):
                break  # the next chunk may complete the record
            record_count += 1
            yield record_count, record
        buffer = buffer[offset:].lstrip()
        if len(buffer) > MAX_LINE_LENGTH:
            break
    if "".join(buffer.split()) != ("]" if record_count else "[]"):
        raise DragomanError(
            f"{file.name}, record {record_count + 1}: invalid JSON, "
            f"or longer than the limit of {MAX_LINE_LENGTH:,} characters"
        )


def _iter_parquet_records(file: CorpusFile) -> Iterator[NumberedRecord]:
    with file.open_seekable() as stream:
        parquet_file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
        row_groups = map(parquet_file.metadata.row_group, range(parquet_file.num_row_groups))
        file.validate_size(sum(group.total_byte_size for group in row_groups))
        byte_count = record_count = 0
        for batch in parquet_file.iter_batches(PARQUET_BATCH_SIZE, use_threads=False):
            byte_count += batch.nbytes  # the metadata counts a dictionary-encoded value only once
            file.validate_size(byte_count)
            yield from enumerate(batch.to_pylist(), record_count + 1)
            record_count += len(batch)
