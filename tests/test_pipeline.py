"""The outputs of a real `dvc repro`."""

import json

import pytest
from support import get_mlflow_runs, parse_executed_stages, replace_text, run_command

from dragoman.runtime.files import read_json, read_lines

MODEL_NAMES = ["gru", "transformer"]


def test_dvc_and_git_status_are_clean_after_a_run(completed_project):
    assert "up to date" in run_command("dvc", "status", cwd=completed_project)
    assert run_command("git", "status", "--porcelain", cwd=completed_project) == ""
    assert not list((completed_project / ".dragoman" / "checkpoints").iterdir())


def test_pair_counts_add_up(completed_project):
    counts = read_json(completed_project / "metrics" / "data.json")
    assert counts["read"] - sum(counts["dropped"].values()) == counts["kept"] == 700
    assert sum(split["pairs"] for split in counts["split"].values()) == 700


@pytest.mark.parametrize("model_name", MODEL_NAMES)
def test_scores_equal_those_of_the_sacrebleu_command(completed_project, model_name):
    directory = completed_project / "data" / "translations" / model_name
    reference_count = read_lines(directory / "references.txt")[0].count("\t") + 1
    arguments = f"references.txt --num-refs {reference_count} -i output.txt -m bleu chrf -b -w 2"
    expected = json.loads(run_command("sacrebleu", *arguments.split(), cwd=directory))
    arguments += " --chrf-word-order 2"
    expected.append(json.loads(run_command("sacrebleu", *arguments.split(), cwd=directory))[1])
    metrics = read_json(completed_project / "metrics" / f"{model_name}.json")
    assert [metrics["bleu"], metrics["chrf"], metrics["chrf_pp"]] == expected
    assert metrics["chrf"] > 10 and "|tok:13a|" in metrics["signatures"][0]
    card = (completed_project / "data/models" / model_name / "README.md").read_text("utf-8")
    assert str(metrics["bleu"]) in card and "model-written" in card
    scores = read_json(completed_project / "data/models" / model_name / "scores.json")
    assert scores.items() >= metrics.items() and scores["languages"] == ["en", "fr"]
    assert metrics["validation"]["sentences"] > 0 and "test_sets" not in metrics


def test_mlflow_has_a_run_and_curves_for_each_model(completed_project):
    client, runs = get_mlflow_runs(completed_project)
    source_commit = run_command("git", "rev-parse", "HEAD~", cwd=completed_project).strip()
    assert sorted(mlflow_run.data.params["model"] for mlflow_run in runs) == MODEL_NAMES
    for mlflow_run in runs:
        data, run_id = mlflow_run.data, mlflow_run.info.run_id
        metrics = read_json(completed_project / "metrics" / f"{data.params['model']}.json")
        assert data.metrics["bleu"] == metrics["bleu"] and data.metrics["train_seconds"] > 0
        assert data.params["train.epochs"] == "4"
        assert data.tags["mlflow.source.git.commit"] == source_commit
        assert len(data.tags["sha256.test"]) == 64
        assert len(client.get_metric_history(run_id, "validation_loss")) == 4
        artifact_paths = {artifact.path for artifact in client.list_artifacts(run_id)}
        assert artifact_paths == {"curves.png", "histogram.png", "report"}
    _, training_runs = get_mlflow_runs(completed_project, "dragoman-training")
    states = [(entry.info.status, entry.data.metrics["epoch"]) for entry in training_runs]
    assert states == [("FINISHED", 4)] * 2


def test_changing_beam_size_adds_an_mlflow_run_without_retraining(project):
    run_command("python", "-m", "stages.score", "gru", cwd=project)
    replace_text(project / "params.yaml", "beam: 4", "beam: 1")
    output = run_command("dvc", "repro", "score@gru", cwd=project)
    assert parse_executed_stages(output) == ["check", "decode@gru", "score@gru"]
    run_command("python", "-m", "stages.score", "gru", cwd=project)
    _, runs = get_mlflow_runs(project)
    assert sorted(mlflow_run.data.params["decode.beam"] for mlflow_run in runs) == ["1", "4"]


@pytest.mark.slow
def test_disabled_model_causes_no_warning(project):
    output = run_command("dvc", "exp", "run", "--set-param=models.gru=false", cwd=project)
    assert parse_executed_stages(output) == [
        *("check", "train-gru", "decode@gru", "score@gru", "report")
    ]
    for command in ("status", "metrics show", "metrics diff", "plots show", "plots diff"):
        output += run_command("dvc", *command.split(), cwd=project)
    assert "WARNING" not in output and "failed" not in output
    assert read_json(project / "metrics" / "gru.json") == {}
