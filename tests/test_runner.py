"""The behavior that `run_stage` and the `stages` package give every stage."""

import shutil
import signal
import sys

import pytest
from support import (
    REPOSITORY_ROOT,
    parse_executed_stages,
    read_until,
    run_command,
    start_process,
    wait_until,
)

STAGE_TEMPLATE = """\
import os, time
from pathlib import Path
{before_imports}
from dragoman.pipeline.runner import run_stage

def stage():
    Path("output").write_text("partial")
    {body}

run_stage(stage, [Path("output")])
"""
BLOCK = "print('ready', flush=True); time.sleep(600)"


def create_stage(directory, body, before_imports=""):
    """Write a DVC project with the stage `example`, and return the stage's command."""
    shutil.copytree(REPOSITORY_ROOT / "stages", directory / "stages", dirs_exist_ok=True)
    source = STAGE_TEMPLATE.format(body=body, before_imports=before_imports)
    (directory / "stages" / "example.py").write_text(source, encoding="utf-8")
    (directory / "params.yaml").write_text("models: {}")
    (directory / "dvc.yaml").write_text("stages: {example: {cmd: python -m stages.example}}")
    return sys.executable, "-m", "stages.example"


@pytest.mark.parametrize("before_imports", [BLOCK, ""], ids=["importing", "running"])
def test_ctrl_c_prints_nothing_and_leaves_no_output(tmp_path, before_imports):
    with start_process(*create_stage(tmp_path, BLOCK, before_imports), cwd=tmp_path) as process:
        read_until(process, "ready")
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == ""
    assert process.returncode in (-signal.SIGINT, 128 + signal.SIGINT)
    assert not (tmp_path / "output").exists()


def test_characters_that_stdout_cannot_encode_are_escaped(tmp_path):
    command = create_stage(tmp_path, "print('41.0 ± 0.5')")
    assert (
        run_command(*command, cwd=tmp_path, env={"PYTHONIOENCODING": "ascii"}) == "41.0 \\xb1 0.5\n"
    )


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
def test_stage_exits_when_dvc_is_killed(tmp_path, shell):
    create_stage(tmp_path, BLOCK)
    run_command("dvc", "init", "--no-scm", cwd=tmp_path)
    with start_process("dvc", "repro", cwd=tmp_path, env={"SHELL": shell}) as process:
        assert "ready" in read_until(process, "ready")
        process.kill()
        process.communicate(timeout=60)  # returns once no process has the pipe open


def test_repro_works_after_the_rwlock_was_truncated(tmp_path):
    create_stage(tmp_path, "Path('.dvc/tmp/rwlock').write_text('')")  # as a full disk does
    run_command("dvc", "init", "--no-scm", cwd=tmp_path)
    assert "RWLock" in run_command("dvc", "repro", cwd=tmp_path, succeeds=False)
    wait_until(lambda: not (tmp_path / ".dvc/tmp/rwlock").exists(), 30)
    create_stage(tmp_path, "pass")
    assert parse_executed_stages(run_command("dvc", "repro", cwd=tmp_path)) == ["example"]
