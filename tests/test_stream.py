"""Translating the batches of a file concurrently."""

import io
from concurrent.futures import CancelledError

import pytest
from support import REPOSITORY_ROOT

from dragoman import Translator
from dragoman.translation import stream

LINES = [f"We see {count} dogs." if count % 3 else "I am tired." for count in range(40)]


@pytest.fixture
def translator(monkeypatch):
    monkeypatch.setattr(stream, "READ_CHUNK_BYTES", 100)
    return Translator.load(REPOSITORY_ROOT / "tests/stored/format-1/transformer", threads=1)


def iter_batches(translator):
    return stream.iter_record_batches(translator, io.BytesIO("\n".join(LINES).encode()), "utf-8")


def test_concurrent_batches_equal_one_call(translator):
    records = [record for batch in iter_batches(translator) for record in batch]
    assert records == translator.translate_records(LINES)


def test_closing_batches_cancels_searches(translator):
    batches = iter_batches(translator)
    next(batches)
    batches.close()
    with pytest.raises(CancelledError):
        translator.translate(LINES)
