"""The ranking of pairs that are unlikely to be translations."""

import numpy as np
import pandas as pd
import pytest
from support import SAMPLE_PATH

from dragoman.corpus import mispairing
from dragoman.corpus.mispairing import find_suspect_pairs, write_suspect_pairs
from dragoman.project.inspection import inspect_corpus
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_lines, write_lines


def build_pairs(rows):
    pairs = pd.DataFrame(rows, columns=["source", "target"])
    return pairs.assign(reason="", use="split", file="corpus.tsv", line=pairs.index + 1)


@pytest.fixture
def pairs():
    return build_pairs([line.split("\t") for line in read_lines(SAMPLE_PATH)[1:2001]])


def mispair_rows(pairs):
    indices = np.random.default_rng(0).choice(len(pairs), len(pairs) // 20, replace=False)
    pairs.loc[indices, "target"] = pairs.loc[np.roll(indices, 1), "target"].to_numpy()
    return indices


@pytest.mark.parametrize("max_links", [mispairing.MAX_LINKS, 40_000])
def test_mispaired_rows_rank_first(pairs, monkeypatch, max_links):
    monkeypatch.setattr(mispairing, "MAX_LINKS", max_links)
    assert find_suspect_pairs(pairs).estimated_count < 10
    indices = mispair_rows(pairs)
    rows, estimated_count = find_suspect_pairs(pairs)
    assert np.isin(indices, rows.index[: len(indices)]).mean() >= 0.8
    assert estimated_count == pytest.approx(len(indices), rel=0.5)
    assert rows.equals(find_suspect_pairs(pairs).rows)


def test_rare_words_do_not_explain_their_own_pair(pairs):
    pairs.loc[7, "source"] = "The farmer sees a dog qqa qqb qqc qqd."
    pairs.loc[7, "target"] = "Zza zzb zzc zzd zze zzf zzg zzh zzi zzj."
    assert 7 in find_suspect_pairs(pairs).rows.index[:5]


@pytest.mark.parametrize("row", [("a", "a"), ("水", "."), ("x " * 2000, "y"), ("\u200b", "\u00a0")])
def test_degenerate_corpus_gets_finite_scores(row):
    assert np.isfinite(find_suspect_pairs(build_pairs([row] * 500)).rows["score"]).all()


def test_dropped_and_held_out_rows_are_not_listed(pairs, tmp_path):
    pairs.loc[:900, "use"], pairs.loc[901:1800, "reason"] = "test", "duplicate"
    summary = write_suspect_pairs(pairs, tmp_path / "suspect.csv")
    assert summary == {"estimated_count": 0, "listed_count": 0, "examples": []}
    assert pd.read_csv(tmp_path / "suspect.csv").empty


def test_inspect_prints_and_writes_suspects(pairs, tmp_path, capsys):
    lines = mispair_rows(pairs) + 1
    corpus_path, suspects_path = tmp_path / "corpus.tsv", tmp_path / "suspects.csv"
    write_lines(corpus_path, pairs["source"] + "\t" + pairs["target"])
    inspect_corpus([corpus_path], [], None, [], False, False, suspects_path)
    listed_lines = pd.read_csv(suspects_path)["line"]
    assert np.isin(lines, listed_lines).mean() >= 0.8
    inspect_corpus([corpus_path], [], None, [], False, False)
    assert f"line {listed_lines[0]}:" in capsys.readouterr().out.partition("least likely")[2]
    with pytest.raises(DragomanError, match="exists"):
        inspect_corpus([corpus_path], [], None, [], False, False, corpus_path)
