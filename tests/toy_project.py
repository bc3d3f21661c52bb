"""A real DVC repository whose stages copy stored models and results, and so take no time."""

import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

from dvc.repo import Repo
from evaluation_support import build_result, corrupt_words, read_columns
from typer.testing import CliRunner

from dragoman.cli.commands import app
from dragoman.runtime.files import write_json, write_text

STORED_MODELS_DIRECTORY = Path(__file__).parent / "stored" / "format-1"
STORED_MODEL_NAMES = {"alpha": "gru", "beta": "transformer"}
# corpora/SEED/MODEL/ is what the score stage of that model writes with that seed.
DVC_YAML = """\
stages:
  check:
    cmd: mkdir -p data/fingerprints && cp code.txt data/fingerprints/decode-alpha
      && cp code.txt data/fingerprints/decode-beta
    params: [params.yaml: ]
    deps: [code.txt]
    outs: [data/fingerprints]
  train:
    foreach: [alpha, beta]
    do:
      cmd: mkdir -p data/models && cp -r stored/${item} data/models
      params: [train, "${item}", score.baselines]
      deps: ["data/fingerprints/decode-${item}", "stored/${item}"]
      outs: ["data/models/${item}"]
  score:
    foreach: [alpha, beta]
    do:
      cmd: mkdir -p data/scores && cp -r corpora/${train.seed}/${item} data/scores
      deps: [corpora, "data/models/${item}"]
      outs: ["data/scores/${item}"]
  report:
    cmd: mkdir -p metrics && cp corpora/baselines.json metrics
    deps: [corpora, data/scores]
    metrics: [metrics/baselines.json: {cache: false}]
"""
PARAMS_YAML = """\
train: {seed: 1, epochs: 1}
alpha: {width: 8}
beta: {width: 8}
score: {baselines: []}
"""
SET_SIZE = 40


def run_git(*arguments):
    command = ["git", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def initialize_repository():
    run_git("init")
    run_git("config", "user.name", "Test")
    run_git("config", "user.email", "test@localhost")
    Repo.init().close()


def commit_all(tag):
    run_git("add", "--all")
    run_git("commit", "--allow-empty", "--message", tag)
    run_git("tag", tag)


def reproduce(*targets):
    with Repo() as repo:
        repo.reproduce(list(targets) or None, single_item=bool(targets))


def run_cli(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def build_toy_result(error_rate, test_error_rate=None, model="alpha"):
    """Return a result with a validation set and a test set. Its weights depend on `error_rate`."""
    sources, targets = read_columns(row_count=2 * SET_SIZE)
    hypotheses = corrupt_words(targets[SET_SIZE:], error_rate, seed=0)
    validation_sentences = [
        {"source": source, "tag": "", "references": [target], "output": hypothesis}
        for source, target, hypothesis in zip(
            sources[SET_SIZE:], targets[SET_SIZE:], hypotheses, strict=True
        )
    ]
    sources, targets = sources[:SET_SIZE], targets[:SET_SIZE]
    hypotheses = corrupt_words(targets, test_error_rate or error_rate, seed=0)
    result = build_result(
        sources, targets, hypotheses, model, validation_sentences=validation_sentences
    )
    return result.model_copy(update={"hashes": {"weights": f"{model} {error_rate}"}})


def create_toy_project(directory, results=None):
    """Create a project. `results` maps (seed, model) to a result; other models are disabled."""
    project = directory / "project"
    ignored = "/data\n/mlflow.db*\n/mlartifacts\n/.dragoman\n"
    files = {"dvc.yaml": DVC_YAML, "params.yaml": PARAMS_YAML, ".gitignore": ignored}
    for name, text in (files | {"code.txt": "1\n", "corpora/baselines.json": "{}"}).items():
        write_text(project / name, text)
    for model, stored_name in STORED_MODEL_NAMES.items():
        shutil.copytree(STORED_MODELS_DIRECTORY / stored_name, project / "stored" / model)
        for seed in (1, 2, 3):
            write_text(project / "corpora" / str(seed) / model / ".empty", "disabled")
    for (seed, model), result in (results or {}).items():
        write_json(project / "corpora" / str(seed) / model / "results.json", result.model_dump())
    with chdir(project):
        initialize_repository()
        commit_all("initial")
    return project
