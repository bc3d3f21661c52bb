import os
import pickle
import shutil

import pytest
import torch
from filelock import FileLock
from support import (
    NO_TELEMETRY,
    REPOSITORY_ROOT,
    SAMPLE_PATH,
    commit_all,
    create_test_project,
    load_cleaned_pairs,
    load_config,
    run_command,
)

from dragoman.corpus.split import split_pairs
from dragoman.models.model_directory import INFERENCE_DIRECTORY, ModelDirectory
from dragoman.training.distributed import DistributedContext
from dragoman.training.job import TrainingJob
from dragoman.training.prepare_data import prepare_data
from dragoman.translation.export import export_model
from dragoman.translation.manifest import EXPORT_DIRECTORY, save_manifest

os.environ |= NO_TELEMETRY
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def build_cached(tmp_path_factory):
    """Return a function that calls `build(directory)` once for all parallel workers."""
    base_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base_directory = base_directory.parent

    def load_or_build(name, build):
        result_path = base_directory / f"{name}.pickle"
        with FileLock(base_directory / f"{name}.lock"):
            if not result_path.exists():
                shutil.rmtree(base_directory / name, ignore_errors=True)
                result_path.write_bytes(pickle.dumps(build(base_directory / name)))
        return pickle.loads(result_path.read_bytes())

    return load_or_build


@pytest.fixture(scope="session")
def trained_models_directory(build_cached):
    """Both models, trained without DVC. Targets with the tag `loud` end in " !"."""

    def build(directory):
        overrides = {
            "train.epochs": 4,
            "gru.width": 64,
            "machine.threads": 1,
            "machine.device": "cpu",
        }
        config, pairs = load_config("sample", overrides), load_cleaned_pairs(SAMPLE_PATH)
        loud_mask = pairs.index % 3 == 0
        pairs["tag"] = ["loud" if is_loud else "plain" for is_loud in loud_mask]
        pairs.loc[loud_mask, "target"] = pairs.loc[loud_mask, "target"].str.replace(".", " !")
        pairs = split_pairs(pairs, config.split)
        train, validation, test = (
            pairs[pairs["set"] == name] for name in ("train", "validation", "test")
        )
        token_directory = directory / "tokens"
        prepare_data(train, validation, config.bpe, config.normalise, token_directory)
        for name in ("gru", "transformer"):
            params = config.architectures[name].model_dump()
            job = TrainingJob(name, params, config.train, config.optimiser, token_directory)
            context = DistributedContext.initialize(config.machine)
            job.run(context, directory / f"{name}.pt", directory / name, [])
        model = ModelDirectory.open(directory / "transformer")
        export_model(model, model.path / INFERENCE_DIRECTORY / EXPORT_DIRECTORY)
        save_manifest(model, config.decode.search)
        test.to_parquet(directory / "test.parquet")
        return directory

    return build_cached("trained", build)


@pytest.fixture(scope="session")
def completed_project(build_cached):
    """A committed project after `dvc repro`. Its parent directory has a trace of each stage."""

    def build(directory):
        project = create_test_project(directory / "first project é")
        trace_environment = {
            "PYTHONPATH": REPOSITORY_ROOT / "tests" / "trace",
            "TRACE_DIRECTORY": directory,
            "PYTHONHASHSEED": 1,
        }
        run_command("dvc", "repro", cwd=project, env=trace_environment)
        commit_all(project)
        return project

    return build_cached("completed", build)


@pytest.fixture
def project(completed_project, tmp_path):
    """A copy of `completed_project` that a test may modify, with an empty MLflow store."""
    # Another worker may be running DVC in the original and writing its rwlock.
    ignored = shutil.ignore_patterns("mlflow.db*", "mlartifacts", "mlruns", "rwlock*")
    return shutil.copytree(completed_project, tmp_path / "project", ignore=ignored)


@pytest.fixture
def project_with_code(project):
    """`project` with its own copy of the library."""
    run_command("dragoman", "upgrade", "--with-code", cwd=project)
    return project
