"""`dragoman upgrade`, on projects that release 0.1.0 creates from this repository's history."""

import json
import shutil
import sys

import pytest
from support import (
    REPOSITORY_ROOT,
    SAMPLE_PATH,
    TINY_OVERRIDES,
    commit_all,
    get_mlflow_runs,
    parse_executed_stages,
    replace_text,
    run_command,
)

from dragoman.project.create import create_project
from dragoman.project.dvc_file import compute_dvc_checksums, merge_dvc_file
from dragoman.project.upgrade import upgrade_project
from dragoman.runtime.errors import DragomanError
from dragoman.runtime.files import compute_checksums, compute_sha256, read_json
from dragoman.runtime.yaml_files import parse_yaml, read_yaml

FORMAT_1_COMMIT = "8cad726"
GENERATED_PREFIXES = (".dragoman/", ".git/", ".dvc/", "data/fingerprints/", "stages/.unpinned")
USER_STAGE = """\
  # Counts the pairs.
  count:
    cmd: wc -l corpora/en-fr.tsv > count.txt  # with the header
    deps: [data/raw]
    outs: [count.txt]
"""
LOAD_MODEL_SCRIPT = """
import json, sys, mlflow
mlflow.set_tracking_uri("sqlite:///mlflow.db")
print(json.dumps(list(mlflow.pyfunc.load_model(sys.argv[1]).predict(["I am tired."]))))
"""


@pytest.fixture(scope="session")
def untrained_format_1_project(build_cached):
    """With a stage, a parameter, a comment and an ignore rule of the user's."""

    def build(directory):
        directory.mkdir()
        run_command("git", "archive", "--output", directory / "release.tar", FORMAT_1_COMMIT)
        shutil.unpack_archive(directory / "release.tar", directory / "release")
        project, options = (
            directory / "project",
            [f"-S{key}={TINY_OVERRIDES[key]}" for key in TINY_OVERRIDES],
        )
        command = [sys.executable, "-m", "dragoman", "init", project, "--corpus", SAMPLE_PATH]
        run_command(*command, *options, cwd=directory / "release")
        replace_text(project / "params.yaml", "  seed: 1\n  by:", "  seed: 3  # my seed\n  by:")
        replace_text(project / "dvc.yaml", "  download:\n", f"{USER_STAGE}\n  download:\n")
        replace_text(project / ".gitignore", "/build/\n", "/build/\n/count.txt\n")
        commit_all(project)
        return project

    return build_cached("format-1", build)


@pytest.fixture
def old_project(untrained_format_1_project, tmp_path, monkeypatch):
    project = shutil.copytree(untrained_format_1_project, tmp_path / "project")
    monkeypatch.chdir(project)
    return project


def read_state(project):
    checksums = compute_checksums(project)
    files = {name: checksums[name] for name in checksums if not name.startswith(GENERATED_PREFIXES)}
    return (
        files,
        run_command("git", "log", cwd=project),
        run_command("git", "status", "--short", cwd=project),
    )


def test_upgrade_keeps_user_content_in_one_commit_and_is_idempotent(old_project, capsys):
    (old_project / "dragoman/__pycache__").mkdir()
    (old_project / "dragoman/__pycache__/cli.cpython-311.pyc").write_bytes(b"")
    (old_project / "requirements.txt").write_text("dragoman-plugin==1.0\n")
    replace_text(old_project / "README.md", "A Dragoman project", "My project")
    commit_all(old_project)
    (old_project / "notes.txt").write_text("staged")
    run_command("git", "add", "notes.txt", cwd=old_project)
    (old_project / "corpora/private.csv").write_text("untracked")
    old_params = (old_project / "params.yaml").read_text().splitlines()
    old_head = run_command("git", "rev-parse", "HEAD", cwd=old_project)

    upgrade_project(with_code=False)
    assert "will retrain: gru, transformer." in capsys.readouterr().out
    assert run_command("git", "rev-parse", "HEAD~", cwd=old_project) == old_head
    assert run_command("git", "status", "--short", cwd=old_project) == "A  notes.txt\n"
    assert not (old_project / "dragoman").exists()
    new_params = (old_project / "params.yaml").read_text().splitlines()
    # New keys are inserted: the old lines, with their comments, remain a subsequence.
    remaining_lines = iter(new_params)
    assert [line for line in old_params if line not in remaining_lines] == []
    assert any(line.startswith("format_version: 2") for line in new_params)
    assert USER_STAGE in (old_project / "dvc.yaml").read_text()
    assert {"/count.txt", "/stages/.unpinned"} < set(
        (old_project / ".gitignore").read_text().split()
    )
    assert (old_project / "requirements.txt").read_text().endswith("\ndragoman-plugin==1.0\n")
    assert "My project" in (old_project / "README.md").read_text()
    assert (old_project / "corpora/en-fr.tsv").read_bytes() == SAMPLE_PATH.read_bytes()
    assert "private" not in run_command("git", "ls-files", cwd=old_project)

    state = read_state(old_project)
    upgrade_project(with_code=False)
    assert read_state(old_project) == state


