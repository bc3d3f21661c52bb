"""dvc.yaml and the fingerprints, compared with what the stages used in a traced run."""

import shutil
from pathlib import Path

import pytest
from dvc.repo import Repo
from support import REPOSITORY_ROOT, parse_executed_stages, replace_text, run_command

from dragoman.pipeline.fingerprints import PACKAGE_DIRECTORY, find_stage_files, list_stage_names
from dragoman.runtime.files import read_json
from dragoman.runtime.yaml_files import read_yaml
from dragoman.translation.translator import Translator

MODELS = read_yaml(REPOSITORY_ROOT / "params.yaml")["models"]
STAGE_NAMES = list_stage_names(name for name, is_enabled in MODELS.items() if is_enabled)
STAGE_NAMES.remove("convert")  # disabled too; test_pretrained.py traces it


def is_within(path, directories):
    return any(Path(path).is_relative_to(directory) for directory in directories)


def load_stage_and_trace(project, stage_name):
    with Repo(str(project)) as repo:
        stages = {stage.name.replace("@", "-"): stage for stage in repo.index.stages}
    assert set(stages) == {"check", *list_stage_names(MODELS)}
    stage = stages[stage_name]
    return stage, read_json(project.parent / f"{stage.cmd.removeprefix('python -m ')}.json")


@pytest.mark.parametrize("stage_name", STAGE_NAMES)
def test_stage_declares_exactly_the_params_and_data_that_it_reads(completed_project, stage_name):
    stage, trace = load_stage_and_trace(completed_project, stage_name)
    assert sorted(key for entry in stage.params for key in entry.params) == trace["params"]

    inputs = [entry.fs_path for entry in stage.deps if entry not in stage.params]
    inputs.remove(str(completed_project / "data" / "fingerprints" / stage_name))
    declared_paths = [*inputs, *(output.fs_path for output in stage.outs)]
    data_directories = [completed_project / name for name in ("data", "metrics", "sample")]
    opened_files = [
        path
        for path in trace["opened"]
        if is_within(path, data_directories) and Path(path).is_file()
    ]
    assert [path for path in opened_files if not is_within(path, declared_paths)] == []
    unused_inputs = [
        path for path in inputs if not any(is_within(file, [path]) for file in opened_files)
    ]
    assert unused_inputs == []


@pytest.mark.parametrize("stage_name", STAGE_NAMES)
def test_fingerprint_covers_the_code_that_the_stage_loads(
    completed_project, stage_name, monkeypatch
):
    _, trace = load_stage_and_trace(completed_project, stage_name)
    monkeypatch.chdir(completed_project)
    covered_files = {path.resolve() for path in find_stage_files(stage_name).values()}
    loaded_files = {Path(path).resolve() for path in trace["modules"]}
    if not stage_name.startswith("score"):  # which copies the library into the MLflow model
        loaded_files |= {
            path
            for path in map(Path, trace["opened"])
            if path.is_relative_to(PACKAGE_DIRECTORY) and path.is_file() and path.suffix != ".pyc"
        }
    assert loaded_files - covered_files == set()


@pytest.mark.parametrize("stage_name", ["check", *STAGE_NAMES])
def test_stage_does_not_import_dvc(completed_project, stage_name):
    _, trace = load_stage_and_trace(completed_project, stage_name)
    assert "dragoman" in trace["packages"] and "dvc" not in trace["packages"]


@pytest.mark.parametrize("step", ["fit", "decode", "score"])
def test_disabled_model_writes_declared_outputs_without_slow_imports(tmp_path, step):
    for name in ("params.yaml", "dvc.yaml"):
        shutil.copy(REPOSITORY_ROOT / name, tmp_path)
    shutil.copytree(REPOSITORY_ROOT / "stages", tmp_path / "stages")
    command = ("python", "-X", "importtime", "-m", f"stages.{step}", "smt")
    imported = {
        line.rpartition("|")[2].strip() for line in run_command(*command, cwd=tmp_path).splitlines()
    }
    assert "dragoman" in imported and not {"torch", "pandas", "numpy"} & imported
    with Repo.init(str(tmp_path), no_scm=True) as repo:
        (stage,) = (stage for stage in repo.index.stages if stage.cmd.endswith(f"{step} smt"))
        assert [output.def_path for output in stage.outs if not output.exists] == []


def test_artifact_is_downloaded_by_its_git_tag(project, tmp_path):
    run_command("git", "tag", "--annotate", "--message=First", "gru@v1.0.0", cwd=project)
    with Repo(str(project)) as repo:
        repo.artifacts.download("gru", out=str(tmp_path / "model"))
    assert Translator.load(tmp_path / "model").translate(["I am tired."]) != [""]


def test_invalid_param_fails_before_any_output_is_deleted(project):
    replace_text(project / "params.yaml", "heads: 4", "heads: 5")
    output = run_command("dvc", "repro", cwd=project, succeeds=False)
    assert "error: transformer.heads: " in output
    assert parse_executed_stages(output) == ["check"]
    assert (project / "data/models/transformer/model.safetensors").exists()
