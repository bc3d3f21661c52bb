"""Training with several processes and several nodes, on loopback."""

import shutil
import signal
from contextlib import ExitStack

import pytest
from safetensors.torch import load_file
from support import (
    find_free_port,
    list_fork_servers,
    read_until,
    replace_text,
    run_command,
    start_process,
)
from torch.testing import assert_close

pytestmark = pytest.mark.slow

WEIGHTS_PATH = "data/models/transformer/model.safetensors"
TRAIN_COMMAND = ("dvc", "repro", "--single-item", "train-transformer")


def abort_worker(process):
    """End one torchrun worker as NCCL's watchdog does."""
    (server,) = list_fork_servers(process.pid)
    descendants = server.children(recursive=True)
    worker = next(child for child in descendants if child.environ().get("RANK") == "1")
    worker.send_signal(signal.SIGABRT)


def test_processes_and_nodes_resume_to_identical_weights(project, tmp_path):
    replace_text(
        project / "params.yaml", "kind: muon", "kind: adam"
    )  # Muon amplifies rounding errors
    replace_text(project / "params.yaml", "epsilon: 1.0e-9", "epsilon: 1.0e-5")
    replace_text(project / "params.yaml", "precision: auto", "precision: float32")
    node_projects = [shutil.copytree(project, tmp_path / f"node {rank}") for rank in range(2)]
    run_command(*TRAIN_COMMAND, cwd=project)
    single_process_weights = load_file(project / WEIGHTS_PATH)

    replace_text(project / "params.yaml", "processes: 1", "processes: 2")
    with start_process(*TRAIN_COMMAND, cwd=project) as process:
        assert "epoch 1" in read_until(process, "epoch 1")
        abort_worker(process)
        output = read_until(process)
        assert process.wait() == 0 and "lost the connection" in output, output
    assert_close(load_file(project / WEIGHTS_PATH), single_process_weights, atol=0.02, rtol=0)

    rendezvous = f"rendezvous: 127.0.0.1:{find_free_port()}"
    for directory in node_projects:
        replace_text(directory / "params.yaml", "nodes: 1", "nodes: 2")
        replace_text(directory / "params.yaml", "rendezvous: null", rendezvous)
    assert "DRAGOMAN_NODE" in run_command(*TRAIN_COMMAND, cwd=node_projects[0], succeeds=False)

    def start_node(rank):
        environment = {"DRAGOMAN_NODE": rank, "GLOO_SOCKET_IFNAME": "lo"}
        return start_process(*TRAIN_COMMAND, cwd=node_projects[rank], env=environment)

    with ExitStack() as stack:
        first_node = stack.enter_context(start_node(0))
        with start_node(1) as killed_node:
            assert "epoch 2" in read_until(killed_node, "epoch 2")
        assert "lost the connection" in read_until(first_node, "lost the connection")
        restarted_node = stack.enter_context(start_node(1))
        for process in (first_node, restarted_node):
            output, _ = process.communicate(timeout=300)
            assert process.returncode == 0 and "resuming after step" in output, output
    node_weights = {(directory / WEIGHTS_PATH).read_bytes() for directory in node_projects}
    assert node_weights == {(project / WEIGHTS_PATH).read_bytes()}