@pytest.mark.parametrize("with_code", [False, True])
def test_edited_files_are_named_and_nothing_changes(old_project, with_code):
    replace_text(old_project / "dragoman/models/gru.py", "torch.tanh", "torch.relu")
    replace_text(old_project / "stages/train.py", "import", "# My comment.\nimport")
    replace_text(old_project / "dvc.yaml", "stages.bpe", "stages.bpe && echo done")
    commit_all(old_project)
    state = read_state(old_project)
    expected = r"edits of dragoman/models/gru.py, dvc.yaml \(stages.bpe\), stages/train.py\."
    with pytest.raises(DragomanError, match=expected):
        upgrade_project(with_code)
    assert read_state(old_project) == state


@pytest.mark.parametrize("name", ["params.yaml", "dvc.lock", "dragoman/models/mine.py"])
def test_uncommitted_work_is_named_and_nothing_changes(old_project, name):
    with (old_project / name).open("a") as file:
        file.write("# uncommitted\n")
    state = read_state(old_project)
    with pytest.raises(DragomanError, match=name):
        upgrade_project(with_code=False)
    assert read_state(old_project) == state


def test_failed_commit_restores_project(old_project, monkeypatch):
    state = read_state(old_project)
    monkeypatch.setenv("GIT_AUTHOR_DATE", "not a date")
    with pytest.raises(DragomanError, match="git commit failed"):
        upgrade_project(with_code=False)
    assert read_state(old_project) == state


def test_library_copy_is_added_kept_with_edits_and_removed(tmp_path, monkeypatch):
    create_project(tmp_path, "sample", [], [], [], None)
    monkeypatch.chdir(tmp_path)
    upgrade_project(with_code=True)
    assert read_yaml(tmp_path / "dvc.yaml")["vars"] == [{"code": "dragoman"}]
    replace_text(tmp_path / "dragoman/models/gru.py", "import", "# My comment.\nimport")
    state = read_state(tmp_path)
    upgrade_project(with_code=False)
    assert read_state(tmp_path) == state

    shutil.rmtree(tmp_path / "dragoman")
    commit_all(tmp_path)
    upgrade_project(with_code=False)
    assert read_yaml(tmp_path / "dvc.yaml")["vars"] == [{"code": "requirements.txt"}]


def test_merge_dvc_file_keeps_user_blocks_list_items_and_comments():
    base = "stages:\n  a: {cmd: a}\n  b: {cmd: b}\n  gone: {cmd: g}\nplots: [old]\n"
    new = "vars: [v]\nstages:\n  a: {cmd: a2}\n  b: {cmd: b}\nplots: [new]\n"
    current = (
        "vars:\n- mine\nstages:\n    a: {cmd: a}  # first\n    b: {cmd: edited}\n"
        "    gone: {cmd: g}\n# second\n    own:\n        cmd: |\n            x\n\n            y\n"
        "plots: [old, own]\n"
    )
    text, conflicts = merge_dvc_file(current, new, compute_dvc_checksums(base))
    assert conflicts == [] and "# first" in text and "  # second\n  own:" in text
    assert parse_yaml(text, "merged") == {
        "vars": ["v", "mine"],
        "stages": {"a": {"cmd": "a2"}, "b": {"cmd": "edited"}, "own": {"cmd": "x\n\ny\n"}},
        "plots": ["new", "own"],
    }


