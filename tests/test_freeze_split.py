"""`dragoman freeze-split`: the same held-out and training sets, however the corpus grows."""

import pandas as pd
import pytest
from support import SAMPLE_PATH, append_text, commit_all, replace_text, run_command
from test_split import DEFAULT_CONFIG, make_linked_rows, make_part

from dragoman.corpus.split import split_pairs
from dragoman.pipeline.split import HELD_OUT_COLUMNS
from dragoman.project.create import create_project
from dragoman.project.freeze_split import freeze_split
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_checksums, read_json


def get_rows(pairs, set_name, columns=HELD_OUT_COLUMNS):
    return pairs.loc[pairs["set"] == set_name, columns].values.tolist()


@pytest.mark.parametrize("by", ["group", "pair"])
@pytest.mark.parametrize("seed", range(3))
def test_frozen_sets_equal_the_sampled_sets(by, seed):
    config = DEFAULT_CONFIG.model_copy(update={"by": by, "test": 0.2, "validation": 0.2})
    corpus = make_part(make_linked_rows(400, seed))
    sampled = split_pairs(corpus, config)
    frozen_parts = [
        make_part(get_rows(sampled, name, ["source", "target"]), name).assign(is_frozen=True)
        for name in ("validation", "test")
    ]
    frozen = split_pairs(pd.concat([corpus, *frozen_parts]), config)
    appended = make_part(make_linked_rows(400, seed + 100))
    grown = split_pairs(pd.concat([corpus, appended, *frozen_parts]), config)

    for name in ("validation", "test"):
        assert get_rows(sampled, name) == get_rows(frozen, name) == get_rows(grown, name)
    texts = grown[["source", "target"]]
    held_out_texts = texts[grown["is_frozen"]].values.ravel()
    assert not texts[grown["set"] == "train"].isin(held_out_texts).any(axis=None)
    if by == "group":
        assert sampled["set"].eq("train").equals(frozen["set"][:400].eq("train"))


@pytest.mark.slow
def test_freeze_split_preserves_the_split_files(tmp_path, capsys):
    """The corpus is reversed, tagged, escaped, and has a pattern that cannot be stripped twice."""
    table = pd.read_csv(SAMPLE_PATH, sep="\t", nrows=300).set_axis(["en", "fr"], axis=1)
    table = pd.concat([table, table.assign(en="Well, " + table["en"])], ignore_index=True)
    table["style"] = ["plain", "loud", "plain"] * 200
    table["en"] = "##" + table["en"] + " &amp; so on"
    project, corpus_path = tmp_path / "project", tmp_path / "project" / "sample" / "own.csv"
    assignments = [
        "corpus.parts=[{path: own.csv, tag: style}]",
        "corpus.reverse=true",
        "normalise.strip=['^#']",
        "split.test=0.1",
    ]
    create_project(project, "sample", [], [], assignments, None)
    replace_text(project / "params.yaml", "tag: style", "tag: style  # our comment")
    table.to_csv(corpus_path, index=False)
    with pytest.raises(DragomanError, match="dvc repro split"):
        freeze_split(project)
    run_command("dvc", "repro", "split", cwd=project)
    checksums = compute_checksums(project / "data" / "split")
    test_pairs = pd.read_parquet(project / "data/split/test.parquet")
    assert test_pairs["sentence"].duplicated().any() and test_pairs["tag"].nunique() == 2
    commit_all(project)
    params_lines = (project / "params.yaml").read_text(encoding="utf-8").splitlines()

    # These rows would change a sampled test set, and the freeze must ignore them.
    appended = test_pairs.assign(target="Another " + test_pairs["target"])[
        ["target", "source", "tag"]
    ]
    append_text(corpus_path, appended.to_csv(index=False, header=False))
    run_command("dragoman", "freeze-split", cwd=project / "sample")
    params_text = (project / "params.yaml").read_text(encoding="utf-8")
    assert [line for line in params_lines if line not in params_text.splitlines()] == []
    assert "frozen" not in run_command("dvc", "repro", "split", cwd=project)  # no warning
    new_checksums = compute_checksums(project / "data" / "split")
    changed_names = {name for name in checksums if checksums[name] != new_checksums[name]}
    assert changed_names <= {"dropped.csv", "warnings.json"}
    assert read_json(project / "metrics/data.json")["split"]["test"]["sources_in_train"] == 0

    commit_all(project)
    tracked_files = run_command("git", "ls-files", "sample/frozen", cwd=project)
    assert tracked_files == "sample/frozen/.gitignore\n"
    freeze_split(project)
    assert "Nothing to freeze" in capsys.readouterr().out
    assert run_command("git", "status", "--porcelain", cwd=project) == ""
