"""The memory-saving corpus structures, compared with plain lists and DataFrames."""

import random

import numpy as np
import pandas as pd
import pytest
from support import SAMPLE_PATH, load_config

from dragoman.corpus import compressed_list, filters, frames
from dragoman.corpus.compressed_list import CompressedList
from dragoman.corpus.config import CorpusFileConfig
from dragoman.corpus.diagnostics import build_corpus_warnings
from dragoman.corpus.mispairing import find_suspect_pairs
from dragoman.corpus.reader import read_corpus_file
from dragoman.corpus.sentence_keys import build_key_table
from dragoman.corpus.split import split_pairs


@pytest.mark.parametrize("item_count", [0, 1, 7, 8, 9, 50])
def test_compressed_list_equals_a_list(monkeypatch, item_count):
    monkeypatch.setattr(compressed_list, "BLOCK_SIZE", 8)
    rng = random.Random(item_count)
    expected = ["".join(rng.choices("aé\0\ud800😀", k=rng.randrange(4))) for _ in range(item_count)]
    items = CompressedList(expected)
    assert list(items) == expected and items == expected and items != [*expected, ""]
    assert [items[index] for index in range(-item_count, item_count)] == expected * 2
    assert items[3:20] == expected[3:20]
    with pytest.raises(IndexError):
        items[item_count]


def test_count_partners_equals_the_set_sizes():
    hashes, partners = np.random.default_rng(0).integers([[150], [3]], size=(2, 300))
    expected = [len(set(partners[hashes == value])) for value in hashes]
    assert filters.count_partners(pd.Series(hashes), pd.Series(partners)).tolist() == expected


def test_pop_rows_moves_the_selected_rows():
    frame = pd.DataFrame({"text": ["a", "b", "c"], "line": [1, 2, 3], "other": 0}, index=[5, 3, 4])
    mask, columns = frame["line"] != 2, ["text", "line"]
    expected = frame.loc[mask, columns]
    pd.testing.assert_frame_equal(frames.pop_rows(frame, mask, columns), expected)
    assert list(frame.columns) == ["other"]


def test_results_do_not_depend_on_the_chunk_size(monkeypatch, tmp_path):
    rng, lines = random.Random(0), SAMPLE_PATH.read_text("utf-8").splitlines()[:700]
    lines += rng.sample(lines, 60) + [f"Sentence {index}.\tTo do." for index in range(30)]
    lines += ["\t".join(f"{side} {side[::-1]}" for side in line.split("\t")) for line in lines[:40]]
    path = tmp_path / "pairs.tsv"
    path.write_text("\n".join(rng.sample(lines, len(lines))), "utf-8")
    config, part = load_config("sample", {}), CorpusFileConfig.parse({"path": path.name}, "part")

    def prepare_corpus():
        corpus = read_corpus_file(part, [path])
        pairs = filters.filter_pairs([corpus], config.normalise, config.clean)
        kept = pairs[pairs["reason"] == ""]
        tables = [pairs, find_suspect_pairs(pairs).rows, build_key_table(kept)]
        return build_corpus_warnings(pairs), [*tables, split_pairs(kept, config.split)]

    expected_warnings, expected_tables = prepare_corpus()
    assert {"duplicate", "filler"} <= set(expected_tables[0]["reason"])
    monkeypatch.setattr(compressed_list, "BLOCK_SIZE", 64)
    for module in (filters, frames):
        monkeypatch.setattr(module, "CHUNK_SIZE", 97)
    warnings, tables = prepare_corpus()
    assert warnings == expected_warnings
    for table, expected in zip(tables, expected_tables, strict=True):
        pd.testing.assert_frame_equal(table, expected)
