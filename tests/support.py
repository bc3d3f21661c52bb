"""Helpers that several test files share: configs, small models, subprocesses and projects."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
import requests
import torch

from dragoman.corpus.config import CorpusFileConfig
from dragoman.corpus.filters import filter_pairs
from dragoman.corpus.reader import read_corpus_file
from dragoman.pipeline.config import validate_params
from dragoman.project.recipes import apply_overrides, load_base_params, load_recipe_overrides
from dragoman.runtime.files import compute_checksums

REPOSITORY_ROOT = Path(__file__).parent.parent
INPUTS_DIRECTORY = REPOSITORY_ROOT / "tests" / "inputs"
SAMPLE_PATH = REPOSITORY_ROOT / "sample" / "en-fr.tsv"
CPU = torch.device("cpu")
NO_TELEMETRY = {"DVC_NO_ANALYTICS": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}

# Overrides of the sample recipe, with which a stage takes little longer than its imports.
TINY_OVERRIDES = {
    "clean.max_pairs": 700,
    "bpe.size": 500,
    "gru.width": 32,
    "gru.dropout": 0.1,
    "transformer.width": 32,
    "transformer.feed_forward": 64,
    "transformer.encoder_layers": 1,
    "transformer.dropout": 0.1,
    "train.epochs": 4,
    "train.batch_size": 300,
    "train.checkpoint_seconds": 0.1,
    "machine.device": "cpu",
    "machine.threads": 1,
}


def load_raw_params(recipe=None, overrides=None):
    recipe_overrides = load_recipe_overrides(recipe, REPOSITORY_ROOT) if recipe else {}
    return apply_overrides(load_base_params(REPOSITORY_ROOT), recipe_overrides | (overrides or {}))


def load_config(recipe=None, overrides=None):
    return validate_params(load_raw_params(recipe, overrides))


def load_cleaned_pairs(paths, overrides=None, **options):
    """Return every pair of a corpus file, with its drop reason."""
    paths, config = paths if isinstance(paths, list) else [paths], load_config(overrides=overrides)
    corpus = read_corpus_file(CorpusFileConfig(path=list(map(str, paths)), **options), paths)
    return filter_pairs([corpus], config.normalise, config.clean)


def load_kept_pairs(paths, overrides=None, **options):
    pairs = load_cleaned_pairs(paths, overrides, **options)
    return pairs.loc[pairs["reason"] == "", ["source", "target"]].values.tolist()


def build_random_model(variant, vocabulary_size=20):
    """Return an untrained model in float64, which allows tight tolerances."""
    torch.manual_seed(0)
    overrides = {"gru.width": 12, "transformer.width": 12, "transformer.decoder_layers": 2}
    recipes = {"reference gru": "tatoeba-gru", "reference transformer": "darija-transformer"}
    config = load_config(recipes.get(variant), overrides)
    return config.architectures[variant.split()[-1]].build([vocabulary_size]).double().eval()


def build_environment(**variables):
    """Return a user's environment: the venv on PATH, no telemetry and no tracking server."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("MLFLOW_", "GITHUB_"))
    }
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    overrides = {name: str(value) for name, value in variables.items()}
    return inherited | NO_TELEMETRY | {"PATH": search_path} | overrides


def run_command(
    *command, cwd=REPOSITORY_ROOT, succeeds=True, env=None, include_stderr=True, **options
):
    """Run a command, assert its exit status and no traceback, and return stdout and stderr."""
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=build_environment(**env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT if include_stderr else subprocess.PIPE,
        encoding="utf-8",
        timeout=900,
        **options,
    )
    output = result.stdout + (result.stderr or "")
    assert (result.returncode == 0) == succeeds, output
    assert "Traceback" not in output, output
    return result.stdout


@contextmanager
def start_process(*command, cwd=REPOSITORY_ROOT, env=None, **options):
    """Yield a process, and kill it and its descendants when the block exits."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
    with subprocess.Popen(
        list(map(str, command)),
        cwd=cwd,
        env=build_environment(**env or {}),
        encoding="utf-8",
        start_new_session=True,
        # A shell's background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **options,
    ) as process:
        try:
            yield process
        finally:
            kill_tree(process)


def kill_tree(process):
    if process.poll() is None:
        root_process = psutil.Process(process.pid)
        for tree_process in [root_process, *root_process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                tree_process.kill()


def list_fork_servers(dvc_pid):
    """Return the running fork servers of a DVC process, without the stages that they forked."""
    processes = [
        process
        for process in psutil.process_iter(["cmdline", "ppid"])
        if (process.info["cmdline"] or [])[2::2] == ["dragoman.pipeline.fork_server", str(dvc_pid)]
    ]
    pids = {process.pid for process in processes}
    return [process for process in processes if process.info["ppid"] not in pids]


def read_until(process, *markers):
    """Return the process's output up to the first line with one of `markers`, or up to EOF."""
    output = ""
    for line in process.stdout:
        output += line
        if any(marker in line for marker in markers):
            break
    return output


def find_program(*names):
    """Return the path of an external program. Without it, skip the test, or fail it in CI."""
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"requires {names[0]}")
    return path


def find_free_port():
    with socket.socket() as server_socket:
        server_socket.bind(("127.0.0.1", 0))
        return server_socket.getsockname()[1]


def wait_until(condition, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.2)


@contextmanager
def start_server(*command, port, cwd=REPOSITORY_ROOT, env=None):
    """Start an HTTP server on loopback, and yield its URL and process once it responds."""
    url = f"http://127.0.0.1:{port}"
    offline = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}

    def is_responding():
        assert server.poll() is None, f"the server exited with status {server.returncode}"
        with suppress(requests.ConnectionError):
            return requests.get(url, timeout=60) is not None

    with start_process(
        *command, cwd=cwd, env=offline | (env or {}), stdout=subprocess.DEVNULL
    ) as server:
        wait_until(is_responding)
        yield url, server


def create_test_project(directory, overrides=None, *arguments, env=None):
    assignments = [
        f"--set={key}={value}" for key, value in (TINY_OVERRIDES | (overrides or {})).items()
    ]
    run_command(
        "dragoman", "init", directory, "--recipe", "sample", *assignments, *arguments, env=env
    )
    return directory


def commit_all(project):
    run_command("git", "add", "--all", cwd=project)
    run_command(
        "git", "commit", "--quiet", "--allow-empty", "--message", "Record a run", cwd=project
    )


def replace_text(path, old, new):
    """Replace the first occurrence of `old` in a file."""
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def append_text(path, text):
    path.write_text(path.read_text(encoding="utf-8") + text, encoding="utf-8")


def truncate_pipeline(project, first_removed_stage):
    """Remove a stage and all later ones from dvc.yaml."""
    text = (project / "dvc.yaml").read_text(encoding="utf-8")
    (project / "dvc.yaml").write_text(text[: text.index(f"\n  {first_removed_stage}:")], "utf-8")


def compute_artifact_checksums(project):
    lock = {"dvc.lock": (project / "dvc.lock").read_text(encoding="utf-8")}
    return compute_checksums(project / "data") | compute_checksums(project / "metrics") | lock


def parse_executed_stages(output):
    return [line.split("'")[1] for line in output.splitlines() if line.startswith("Running stage")]


def get_mlflow_runs(store, experiment="dragoman"):
    """Return a client and the experiment's runs. `store` is a project directory or a URL."""
    from mlflow import MlflowClient

    client = MlflowClient(store if isinstance(store, str) else f"sqlite:///{store / 'mlflow.db'}")
    record = client.get_experiment_by_name(experiment)
    return client, client.search_runs([record.experiment_id]) if record else []
