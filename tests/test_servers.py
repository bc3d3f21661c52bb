"""Integration tests with real S3, MLflow tracking and MLflow model servers on loopback."""

import re
import sys

import pytest
import requests
from support import (
    commit_all,
    compute_artifact_checksums,
    find_free_port,
    find_program,
    get_mlflow_runs,
    kill_tree,
    parse_executed_stages,
    read_until,
    replace_text,
    run_command,
    start_process,
    start_server,
    wait_until,
)

from dragoman import Translator

pytestmark = pytest.mark.slow

LINES = ["I am tired.", "", "We like the dog."]
MODEL_PATH = "data/models/transformer"


def test_dvc_pull_from_s3_restores_models_without_training(project, completed_project, tmp_path):
    (tmp_path / "s3" / "bucket").mkdir(parents=True)
    port, clone = find_free_port(), tmp_path / "clone"
    environment = {
        "AWS_ACCESS_KEY_ID": "team",
        "AWS_SECRET_ACCESS_KEY": "password",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [find_program("rclone"), "serve", "s3", tmp_path / "s3", "--auth-key=team,password"]
    with start_server(*command, f"--addr=127.0.0.1:{port}", port=port) as (url, _):
        run_command(
            "dvc", "remote", "add", "--default", "team", "s3://bucket/dragoman", cwd=project
        )
        run_command("dvc", "remote", "modify", "team", "endpointurl", url, cwd=project)
        commit_all(project)
        run_command("dvc", "push", cwd=project, env=environment)
        run_command("git", "clone", project, clone)
        run_command("dvc", "pull", cwd=clone, env=environment)
    assert compute_artifact_checksums(clone) == compute_artifact_checksums(project)
    assert parse_executed_stages(run_command("dvc", "repro", cwd=clone)) == []
    output = run_command(
        "dragoman", "translate", clone / MODEL_PATH, input="\n".join(LINES), include_stderr=False
    )
    assert output.splitlines() == Translator.load(completed_project / MODEL_PATH).translate(LINES)


def test_tracking_server_outage_does_not_fail_stages(project, tmp_path):
    port = find_free_port()
    server_command = ["mlflow", "server", "--workers=1", "--host=127.0.0.1", f"--port={port}"]
    replace_text(project / "params.yaml", "epochs: 4", "epochs: 30")
    with start_server(*server_command, port=port, cwd=tmp_path) as (url, server):
        environment = {"MLFLOW_TRACKING_URI": url}

        def has_live_metrics():
            _, training_runs = get_mlflow_runs(url, "dragoman-training")
            return any(training_run.data.metrics for training_run in training_runs)

        with start_process("dvc", "repro", "score@gru", cwd=project, env=environment) as training:
            wait_until(has_live_metrics)
            kill_tree(server)
            output = read_until(training)
            assert training.wait() == 0 and "epoch 30" in output, output

    retry_command = re.search("to log these results later: (.*)", output)[1]
    with start_server(*server_command, port=port, cwd=tmp_path):
        run_command(*retry_command.split(), cwd=project, env=environment)
        client, runs = get_mlflow_runs(url)
        assert sorted(logged.data.params["model"] for logged in runs) == ["gru", "transformer"]
        for logged in runs:
            assert logged.info.status == "FINISHED" and logged.data.metrics["train_seconds"] > 0
            artifacts = {file.path for file in client.list_artifacts(logged.info.run_id)}
            assert artifacts == {"curves.png", "histogram.png", "report"}
    assert not (project / "mlflow.db").exists()


def test_logged_model_is_registered_loaded_and_served(project):
    run_command("python", "-m", "stages.score", "transformer", cwd=project)
    _, (logged_run,) = get_mlflow_runs(project)
    translator = Translator.load(project / MODEL_PATH)
    script = f"""
import mlflow
mlflow.register_model("runs:/{logged_run.info.run_id}/model", "en-fr")
print(mlflow.pyfunc.load_model("models:/en-fr/1").predict({LINES}))
"""
    assert str(translator.translate(LINES)) in run_command(
        sys.executable, "-c", script, cwd=project
    )

    port = find_free_port()
    command = f"mlflow models serve -m models:/en-fr/1 --env-manager local -h 127.0.0.1 -p {port}"
    environment = {"MLFLOW_TRACKING_URI": f"sqlite:///{project / 'mlflow.db'}"}
    with start_server(*command.split(), port=port, cwd=project.parent, env=environment) as (url, _):

        def post_request(**params):
            body = {"inputs": LINES, "params": params}
            return requests.post(f"{url}/invocations", json=body, timeout=60)

        assert post_request().json() == {"predictions": translator.translate(LINES)}
        assert post_request(beam=1).json() == {"predictions": translator.translate(LINES, beam=1)}
        response = post_request(tag="formal")
        assert response.status_code == 400 and "unknown tag 'formal'" in response.text
