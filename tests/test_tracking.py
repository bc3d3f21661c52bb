"""The tracking store and its runs, with real MLflow databases and a stored model."""

import getpass
import random
import shutil
import sys
from pathlib import Path

import pytest
from support import REPOSITORY_ROOT, run_command

from dragoman import Translator
from dragoman.runtime.files import compute_checksums, write_json, write_text
from dragoman.tracking.metrics_logger import MlflowLogger
from dragoman.tracking.runs import (
    escape_key,
    log_report,
    log_run,
    redact_params,
    suppress_mlflow_errors,
)
from dragoman.tracking.store import Experiment

STORED_MODEL = REPOSITORY_ROOT / "tests/stored/format-1/transformer"
PRIVATE_TEXT = "Zebediah owes me money."
TAG_SCORES = {"लड़का": 11.0, "लड़की": 22.0}  # the tags differ only in a combining mark


@pytest.fixture(autouse=True)
def unset_tracking_uri(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


def log_scored_model(project, bleu=30.0, curve=({"epoch": 1, "step": 9, "train_loss": 2.5},)):
    """Write the outputs of the score and report stages, with private files, and log them."""
    model, scores, report = (project / "data" / name for name in ("model", "scores", "report"))
    shutil.copytree(STORED_MODEL, model, dirs_exist_ok=True)
    private_paths = [model / "seen.safetensors", model / "tokenizer/notes.txt"]
    private_paths += [scores / "examples.csv", scores / "attention.png", report / "index.html"]
    for path in private_paths:
        write_text(path, PRIVATE_TEXT)
    for path in (scores / "histogram.png", report / "summary.html"):
        write_text(path, "scores only")
    url = "https://user:secret-password@corpus.invalid/a.tsv?token=secret-token"
    parts = [{"path": url}, {"path": [str(REPOSITORY_ROOT / "b.en"), "b.fr"]}]
    by_tag = {tag: {"bleu": score} for tag, score in TAG_SCORES.items()}
    sentence = {"source": PRIVATE_TEXT, "references": [PRIVATE_TEXT], "output": PRIVATE_TEXT}
    result = {
        "model": "toy",
        "params": {"corpus": {"parts": parts}, "normalise": {"lowercase": False}},
        "hashes": {"test": "0" * 64},
        "tokenize": "13a",
        "metrics": {"bleu": bleu, "by_tag": by_tag, "signatures": ["BLEU|tok:13a"]},
        "by_length": {},
        "curve": curve,
        "attention": [],
        "sentences": [sentence | {"tag": "", "score": 1.0}],
    }
    write_json(scores / "results.json", result)
    log_run(project, scores, model, {"train_seconds": 3.0})
    log_report(project, [scores], report)


def get_runs(project, experiment_name="dragoman"):
    experiment = Experiment.open(experiment_name, project)
    return experiment.client, experiment.client.search_runs([experiment.id])


@pytest.fixture(scope="module")
def logged_project(build_cached):
    """A project with one run and one registered model, at a path that is special in URIs."""

    def build(directory):
        import mlflow

        project = directory / "a%20b?c#d é"
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
            log_scored_model(project)
            client, (logged_run,) = get_runs(project)
            monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
            mlflow.register_model(f"runs:/{logged_run.info.run_id}/model", "en-fr")
        return project

    return build_cached("logged_project", build)


@pytest.fixture
def copied_project(logged_project, tmp_path):
    return shutil.copytree(logged_project, tmp_path / "copy")


def test_store_is_inside_project_with_special_characters_in_path(logged_project):
    assert list(logged_project.parent.iterdir()) == [logged_project]
    assert (logged_project / "mlflow.db").is_file()
    assert len(list(logged_project.glob("mlartifacts/dragoman/*/artifacts/histogram.png"))) == 1


def test_store_contains_no_sentences_hashes_or_credentials(logged_project):
    artifact_paths = [path for path in logged_project.glob("mlartifacts/**/*") if path.is_file()]
    for path in [logged_project / "mlflow.db", *artifact_paths]:
        for private in (PRIVATE_TEXT, "secret-password", "secret-token"):
            assert private.encode() not in path.read_bytes(), path
    (model_copy,) = logged_project.glob("mlartifacts/dragoman/models/*/artifacts/artifacts/model")
    assert compute_checksums(model_copy) == compute_checksums(STORED_MODEL)
    client, (logged_run,) = get_runs(logged_project)
    report_files = client.list_artifacts(logged_run.info.run_id, "report")
    assert [file.path for file in report_files] == ["report/summary.html"]


def test_run_and_model_metadata_contain_no_local_paths(logged_project):
    client, (logged_run,) = get_runs(logged_project)
    (model,) = client.search_logged_models([logged_run.info.experiment_id])
    (model_metadata,) = logged_project.glob("mlartifacts/dragoman/models/*/artifacts/MLmodel")
    logged_text = f"{logged_run.data.to_dictionary()}{model.params}{model_metadata.read_text()}"
    assert str(logged_project.parent) not in logged_text and str(REPOSITORY_ROOT) not in logged_text
    assert list(model.tags) == ["mlflow.modelVersions"]
    assert logged_run.data.params["corpus.parts"] == str(
        [{"path": "https://corpus.invalid/a.tsv"}, {"path": [".../b.en", "b.fr"]}]
    )


def test_run_fills_the_columns_of_mlflow(logged_project):
    _, (logged_run,) = get_runs(logged_project)
    assert logged_run.info.end_time - logged_run.info.start_time == 3000
    assert logged_run.info.user_id == getpass.getuser()
    assert logged_run.data.tags["mlflow.source.name"] == logged_project.name
    (dataset_input,) = logged_run.inputs.dataset_inputs
    assert dataset_input.dataset.name == "a.tsv, b.en, b.fr"


def test_same_result_with_other_model_files_is_another_run(copied_project):
    model, scores = copied_project / "data/model", copied_project / "data/scores"
    (model / "inference" / "manifest.json").unlink()
    log_run(copied_project, scores, model, {})
    assert len(get_runs(copied_project)[1]) == 2


@pytest.mark.parametrize(
    ("params", "expected"),
    [
        ({"start_from": "C:\\Users\\Ana\\model"}, {"start_from": ".../model"}),
        ({"made_by": "models/parent"}, {"made_by": "models/parent"}),
        ({"strip": ["/[a-z]+/"]}, {"strip": ["/[a-z]+/"]}),
        ({"path": "HTTP://a:it's@b@host/c#key"}, {"path": "HTTP://host/c"}),
        ({"credit": "see s3://id:key@bucket/a too"}, {"credit": "see s3://bucket/a too"}),
    ],
)
def test_redact_params(params, expected):
    assert redact_params(params) == expected


def test_non_latin_tags_have_separate_metrics(logged_project):
    _, (logged_run,) = get_runs(logged_project)
    assert logged_run.info.status == "FINISHED"
    assert logged_run.data.metrics == {
        "bleu": 30.0,
        "train_seconds": 3.0,
        "train_loss": 2.5,
        "by_tag.लड_u093c_क_u093e_.bleu": 11.0,
        "by_tag.लड_u093c_क_u0940_.bleu": 22.0,
    }


def test_escape_key_is_injective_and_accepted_by_mlflow():
    from mlflow.utils.validation import _validate_metric

    rng = random.Random(0)
    fragments = ["a", "_", "u002b", "_u002b_", "+", "@", "/", "..", "\u093e", "😀", "é" * 120]
    tags = {"".join(rng.choices(fragments, k=rng.randint(1, 5))) for _ in range(3000)}
    keys = {escape_key(f"by_tag.{tag}.bleu") for tag in tags}
    assert len(keys) == len(tags)
    for key in keys:
        assert _validate_metric(key, 1.0, 0, 0) is None


def test_copied_project_logs_each_result_once_to_its_own_store(logged_project, copied_project):
    original_checksums = compute_checksums(logged_project / "mlartifacts")
    log_scored_model(copied_project)
    log_scored_model(copied_project, bleu=31.0, curve=[])
    _, runs = get_runs(copied_project)
    assert sorted(logged_run.data.metrics["bleu"] for logged_run in runs) == [30.0, 31.0]
    assert len(list(copied_project.glob("mlartifacts/dragoman/*/artifacts/report"))) == 2
    assert compute_checksums(logged_project / "mlartifacts") == original_checksums


def test_renamed_project_loads_its_runs_and_registered_models(copied_project, monkeypatch):
    import mlflow

    get_runs(copied_project)
    project = copied_project.rename(copied_project.with_name("renamed"))
    client, (logged_run,) = get_runs(project)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)
    run_uri = f"runs:/{logged_run.info.run_id}"
    assert mlflow.artifacts.load_text(f"{run_uri}/report/summary.html") == "scores only"
    expected = Translator.load(STORED_MODEL).translate(["I am tired."])
    for model_uri in (f"{run_uri}/model", "models:/en-fr/1"):
        assert mlflow.pyfunc.load_model(model_uri).predict(["I am tired."]) == expected
    assert not copied_project.exists()