def test_merge_dvc_file_keeps_user_artifacts():
    base = "stages:\n  a: {cmd: a}\nartifacts:\n  gru: {path: old}\n  gone: {path: gone}\n"
    new = "stages:\n  a: {cmd: a}\nartifacts:\n  gru: {path: new}\n"
    current = f"{base}  own: {{path: own}}\n"
    text, conflicts = merge_dvc_file(current, new, compute_dvc_checksums(base))
    assert not conflicts
    assert parse_yaml(text, "merged")["artifacts"] == {
        "gru": {"path": "new"},
        "own": {"path": "own"},
    }


def translate_with_mlflow_models(project, run_ids):
    commands = [
        [sys.executable, "-c", LOAD_MODEL_SCRIPT, f"runs:/{name}/model"] for name in run_ids
    ]
    return [json.loads(run_command(*command, cwd=project).splitlines()[-1]) for command in commands]


@pytest.mark.slow
def test_trained_format_1_project_upgrades_and_keeps_its_results(old_project):
    project, model = old_project, old_project / "data/models/transformer"
    run_command("dvc", "repro", cwd=project)
    commit_all(project)
    run_command("git", "tag", "old", cwd=project)
    experiment = ["-n", "greedy", "-S", "decode.beam=1", "decode@gru"]
    run_command("dvc", "exp", "run", "--temp", *experiment, cwd=project)
    run_ids = [mlflow_run.info.run_id for mlflow_run in get_mlflow_runs(project)[1]]
    expected_translations = translate_with_mlflow_models(project, run_ids)
    hashes, weights = (model / "seen.safetensors").read_bytes(), model / "model.safetensors"
    weights_checksum = compute_sha256(weights)

    assert "will retrain: gru, transformer." in run_command("dragoman", "upgrade", cwd=project)
    assert not (project / "dragoman").exists() and not (model / "seen.safetensors").exists()
    assert (project / f"data/hashes/transformer/{weights_checksum}.hashes").read_bytes() == hashes
    output = run_command(
        "dragoman", "translate", model, input="I am tired.\n", cwd=project, include_stderr=False
    )
    assert [output.strip()] in expected_translations

    stages = parse_executed_stages(run_command("dvc", "repro", cwd=project))
    assert {"train-gru", "train-transformer", "report"} <= set(stages)
    assert "up to date" in run_command("dvc", "status", cwd=project)
    assert (project / "count.txt").read_text().startswith("4001")
    assert read_json(project / "metrics/transformer.json")["chrf"] > 0
    assert len(get_mlflow_runs(project)[1]) == 4
    assert translate_with_mlflow_models(project, run_ids) == expected_translations
    assert "greedy" in run_command("dvc", "exp", "list", "--all-commits", cwd=project)
    run_command(
        "dvc", "get", ".", "data/models/transformer", "--rev", "old", "-o", "old", cwd=project
    )
    assert compute_sha256(project / "old/model.safetensors") == weights_checksum
    assert "transformer, test" in run_command(
        "dragoman", "compare", "old", "workspace", cwd=project
    )


@pytest.mark.slow
def test_later_version_retrains_only_models_whose_code_changed(completed_project, tmp_path):
    project, release = tmp_path / "project", tmp_path / "release"
    shutil.copytree(completed_project, project, ignore=shutil.ignore_patterns("rwlock*"))
    for name in run_command("git", "ls-files", ":!tests", ":!docs").splitlines():
        (release / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(REPOSITORY_ROOT / name, release / name)
    replace_text(release / "stages/train.py", '"""', '"""Reworded. ')
    with (release / "dragoman/models/gru.py").open("a") as file:
        file.write("NEW_CONSTANT = 1\n")

    env = {"PYTHONPATH": release}
    assert "will retrain: gru.\n" in run_command("dragoman", "upgrade", cwd=project, env=env)
    assert "Reworded" in (project / "stages/train.py").read_text()
    output = run_command("dvc", "repro", "train-gru", "train-transformer", cwd=project, env=env)
    assert parse_executed_stages(output) == ["check", "train-gru"] and "pins" not in output
