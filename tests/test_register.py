"""`dragoman register`, with a real DVC repository and a real MLflow store."""

import shutil
from contextlib import chdir

import pytest
from support import get_mlflow_runs, replace_text
from toy_project import (
    STORED_MODELS_DIRECTORY,
    build_toy_result,
    commit_all,
    create_toy_project,
    reproduce,
    run_cli,
    run_git,
)

from dragoman import Translator
from dragoman.pipeline.fingerprints import get_stage_fingerprint
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import write_lines, write_text
from dragoman.tracking.runs import log_run
from dragoman.tracking.store import Experiment


@pytest.fixture(scope="module")
def project_template(tmp_path_factory):
    """With seed 1, `beta` is better on validation and `alpha` on test."""
    results = {
        (1, "alpha"): build_toy_result(0.5, test_error_rate=0.1),
        (1, "beta"): build_toy_result(0.2, test_error_rate=0.6, model="beta"),
        (2, "alpha"): build_toy_result(0.1),
    }
    project = create_toy_project(tmp_path_factory.mktemp("register"), results)
    with chdir(project), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
        write_lines(project / "code.txt", [get_stage_fingerprint("decode-alpha")])
        reproduce()
        commit_all("trained")
        Experiment.open("dragoman", project)  # creating a store takes seconds
    return project


@pytest.fixture
def toy_project(project_template, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "")
    monkeypatch.chdir(project := shutil.copytree(project_template, tmp_path / "project"))
    return project


def log_workspace_run(project, model):
    log_run(project, project / "data/scores" / model, project / "data/models" / model, {})


def test_register_logs_the_best_model_once_and_records_its_commit(toy_project):
    import mlflow

    commit = run_git("rev-parse", "HEAD")
    output = run_cli("register", "en-fr", "--alias", "production").stdout
    assert output.startswith(f"beta of commit {commit[:12]} is registered as models:/en-fr/1\n")
    commit_all("later")
    assert f"{commit[:12]} is already" in run_cli("register", "en-fr", "--alias", "stable").stdout

    client, (mlflow_run,) = get_mlflow_runs(toy_project)
    (version,) = client.search_model_versions()
    assert version.run_id == mlflow_run.info.run_id
    assert version.tags["mlflow.source.git.commit"] == commit
    assert set(client.get_registered_model("en-fr").aliases) == {"production", "stable"}
    expected = Translator.load(STORED_MODELS_DIRECTORY / "transformer").translate(["I am tired."])
    assert mlflow.pyfunc.load_model("models:/en-fr@production").predict(["I am tired."]) == expected


def test_register_finds_the_run_of_the_workspace_and_not_the_newest(toy_project):
    write_text(toy_project / "notes.txt", "uncommitted")
    log_workspace_run(toy_project, "alpha")
    client, (expected_run,) = get_mlflow_runs(toy_project)
    assert expected_run.data.tags["mlflow.source.git.dirty"] == "true"
    replace_text(toy_project / "params.yaml", "seed: 1", "seed: 2")
    reproduce()
    log_workspace_run(toy_project, "alpha")
    with pytest.raises(DragomanError, match="last commit does not hold"):
        run_cli("register", "en-fr")
    replace_text(toy_project / "params.yaml", "seed: 2", "seed: 1")
    reproduce()
    commit_all("reverted")

    run_cli("register", "en-fr", "--model", "alpha")
    assert client.get_model_version("en-fr", "1").run_id == expected_run.info.run_id
    tags = client.get_run(expected_run.info.run_id).data.tags
    assert tags["mlflow.source.git.commit"] == run_git("rev-parse", "HEAD")
    assert tags["mlflow.source.git.dirty"] == "false"


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        ("params.yaml", "epochs: 1", "epochs: 2", "stale: .* train.epochs"),
        ("data/models/beta/config.json", "{", "{ ", "stale: .* data/models/beta"),
        ("data/fingerprints/decode-beta", "\n", "0\n", "not the code that scored it"),
    ],
)
def test_register_refuses_a_stale_workspace(toy_project, path, old, new, message):
    replace_text(toy_project / path, old, new)
    with pytest.raises(DragomanError, match=message):
        run_cli("register", "en-fr")
    client, mlflow_runs = get_mlflow_runs(toy_project)
    assert not mlflow_runs and not client.search_registered_models()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a@b"], "invalid model name"),
        ([""], "invalid model name"),
        (["a", "--alias", "Latest"], "invalid alias"),
        (["a", "--alias", "v2"], "invalid alias"),
        (["a", "--alias", "é"], "invalid alias"),
        (["a", "--model", "gamma"], "one of alpha, beta"),
    ],
)
def test_register_rejects_invalid_arguments(project_template, monkeypatch, arguments, message):
    monkeypatch.chdir(project_template)
    with pytest.raises(DragomanError, match=message):
        run_cli("register", *arguments)
