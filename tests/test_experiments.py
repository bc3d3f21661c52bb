"""Experiments, sweeps and recipes, with the real DVC."""

import json

import pytest
from support import (
    commit_all,
    get_mlflow_runs,
    parse_executed_stages,
    replace_text,
    run_command,
    wait_until,
)

from dragoman.project.create import create_project
from dragoman.project.experiment import compute_experiment_overrides
from dragoman.project.params_file import override_params_text
from dragoman.project.recipes import apply_overrides, load_default_params
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.yaml_files import read_yaml

PROJECT_OVERRIDES = {
    "corpus.parts": [{"path": "own.csv"}],
    "machine.threads": 1,
    "transformer.width": 96,  # as `init` sizes it for a small corpus
    "train.epochs": 50,
}


@pytest.fixture
def sized_project(tmp_path):
    """An untrained project with its own corpus, and a recipe `mine` that names no corpus."""
    assignments = [f"{key}={json.dumps(value)}" for key, value in PROJECT_OVERRIDES.items()]
    create_project(tmp_path, None, [], [], assignments, None)
    (tmp_path / "recipes/mine.yaml").write_text("train:\n  epochs: 7\n")
    return tmp_path


def override_params(project, overrides):
    path = project / "params.yaml"
    path.write_text(override_params_text(path.read_text(encoding="utf-8"), overrides), "utf-8")


def apply_recipe(project, recipe):
    override_params(project, compute_experiment_overrides(project, recipe, []))
    return read_yaml(project / "params.yaml")


def test_recipe_applies_to_package_defaults_and_keeps_machine(sized_project, capsys):
    params = apply_recipe(sized_project, "darija")
    assert params["transformer"]["width"] == load_default_params()["transformer"]["width"]
    assert params["machine"]["threads"] == 1
    assert "not carried over: transformer.width=96" in capsys.readouterr().err


def test_recipe_without_corpus_uses_project_corpus_after_another_recipe(sized_project):
    expected = {"corpus.parts": [{"path": "own.csv"}], "machine.threads": 1, "train.epochs": 7}
    expected = apply_overrides(load_default_params(), expected | {"recipe": "mine"})
    assert apply_recipe(sized_project, "mine") == expected
    assert apply_recipe(sized_project, "sample")["corpus"]["folder"] == "sample"
    assert apply_recipe(sized_project, "mine") == expected


def test_uncommitted_edit_is_kept_or_stops_experiment(sized_project):
    override_params(sized_project, {"train.seed": 9, "machine.threads": 2, "corpus.reverse": True})
    with pytest.raises(DragomanError, match=r"params.yaml: train.seed=9;"):
        compute_experiment_overrides(sized_project, "mine", [])
    for arguments in (["-S", "train.seed=9"], ["--temp"]):
        overrides = compute_experiment_overrides(sized_project, "mine", arguments)
        assert not {"machine.threads", "corpus.reverse"} & overrides.keys()
    commit_all(sized_project)
    assert apply_recipe(sized_project, "mine")["train"]["seed"] == 1


@pytest.mark.slow
def test_recipe_replaces_values_saved_in_previous_experiment(sized_project):
    run_command(
        "dragoman", "experiment", "sample", "check", "-S", "train.seed=5", cwd=sized_project
    )
    assert read_yaml(sized_project / "params.yaml")["train"]["seed"] == 5
    output = run_command("dragoman", "experiment", "mine", "check", cwd=sized_project)
    assert "not carried over: train.seed=5" in output
    params = read_yaml(sized_project / "params.yaml")
    assert (params["train"]["seed"], params["corpus"]["parts"]) == (1, [{"path": "own.csv"}])


@pytest.mark.slow
def test_experiment_retrains_both_models_and_appears_in_diffs(project):
    output = run_command("dvc", "exp", "run", "-n", "short", "-S", "train.epochs=1", cwd=project)
    stages = set(parse_executed_stages(output))
    assert {"train-gru", "train-transformer"} <= stages and not {"split", "bpe"} & stages
    assert "train.epochs" in run_command("dvc", "params", "diff", cwd=project)
    assert "chrf" in run_command("dvc", "metrics", "diff", "--md", cwd=project)
    assert "short" in run_command("dvc", "exp", "show", "--csv", cwd=project)
    plots = json.loads(run_command("dvc", "plots", "diff", "--json", cwd=project))
    assert "validation loss" in plots["data"]
    _, mlflow_runs = get_mlflow_runs(project)
    assert [mlflow_run.data.tags["dvc.experiment"] for mlflow_run in mlflow_runs] == ["short"] * 2

    output = run_command("dragoman", "compare", "HEAD", "short", cwd=project)
    assert all(f"{model}, validation: HEAD is better" in output for model in ("gru", "transformer"))
    assert "No significant" in run_command(
        "dragoman", "compare", "short:gru", "workspace:gru", cwd=project
    )
    assert "missing" in run_command(
        "dragoman", "compare", "HEAD", "missing", cwd=project, succeeds=False
    )


@pytest.mark.slow
@pytest.mark.manual_page
def test_sweep_reads_uncommitted_corpus_edit_and_logs_every_run(project):
    def is_queue_empty():
        status = run_command("dvc", "queue", "status", cwd=project)
        return "Running" not in status and "Queued" not in status

    command = ["dvc", "exp", "run", "-S", "models.gru=false", "-S", "train.epochs=1"]
    replace_text(
        project / "sample" / "en-fr.tsv", "french\n", "french\nSomething new.\tDu nouveau.\n"
    )
    run_command(*command, "--queue", "-S", "split.seed=2,3", cwd=project)
    run_command("dvc", "queue", "start", "-j", "2", cwd=project)
    try:
        run_command(*command, "--temp", "-n", "temporary", "-S", "split.seed=4", cwd=project)
        wait_until(is_queue_empty, 600)
    finally:
        run_command("dvc", "queue", "stop", "--kill", cwd=project)

    client, mlflow_runs = get_mlflow_runs(project)
    assert sorted(entry.data.params["split.seed"] for entry in mlflow_runs) == ["2", "3", "4"]
    for mlflow_run in mlflow_runs:
        assert client.list_artifacts(mlflow_run.info.run_id)
        revision = mlflow_run.data.tags["dvc.experiment"]
        run_command(
            "dvc", "get", ".", "metrics/data.json", "--rev", revision, "-fo", "x.json", cwd=project
        )
        assert json.loads((project / "x.json").read_text())["read"] == 4001
    output = run_command("dragoman", "compare", "HEAD", "temporary", cwd=project, succeeds=False)
    assert "test sets differ" in output
