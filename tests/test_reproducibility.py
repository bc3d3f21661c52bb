"""Every run gives the same bytes, however it is interrupted."""

import os
import random
import resource
import signal
import time
from contextlib import suppress

import pytest
from support import (
    append_text,
    commit_all,
    compute_artifact_checksums,
    create_test_project,
    get_mlflow_runs,
    read_until,
    replace_text,
    run_command,
    start_process,
)

from dragoman.runtime.files import read_json, write_json

pytestmark = pytest.mark.slow

# For each stage, the maximum delay in seconds between its start and a kill.
MAX_KILL_DELAYS = {
    **{"check": 1.5, "download": 0.3, "normalise": 0.6, "split": 0.6, "bpe": 0.6},
    **{"train-gru": 3, "train-transformer": 3, "decode@gru": 2, "decode@transformer": 2},
    **{"score@gru": 4, "score@transformer": 4, "report": 2},
}
TRAIN_GRU_COMMAND = ("python", "-m", "stages.train", "gru")


def send_random_signal(process, rng):
    """Simulate Ctrl-C, a scheduler's SIGTERM, or `kill -9` of the process group or of DVC alone."""
    with suppress(ProcessLookupError):
        send_signal = rng.choice([os.killpg, os.killpg, os.kill])
        group_signals = [signal.SIGINT] if send_signal is os.killpg else []
        send_signal(process.pid, rng.choice([signal.SIGKILL, signal.SIGTERM, *group_signals]))
        process.communicate(timeout=60)


def list_kill_points():
    """Return (stage, output marker, maximum delay): one for each stage, and more for each model."""
    points = [(name, f"Running stage '{name}'", delay) for name, delay in MAX_KILL_DELAYS.items()]
    for model_name in ("gru", "transformer"):
        points += [(f"train-{model_name}", f"{model_name}: epoch", 0.1)] * 2
        for name in (f"decode@{model_name}", f"score@{model_name}"):
            points.append((name, f"Running stage '{name}'", 3))
    return sorted(points, key=lambda point: list(MAX_KILL_DELAYS).index(point[0]))


def test_run_killed_twenty_times_equals_an_uninterrupted_run(completed_project, tmp_path):
    project = create_test_project(tmp_path / "other")
    rng, stage_names = random.Random(0), list(MAX_KILL_DELAYS)
    output, kill_count = "", 0
    for index, (stage_name, marker, max_delay) in enumerate(list_kill_points()):
        # If the stage finished just before the previous kill, a later stage is killed instead.
        later_names = stage_names[stage_names.index(stage_name) + 1 :]
        later_markers = [f"Running stage '{name}'" for name in later_names]
        environment = {"PYTHONHASHSEED": 2 + index}
        with start_process("dvc", "repro", cwd=project, env=environment) as process:
            output += read_until(process, marker, *later_markers)
            time.sleep(rng.uniform(0, max_delay))
            assert process.poll() in (None, 0), output
            kill_count += process.poll() is None
            send_random_signal(process, rng)
    output += run_command("dvc", "repro", cwd=project)

    assert compute_artifact_checksums(project) == compute_artifact_checksums(completed_project)
    assert kill_count == 20 and output.count("resuming") >= 2
    _, runs = get_mlflow_runs(project)
    assert [mlflow_run.info.status for mlflow_run in runs] == ["FINISHED"] * 2


def test_failed_write_leaves_no_model_or_checkpoint(project):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    output = run_command(
        *TRAIN_GRU_COMMAND, cwd=project, succeeds=False, preexec_fn=limit_file_size
    )
    assert "error: [Errno 27] File too large" in output
    assert not (project / "data/models/gru/config.json").exists()
    assert not list((project / ".dragoman" / "checkpoints").iterdir())


def test_checkpoint_is_resumed_after_a_comment_but_not_after_a_code_edit(project_with_code):
    project = project_with_code
    run_command(*TRAIN_GRU_COMMAND, cwd=project)
    append_text(project / "dragoman/models/gru.py", "# A comment.\n")
    assert "resuming" in run_command(*TRAIN_GRU_COMMAND, cwd=project)
    append_text(project / "dragoman/models/gru.py", "EDITED = True\n")
    assert "resuming" not in run_command(*TRAIN_GRU_COMMAND, cwd=project)


def test_verify_fails_on_a_metric_outside_the_tolerance(project):
    metrics = read_json(project / "metrics" / "gru.json")
    edited_scores = {"bleu": metrics["bleu"] + 1.5, "chrf": metrics["chrf"] + 0.5}
    write_json(project / "metrics" / "gru.json", metrics | edited_scores)
    commit_all(project)
    summary_path = project.parent / "summary.md"
    environment = {"GITHUB_STEP_SUMMARY": summary_path}
    output = run_command("dragoman", "verify", cwd=project, succeeds=False, env=environment)
    assert output.endswith("error: the rerun does not reproduce gru.bleu\n")
    summary = summary_path.read_text()
    assert summary.count("DRIFT") == 1 and "data.read" in summary


@pytest.mark.parametrize(
    ("path", "appended_text", "expected"),
    [
        ("stages/split.py", "EDITED = True\n", "the code of split"),
        ("sample/en-fr.tsv", "A new pair.\tUne nouvelle paire.\n", "data/raw"),
    ],
)
def test_verify_fails_on_edited_inputs(project, path, appended_text, expected):
    append_text(project / path, appended_text)
    commit_all(project)
    output = run_command("dragoman", "verify", cwd=project, succeeds=False)
    assert f"stale against {expected};" in output


def test_verify_fails_on_edited_params(project):
    replace_text(project / "params.yaml", "epochs: 4", "epochs: 5")
    assert "uncommitted" in run_command("dragoman", "verify", cwd=project, succeeds=False)
    commit_all(project)
    assert "stale against params.yaml" in run_command(
        "dragoman", "verify", cwd=project, succeeds=False
    )