def test_artifacts_that_were_not_copied_keep_their_location(logged_project, copied_project):
    shutil.rmtree(copied_project / "mlartifacts")
    _, (logged_run,) = get_runs(copied_project)
    assert logged_run.info.artifact_uri.startswith(logged_project.as_uri())


def test_relative_sqlite_uri_is_resolved_in_project(copied_project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    assert len(get_runs(copied_project)[1]) == 1 and not Path("mlflow.db").exists()


def test_resumed_training_appends_to_its_run(copied_project):
    with pytest.raises(MemoryError), MlflowLogger("toy", "abc", copied_project) as logger:
        logger.on_metrics(1, {"loss": 2.0})
        raise MemoryError
    assert get_runs(copied_project, "dragoman-training")[1][0].info.status == "FAILED"
    with MlflowLogger("toy", "abc", copied_project) as logger:
        logger.on_metrics(2, {"loss": 1.0})
    client, (training_run,) = get_runs(copied_project, "dragoman-training")
    history = client.get_metric_history(training_run.info.run_id, "loss")
    assert [(metric.step, metric.value) for metric in history] == [(1, 2.0), (2, 1.0)]
    assert training_run.info.status == "FINISHED"


def test_mlflow_error_is_a_warning_without_credentials(capsys):
    with suppress_mlflow_errors():
        raise OSError("request to https://user:secret@server.invalid/api failed")
    assert "(request to https://server.invalid/api failed)" in capsys.readouterr().err


def test_logging_without_mlflow_prints_one_notice(tmp_path):
    script = """
import pathlib, sys
sys.modules.update(mlflow=None, sqlalchemy=None)
from dragoman.tracking import metrics_logger, runs
project = pathlib.Path()
for model in "ab":
    with metrics_logger.MlflowLogger(model, "abc", project) as logger:
        logger.on_metrics(1, {"loss": 1.0})
    runs.log_run(project, project, project, {})
runs.log_report(project, [project], project)
"""
    output = run_command(sys.executable, "-c", script, cwd=tmp_path)
    assert output == "MLflow is not installed, so no runs were logged\n"
    assert not list(tmp_path.iterdir())
