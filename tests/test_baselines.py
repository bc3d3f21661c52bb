"""`score.baselines` in a real project with given validation and test sets."""

import json
import unicodedata

import pytest
from evaluation_support import corrupt_words, read_columns
from support import commit_all, create_test_project, load_config, parse_executed_stages, run_command

from dragoman.evaluation.baseline_config import BaselineConfig
from dragoman.pipeline.baselines import write_baselines
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import read_json, write_lines


def test_baseline_on_sampled_set_is_rejected():
    baseline = BaselineConfig(name="other", path="output.txt", set="test")
    with pytest.raises(DragomanError, match=r"'other' has set 'test', which is not .*freeze-split"):
        write_baselines([baseline], load_config("sample").corpus)


@pytest.mark.slow
def test_baselines_are_aligned_and_an_edit_reruns_only_the_report(tmp_path):
    uses = {"dev": "validation", "news": "test", "talks": "test"}
    parts = [{"path": "en-fr.tsv"}]
    parts += [{"path": [f"{name}.en", f"{name}.fr"], "use": use} for name, use in uses.items()]
    baselines = [
        {"name": "oracle", "path": "oracle.txt", "set": "validation"},
        {"name": "other", "path": "other.txt", "set": "news"},
    ]
    overrides = {"corpus.parts": json.dumps(parts), "score.baselines": json.dumps(baselines)}
    project = create_test_project(tmp_path / "project", overrides | {"models.transformer": "false"})
    corpus_directory, (sources, targets) = project / "sample", read_columns(row_count=100)
    # The first 5 validation rows are also test rows, so the split drops them.
    for name, rows in (("news", slice(0, 30)), ("dev", slice(25, 70)), ("talks", slice(70, 100))):
        write_lines(corpus_directory / f"{name}.en", sources[rows])
        write_lines(corpus_directory / f"{name}.fr", targets[rows])
    decomposed_targets = [unicodedata.normalize("NFD", text) for text in targets[25:70]]
    write_lines(corpus_directory / "oracle.txt", decomposed_targets)
    write_lines(corpus_directory / "other.txt", corrupt_words(targets[:30], 0.5, seed=0))

    output = run_command("dvc", "repro", cwd=project)
    assert "GRU scores chrF++ " in output and "loses to the word-for-word dictionary" in output
    metrics = read_json(project / "metrics" / "baselines.json")
    assert list(metrics) == ["oracle", "other", "dictionary", "copy"]
    assert metrics["oracle"]["validation"]["chrf_pp"] == 100
    assert metrics["oracle"]["validation"]["sentences"] <= 40
    assert metrics["other"]["test_sets"]["news"]["chrf_pp"] < 70
    assert list(read_json(project / "metrics" / "gru.json")["test_sets"]) == ["news", "talks"]
    commit_all(project)

    write_lines(corpus_directory / "other.txt", targets[:30])
    output = run_command("dvc", "exp", "run", "--temp", "--name", "edited", cwd=project)
    assert parse_executed_stages(output) == ["check", "download", "report"]
    assert "100.0" in next(line for line in output.splitlines() if line.startswith("  other"))

    write_lines(corpus_directory / "other.txt", targets[:29])
    output = run_command("dvc", "repro", cwd=project, succeeds=False)
    assert "error: other.txt has 29 lines but the set 'news' has 30 rows" in output
