"""The stage `check`: validate params.yaml, fingerprint the code and prepare `corpus.folder`."""

from pathlib import Path

from dragoman.pipeline.code_record import FINGERPRINTS_DIRECTORY, record_code
from dragoman.pipeline.config import validate_params
from dragoman.pipeline.local_corpus import (
    copy_missing_files,
    ignore_untracked_files,
    is_subdirectory,
)
from dragoman.pipeline.runner import PROJECT_DIRECTORY, load_params, run_stage


def run_check_stage() -> None:
    run_stage(_check_project, [FINGERPRINTS_DIRECTORY])


def _check_project() -> None:
    config = validate_params(load_params())
    corpus_directory = Path(config.corpus.folder)
    if is_subdirectory(corpus_directory, Path.cwd()):
        # The temporary copy of --temp and --queue has only tracked files. DVC hashes this
        # dependency after the command, so dvc.lock describes the corpus that the run used.
        if Path.cwd().resolve().is_relative_to(PROJECT_DIRECTORY / ".dvc"):
            copy_missing_files(PROJECT_DIRECTORY / corpus_directory, corpus_directory)
        ignore_untracked_files(corpus_directory)
    record_code(config.models)
