"""A stage that the fork server runs behaves like one in the process that DVC started."""

import os
import shutil
import signal
import sys

import psutil
import pytest
from support import (
    REPOSITORY_ROOT,
    list_fork_servers,
    read_until,
    run_command,
    start_process,
    wait_until,
)

from dragoman.pipeline.startup import GPU_DEVICE_PATHS

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or any(path.exists() for path in GPU_DEVICE_PATHS),
    reason="stages are forked only on Linux without a GPU",
)

STAGE_SOURCE = """\
import os, signal, sys, time
from pathlib import Path
from dragoman.pipeline.runner import run_stage

def stage():
    Path("output").write_text("partial")
    exec(sys.argv[1])

run_stage(stage, [Path("output")])
"""


def create_project(directory, *statements):
    """Write a DVC project with one stage for each Python statement."""
    shutil.copytree(REPOSITORY_ROOT / "stages", directory / "stages")
    (directory / "stages" / "check.py").write_text(STAGE_SOURCE)
    (directory / "params.yaml").write_text("models: {}")
    entries = (
        f'  step{index}:\n    cmd: >-\n      python -m stages.check "{statement}"\n'
        for index, statement in enumerate(statements)
    )
    (directory / "dvc.yaml").write_text(f"stages:\n{''.join(entries)}")
    run_command("dvc", "init", "--no-scm", cwd=directory)


def test_stages_share_imports_but_not_state_and_report_their_exit_status(tmp_path):
    statement = (
        "torch = sys.modules['torch']; "
        "print('result', os.getppid(), os.environ['DVC_STAGE'], hasattr(torch, 'state')); "
        "torch.state = 1"
    )
    code_edit = "Path('stages/added.py').touch()"
    create_project(tmp_path, statement, f"{statement}; {code_edit}", f"{statement}; sys.exit(3)")
    with start_process("dvc", "repro", cwd=tmp_path) as process:
        output, _ = process.communicate(timeout=60)
    results = [line.split()[1:] for line in output.splitlines() if line.startswith("result")]
    server_pids, stage_names, has_state = zip(*results, strict=True)
    assert server_pids[0] == server_pids[1] != server_pids[2]  # edited code gets a new server
    assert stage_names == ("step0", "step1", "step2") and set(has_state) == {"False"}
    assert process.returncode and "exited with 3" in output
    wait_until(lambda: not list_fork_servers(process.pid), 10)


def test_stage_runs_in_its_own_process_if_the_server_fails(tmp_path):
    create_project(tmp_path, "print('result', sys.orig_argv[2])")
    (tmp_path / "torch.py").write_text("raise OSError")  # comes first in `sys.path`
    assert "result stages.check" in run_command("dvc", "repro", cwd=tmp_path)


@pytest.mark.parametrize(
    ("send_signal", "signal_number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_stage_and_server_exit_with_dvc(tmp_path, send_signal, signal_number):
    create_project(tmp_path, "print('rea' + 'dy', os.getpid()); time.sleep(600)")
    with start_process("dvc", "repro", cwd=tmp_path) as process:
        stage_process = psutil.Process(int(read_until(process, "ready").split()[-1]))
        assert [stage_process.parent()] == list_fork_servers(process.pid)
        send_signal(process.pid, signal_number)
        output, _ = process.communicate(timeout=60)  # returns once no process has the pipe open
    assert "Traceback" not in output
    assert (tmp_path / "output").exists() == (signal_number == signal.SIGKILL)
    wait_until(lambda: not list_fork_servers(process.pid), 10)
