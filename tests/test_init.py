import re
import shutil
from pathlib import Path

import pytest
from support import (
    INPUTS_DIRECTORY,
    REPOSITORY_ROOT,
    SAMPLE_PATH,
    commit_all,
    run_command,
)

from dragoman import __version__
from dragoman.models.model_directory import ModelDirectory
from dragoman.pipeline.fingerprints import compute_package_fingerprint
from dragoman.pipeline.parent_models import find_hashes_file
from dragoman.project.create import create_project
from dragoman.project.requirements import format_pin
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.yaml_files import read_yaml

FAST_ASSIGNMENTS = ["train.batch_size=100", "machine.device=cpu", "machine.threads=1"]


def test_init_with_line_aligned_files_and_no_git_identity(tmp_path):
    rows = [
        line.split("\t") for line in SAMPLE_PATH.read_text(encoding="utf-8").splitlines()[1:200]
    ]
    for index, name in enumerate(["my.en", "my é.fr"]):
        (tmp_path / name).write_text("".join(f"{row[index]}\n" for row in rows), encoding="cp1252")
    env = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": 1}
    options = ["--corpus", "my.en", "my é.fr", "--read=encoding=cp1252", "--set=train.epochs=2"]
    output = run_command("dragoman", "init", "new", *options, cwd=tmp_path, env=env)
    assert re.search(r"transformer.* will take about \d+ min", output)

    project = tmp_path / "new"
    params = read_yaml(project / "params.yaml")
    assert params["corpus"]["parts"] == [{"path": ["my.en", "my é.fr"], "encoding": "cp1252"}]
    assert params["train"]["epochs"] == 2 and params["transformer"]["dropout"] > 0
    assert run_command("git", "status", "--porcelain", cwd=project) == ""
    assert (project / "corpora/my.en").read_bytes() == (tmp_path / "my.en").read_bytes()
    assert run_command("git", "ls-files", "corpora", cwd=project) == "corpora/.gitignore\n"


@pytest.mark.parametrize(
    ("with_code", "code_dependency"), [(False, "requirements.txt"), (True, "dragoman")]
)
def test_project_has_library_copy_only_with_code(tmp_path, with_code, code_dependency):
    create_project(tmp_path, "sample", [], [], [], None, with_code)
    assert (tmp_path / "dragoman").exists() == with_code
    assert read_yaml(tmp_path / "dvc.yaml")["vars"] == [{"code": code_dependency}]
    requirements = (tmp_path / "requirements.txt").read_text()
    assert f"# code fingerprint: {compute_package_fingerprint()}\n" in requirements
    assert re.search(
        rf"^dragoman @ \S+{re.escape(REPOSITORY_ROOT.resolve().as_uri().removeprefix('file://'))}",
        requirements,
        re.M,
    )


@pytest.mark.parametrize(
    ("direct_url", "expected"),
    [
        (
            {
                "url": "https://me:token@git.example/d.git",
                "vcs_info": {"vcs": "git", "commit_id": "ab"},
            },
            "dragoman @ git+https://git.example/d.git@ab",
        ),
        (
            {
                "url": "ssh://git@git.example:22/d",
                "vcs_info": {"vcs": "git", "commit_id": "ab", "requested_revision": "main"},
                "subdirectory": "lib",
            },
            "dragoman @ git+ssh://git@git.example:22/d@ab#subdirectory=lib",
        ),
        (
            {
                "url": "https://token@files.example/d.whl?key=1",
                "archive_info": {"hashes": {"sha256": "cd"}},
            },
            "dragoman @ https://files.example/d.whl#sha256=cd",
        ),
        (
            {"url": "file:///deleted/my%20clone", "dir_info": {}},
            "dragoman @ file:///deleted/my%20clone",
        ),
    ],
)
def test_pin_names_install_source_without_credentials(direct_url, expected):
    assert format_pin(direct_url) == expected


def test_pin_of_directory_names_commit_only_if_it_has_running_code(tmp_path):
    create_project(tmp_path, "sample", [], [], [], None, with_code=True)  # a clone with the code
    direct_url = {"url": tmp_path.as_uri(), "dir_info": {}}
    head = run_command("git", "rev-parse", "HEAD", cwd=tmp_path).strip()
    assert format_pin(direct_url) == f"dragoman @ git+file://localhost{tmp_path}@{head}"
    (tmp_path / "dragoman/__main__.py").write_text("")
    commit_all(tmp_path)
    assert format_pin(direct_url) == f"dragoman @ {tmp_path.as_uri()}"


def test_pin_without_url_disables_package_index():
    option, requirement = format_pin(None).splitlines()
    assert option.split()[0] == "--no-index" and requirement == f"dragoman=={__version__}"


@pytest.mark.parametrize("has_hashes", [True, False])
def test_start_from_copies_parent_hashes_or_warns(tmp_path, capsys, has_hashes):
    stored = REPOSITORY_ROOT / "tests/stored/format-1/transformer"
    parent = ModelDirectory.open(shutil.copytree(stored, tmp_path / "data/models/transformer"))
    filename = f"{parent.weights_checksum}.hashes"
    if has_hashes:
        (tmp_path / "data/hashes/transformer").mkdir(parents=True)
        (tmp_path / "data/hashes/transformer" / filename).write_bytes(b"hashes")
    project, assignments = tmp_path / "new", [*FAST_ASSIGNMENTS, "clean.max_pairs=100"]
    create_project(project, None, [SAMPLE_PATH], [], assignments, parent.path)

    copied_hashes = find_hashes_file(ModelDirectory.open(project / "corpora/transformer"))
    assert copied_hashes == (project / "corpora" / filename if has_hashes else None)
    assert (filename in capsys.readouterr().err) != has_hashes
    params = read_yaml(project / "params.yaml")
    assert not params["models"]["gru"] and params["models"]["transformer"]
    assert (params["start_from"], params["transformer"]["width"]) == ("transformer", 32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"directory": Path()}, "not empty"),
        ({"recipe": "missing"}, "unknown recipe 'missing'"),
        ({"assignments": ["train.epochs=many"]}, "train.epochs"),
        ({"start_from": INPUTS_DIRECTORY}, "--start-from requires --corpus"),
        ({"corpus_files": [SAMPLE_PATH], "start_from": INPUTS_DIRECTORY}, "config.json"),
        ({"corpus_files": [INPUTS_DIRECTORY / "title.csv"]}, "clean.min_pairs"),
    ],
)
def test_invalid_arguments_change_nothing(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text("mine")
    defaults = {"directory": Path("new"), "recipe": None, "start_from": None}
    defaults |= {"corpus_files": [], "read_options": [], "assignments": []}
    with pytest.raises(DragomanError, match=message):
        create_project(**defaults | arguments)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_failed_commit_leaves_no_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_DATE", "not a date")
    with pytest.raises(DragomanError, match="git commit failed"):
        create_project(tmp_path / "new", "sample", [], [], [], None)
    assert list(tmp_path.iterdir()) == []
