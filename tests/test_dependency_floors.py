"""The lower version bounds in pyproject.toml are installable together and sufficient."""

import os
import sys
import sysconfig
import tomllib
from importlib.metadata import distribution, distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version
from support import REPOSITORY_ROOT, TINY_OVERRIDES, run_command

from dragoman.runtime.files import read_json

pytestmark = pytest.mark.slow


def read_version_floors():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text(encoding="utf-8"))[
        "project"
    ]
    return {
        canonicalize_name(requirement.name): Version(specifier.version)
        for requirement in map(Requirement, project["dependencies"])
        for specifier in requirement.specifier
        if specifier.operator == ">="
    }


def install_lowest_versions(venv):
    """Install Dragoman in a new environment, and return the installed versions.

    PyPI's Linux builds of torch take several gigabytes, so the running environment's is reused.
    """
    run_command(sys.executable, "-m", "venv", "--without-pip", venv)
    torch, excludes_path = distribution("torch"), venv / "excludes.txt"
    excludes_path.write_text("torch\n")
    install = [sys.executable, "-m", "uv", "pip", "install", f"--python={venv}"]
    install += [f"--excludes={excludes_path}"]
    run_command(
        *install,
        "--resolution=lowest-direct",
        "-r",
        REPOSITORY_ROOT / "pyproject.toml",
        REPOSITORY_ROOT,
    )
    run_command(
        *install, *(requirement for requirement in torch.requires if "extra" not in requirement)
    )

    # The links stay outside site-packages, where an installer would write through them.
    (links_directory := venv / "linked").mkdir()
    for name in {path.parts[0] for path in torch.files} - {".."}:
        (links_directory / name).symlink_to(torch.locate_file(name))
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": venv}))
    (site_packages / "torch.pth").write_text(str(links_directory))
    return {
        canonicalize_name(installed.name): Version(Version(installed.version).public)
        for installed in distributions(path=[str(site_packages), str(links_directory)])
    }


def test_pipeline_runs_with_lowest_dependency_versions(tmp_path):
    venv, project = tmp_path / "venv", tmp_path / "project"
    floors, installed = read_version_floors(), install_lowest_versions(venv)
    assert {name: installed[name] for name in floors} == floors

    environment = {"PATH": f"{venv / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    overrides = [
        f"--set={key}={value}" for key, value in (TINY_OVERRIDES | {"train.epochs": 1}).items()
    ]
    run_command(
        "dragoman", "init", project, "--recipe=sample", *overrides, cwd=tmp_path, env=environment
    )
    output = run_command("dvc", "repro", cwd=project, env=environment)
    assert "MLflow" not in output and "Warning" not in output, output
    assert len(list(project.glob("mlartifacts/dragoman/*/artifacts/report/summary.html"))) == 2

    sentences = read_json(project / "data/translations/transformer/translations.json")["sentences"]
    sources = "\n".join(sentence["source"] for sentence in sentences)
    command = ["dragoman", "translate", "data/models/transformer"]
    output = run_command(
        *command, cwd=project, env=environment, input=sources, include_stderr=False
    )
    assert output.splitlines() == [sentence["output"] for sentence in sentences]
