"""Which edits change which fingerprints, and runs with other code than the project pins."""

import ast
import hashlib
import shutil

import pytest
from support import (
    REPOSITORY_ROOT,
    append_text,
    commit_all,
    create_test_project,
    parse_executed_stages,
    replace_text,
    run_command,
    truncate_pipeline,
)

from dragoman.pipeline import fingerprints
from dragoman.pipeline.fingerprints import (
    compute_package_fingerprint,
    get_stage_fingerprint,
    list_stage_names,
    serialize_syntax_tree,
)

STAGE_NAMES = list_stage_names(["gru", "transformer"])
STATEMENT = "\nEDITED = True\n"
# Syntax whose tree or `ast.dump` differs between Python versions.
VERSION_SENSITIVE_SOURCE = """
class Model(Base, flag=None):
    async def encode(self, x, /, *, size: int = 1, mask, **options) -> None:
        return f"{x!r:>{size}}" "é\\U0001fae8" f"{x=}{size:{x}}", u"text", {**options, None: ...}
match x:
    case None | [1, *_]:
        print(lambda: x[1:], f"")
"""


def serialize_source(source):
    return serialize_syntax_tree(ast.parse(source))


def copy_library(destination):
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(REPOSITORY_ROOT / "dragoman", destination / "dragoman", ignore=ignored)


@pytest.fixture
def library(tmp_path, monkeypatch):
    """An editable copy of the library and of `stages/`, which the fingerprint functions read."""
    shutil.copytree(REPOSITORY_ROOT / "stages", tmp_path / "stages")
    monkeypatch.setattr(fingerprints, "PACKAGE_DIRECTORY", copy_library(tmp_path))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "dragoman"


def list_changed_stages(modify_code):
    before = {name: get_stage_fingerprint(name) for name in STAGE_NAMES}
    modify_code()
    return [name for name in STAGE_NAMES if get_stage_fingerprint(name) != before[name]]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("models/gru.py", ["train-gru", "decode-gru", "score-gru"]),
        ("training/loop.py", ["train-gru", "train-transformer"]),
        ("translation/search.py", ["convert", "decode-gru", "decode-transformer"]),
        ("evaluation/report.html", ["report"]),
        ("project/create.py", []),
        ("../stages/split.py", ["split"]),
        ("runtime/errors.py", STAGE_NAMES),
    ],
)
def test_edit_changes_the_fingerprints_of_the_importing_stages(library, path, expected):
    assert list_changed_stages(lambda: append_text(library / path, STATEMENT)) == expected


def test_mlflow_model_script_is_part_of_the_score_fingerprint(library):
    changed = list_changed_stages(lambda: append_text(library / "tracking/pyfunc.py", STATEMENT))
    assert "score-gru" in changed and "train-gru" not in changed


def test_comments_docstrings_line_endings_and_version_change_no_fingerprint(library):
    def reformat_all_modules():
        for path in library.parent.rglob("*.py"):
            source = path.read_text(encoding="utf-8").replace('"""', '"""Edited. ', 1)
            path.write_text(f"# A comment.\n{source}\n\n", encoding="utf-8", newline="\r\n")
        replace_text(library / "__init__.py", '__version__ = "', '__version__ = "9')

    package_fingerprint = compute_package_fingerprint()
    assert list_changed_stages(reformat_all_modules) == []
    assert compute_package_fingerprint() == package_fingerprint


def test_relative_import_in_a_function_is_followed(library):
    (library / "models" / "layers.py").write_text("")
    append_text(library / "models/gru.py", "\ndef load():\n    from . import layers\n")
    assert "train-gru" in list_changed_stages(
        lambda: append_text(library / "models/layers.py", STATEMENT)
    )


def test_different_programs_have_different_serializations():
    sources = [
        *("x = 0", "x = 0.0", "x = False", "x = None", "x = ''", "x = b''", "x = []", "x = ()"),
        *("x = {**y}", "x = {None: y}", "x[y:]", "x[:y]", "f'{x}'", "f'{x!r}'", "f'{x} '"),
        *("if x:\n y\n z", "if x:\n y\nz", "if x:\n y\nelse:\n z", "if x:\n pass\nelse:\n y"),
        *("if x:\n y", "def f(*, x=1, y): z", "def f(*, x, y=1): z", "def f(x, y=1): z"),
    ]
    assert len(set(map(serialize_source, sources))) == len(sources)


def test_serialization_equals_that_of_other_python_versions():
    """The checksum was computed with Python 3.11, 3.12 and 3.14."""
    checksum = hashlib.sha256(serialize_source(VERSION_SENSITIVE_SOURCE).encode()).hexdigest()
    assert checksum[:16] == "c1f3536564e586f1"


@pytest.mark.slow
def test_dvc_reruns_only_the_stages_whose_code_changed(project_with_code):
    project = project_with_code
    replace_text(project / "dragoman/training/loop.py", '"""', '# A comment.\n"""Edited. ')
    append_text(project / "dragoman/models/gru.py", STATEMENT)
    executed = parse_executed_stages(run_command("dvc", "repro", cwd=project))
    assert executed == ["check", "train-gru", "decode@gru", "score@gru"]
    assert "up to date" in run_command("dvc", "status", cwd=project)


@pytest.fixture
def pinned_project(tmp_path):
    """A project that ends after `normalise`, and an environment with another installed library."""
    project = create_test_project(tmp_path / "project")
    truncate_pipeline(project, "split")
    run_command("dvc", "repro", cwd=project)
    commit_all(project)
    append_text(
        copy_library(tmp_path / "site-packages") / "pipeline/normalize.py",
        "\ndef run_normalize_stage(run=run_normalize_stage):\n"
        "    run()\n    (CLEAN_DIRECTORY / 'other').write_text('other')\n",
    )
    return project, {"PYTHONPATH": tmp_path / "site-packages"}


@pytest.mark.slow
def test_results_follow_the_installed_code_and_back(pinned_project):
    project, other_code = pinned_project
    replace_text(project / "params.yaml", "beam: 4", "beam: 1")
    for expected in (["check", "normalise"], ["check"]):
        output = run_command("dvc", "repro", cwd=project, env=other_code)
        assert "is not the code that requirements.txt pins" in output
        assert parse_executed_stages(output) == expected
        assert (project / "data/clean/other").exists()

    assert "warning" not in run_command("dvc", "repro", cwd=project)
    assert not (project / "data/clean/other").exists()
    assert "up to date" in run_command("dvc", "status", cwd=project)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["repro --force --single-item normalise", "exp run --temp -f"])
def test_other_code_does_not_enter_the_run_cache_as_the_pinned_code(pinned_project, command):
    project, other_code = pinned_project
    assert "requirements.txt pins" in run_command(
        "dvc", *command.split(), cwd=project, env=other_code
    )
    shutil.rmtree(project / "data/clean")
    run_command("dvc", "repro", cwd=project)
    assert not (project / "data/clean/other").exists()
