"""Installs from a wheel and from a git URL, used outside the checkout. Needs a package index."""

import shutil
import sys
from importlib.metadata import distribution

import pandas as pd
import pytest
from support import REPOSITORY_ROOT, SAMPLE_PATH, TINY_OVERRIDES, run_command

from dragoman.runtime.files import compute_sha256

pytestmark = pytest.mark.slow


def create_source_repository(directory):
    """Commit the working tree to a new repository, and return the commit's hash."""
    for name in run_command("git", "ls-files", ":!tests", ":!docs").splitlines():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(REPOSITORY_ROOT / name, directory / name)
    run_command("git", "init", "--quiet", cwd=directory)
    run_command("git", "add", "--all", cwd=directory)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    run_command("git", *identity, "commit", "--quiet", "--message", "Release", cwd=directory)
    return run_command("git", "rev-parse", "HEAD", cwd=directory).strip()


def create_venv(directory):
    """Create a venv that has the installed dependencies, but not the checkout, on its path."""
    run_command(sys.executable, "-m", "venv", "--without-pip", directory)
    (site_packages,) = directory.glob("lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(f"{distribution('dvc').locate_file('')}\n")
    return directory / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_creates_trains_and_translates(tmp_path, source):
    repository, bin_directory = tmp_path / "repository", create_venv(tmp_path / "venv")
    commit_hash = create_source_repository(repository)
    pip = [bin_directory / "python", "-m", "pip"]
    if source == "wheel":
        run_command(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, repository, cwd=tmp_path)
        (wheel,) = tmp_path.glob("*.whl")
        url, expected_pin = wheel, f"{wheel.as_uri()}#sha256={compute_sha256(wheel)}"
    else:
        url = f"git+{repository.as_uri()}"
        expected_pin = f"git+file://localhost{repository}@{commit_hash}"
    install = [*pip, "install", "--quiet", "--no-deps", "--ignore-installed"]
    run_command(*install, url, cwd=tmp_path)

    pd.read_csv(SAMPLE_PATH, sep="\t").to_csv(tmp_path / "pairs.csv", index=False)
    env, project = {"PATH": f"{bin_directory}:/usr/bin:/bin"}, tmp_path / "démo à moi"
    options = [
        f"--set={key}={value}" for key, value in (TINY_OVERRIDES | {"models.gru": False}).items()
    ]
    run_command(
        "dragoman", "init", project, "--corpus", "pairs.csv", *options, cwd=tmp_path, env=env
    )
    assert not (project / "dragoman").exists()
    assert f"\ndragoman @ {expected_pin}\n" in (project / "requirements.txt").read_text()
    run_command(*install, "--requirement", "requirements.txt", cwd=project)

    assert "pins" not in run_command("python", "-m", "dvc", "repro", cwd=project, env=env)
    assert "up to date" in run_command("dragoman", "upgrade", cwd=project, env=env)
    command = ["dragoman", "translate", "data/models/transformer"]
    output = run_command(
        *command, input="I am tired.\n\n", cwd=project, env=env, include_stderr=False
    )
    assert [bool(line) for line in output.splitlines()] == [True, False]
