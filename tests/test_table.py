"""`dragoman table`: grouping of seeds, selection of columns, and the output formats."""

import csv
import html
import io
import random
import re
from statistics import fmean, stdev

import pytest
from dvc.repo import Repo
from markdown_it import MarkdownIt
from support import replace_text
from toy_project import build_toy_result, commit_all, create_toy_project, reproduce, run_cli

from dragoman.project.table import Record, build_table
from dragoman.project.table_formats import Score, Table, format_csv, format_latex, format_markdown
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_json, write_text

RESULTS = {(seed, "alpha"): build_toy_result(seed / 10) for seed in (1, 2, 3)}


def read_table(*revisions):
    output = run_cli("table", *revisions, "--format", "csv").stdout
    return list(csv.DictReader(io.StringIO(output)))


def build_record(name, seed, chrf_pp, model="gru", settings=None):
    scores = {"test": {"chrf_pp": 100 - chrf_pp}, "validation": {"chrf_pp": chrf_pp}}
    return Record(name, model, settings or {}, seed, f"weights {chrf_pp}", scores)


def test_experiments_with_three_seeds_become_one_row_above_the_baseline(tmp_path, monkeypatch):
    monkeypatch.chdir(project := create_toy_project(tmp_path, RESULTS))
    replace_text(project / "params.yaml", "[]", "[{name: organizers, set: validation}]")
    baselines = {"organizers": {"validation": {"chrf_pp": 28.0}}, "copy": {"bleu": 1.0}}
    write_json(project / "corpora/baselines.json", baselines)
    commit_all("baseline")
    for seed in (1, 2, 3):
        with Repo() as repo:
            repo.experiments.run(params=[f"train.seed={seed}"], name=f"seed-{seed}")

    row, baseline_row = read_table()
    assert list(row)[:4] == ["run", "model", "train.seed", "validation chrF++"]
    assert (row["run"], row["train.seed"]) == ("seed-1, seed-2, seed-3", "1, 2, 3")
    scores = [result.metrics["validation"]["chrf_pp"] for result in RESULTS.values()]
    actual = [float(row["validation chrF++"]), float(row["validation chrF++ sd"])]
    assert actual == pytest.approx([fmean(scores), stdev(scores)], abs=1e-4)
    filled_cells = [value for value in baseline_row.values() if value]
    assert filled_cells == ["baseline", "organizers", "28.0"]

    replace_text(project / "params.yaml", "epochs: 1", "epochs: 2")
    assert "workspace is omitted" in run_cli("table").stderr
    with pytest.raises(DragomanError, match="stale"):
        read_table("workspace")


def test_seeds_are_not_averaged_across_code_or_test_sets(tmp_path, monkeypatch):
    other_set = RESULTS[3, "alpha"].model_copy(
        update={"sentences": RESULTS[3, "alpha"].sentences[1:]}
    )
    monkeypatch.chdir(project := create_toy_project(tmp_path, RESULTS | {(3, "alpha"): other_set}))
    for seed, code in ((1, "old"), (2, "new"), (3, "new")):
        replace_text(project / "params.yaml", f"seed: {max(1, seed - 1)}", f"seed: {seed}")
        write_text(project / "code.txt", code)
        reproduce()
        commit_all(f"seed-{seed}")
    for revisions, column in (("seed-1 seed-2", "alpha code"), ("seed-2 seed-3", "test sentences")):
        rows = read_table(*revisions.split())
        assert len(rows) == 2 and list(rows[0])[:4] == ["run", "model", column, "train.seed"]


def test_rows_are_sorted_by_validation_and_have_only_the_params_that_differ():
    settings = {"train.epochs": "4", "gru.width": "8", "gru.tied": "true"}
    records = [
        build_record("a", 1, 10, settings=settings),
        build_record("b", 1, 30, settings=settings | {"gru.width": "16"}),
        build_record("c", 1, 20, "transformer", {"train.epochs": "4", "transformer.heads": "2"}),
    ]
    table = build_table(records)
    assert table.text_columns == ["run", "model", "gru.width"]
    assert [row["run"] for row in table.rows] == ["b", "c", "a"]
    assert table.score_columns[0] == "validation chrF++"


def test_no_weights_or_seed_count_twice_in_a_row():
    records = [build_record("a", 1, 10), build_record("b", 2, 20), build_record("same", 2, 20)]
    records += [build_record("other hardware", 1, 11), build_record("ignores its seed", 3, 10)]
    cells = [(row["run"], str(row["validation chrF++"])) for row in build_table(records).rows]
    assert cells == [("a, b", "15.0 ± 7.1"), ("other hardware", "11.0")]


def test_markdown_cells_render_as_their_text():
    rng = random.Random(0)
    fragments = [*"\\`*_[]()<>|~&$!#aé1", "<b>", "&amp;"]
    texts = ["".join(rng.choices(fragments, k=rng.randint(1, 8))) for _ in range(500)]
    markdown = format_markdown(Table(["run"], [], [{"run": text} for text in texts]))
    cells = re.findall("<td>(.*)</td>", MarkdownIt("js-default", {"html": True}).render(markdown))
    assert cells == [html.escape(text, quote=False) for text in texts]


def test_latex_and_csv_escape_text():
    table = Table(["a_b"], ["BLEU"], [{"a_b": r"=\input{x} 5% & [1]", "BLEU": Score(1.25, 0.5, 2)}])
    lines = format_latex(table).splitlines()
    assert (lines[0], lines[-1]) == (r"\begin{tabular}{lr}", r"\end{tabular}")
    assert lines[4] == r"=\textbackslash{}input\{x\} 5\% \& {[}1] & 1.25 $\pm$ 0.50 \\"
    assert format_csv(table) == "a_b,BLEU,BLEU sd\n'=\\input{x} 5% & [1],1.25,0.5\n"
