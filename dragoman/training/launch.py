"""Launching a node's training processes with torchrun, and restarting them after a lost peer."""

import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import torch.distributed
import torch.distributed.run
from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

from dragoman.runtime.errors import DragomanError
from dragoman.training.distributed import MachineConfig

PEER_LOST_EXIT_CODE = 75  # EX_TEMPFAIL
# NCCL's watchdog reports a lost peer by aborting the process, without raising an exception.
RETRYABLE_EXIT_CODES = {PEER_LOST_EXIT_CODE, -signal.SIGABRT}
MAX_ATTEMPTS = 10


def is_torchrun_worker() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def launch_workers(module: str, arguments: list[str], config: MachineConfig) -> None:
    """Run `python -m module` in each of this node's `config.processes` processes."""
    options = [f"--nproc-per-node={config.processes}", *_build_rendezvous_args(config)]
    os.environ["OMP_NUM_THREADS"] = str(config.threads_per_process)
    logging.disable(logging.ERROR)  # torchrun's failure tables would hide the workers' messages
    for _ in range(MAX_ATTEMPTS):
        try:
            torch.distributed.run.main([*options, "--module", module, *arguments])
            return
        except ChildFailedError as error:
            exit_codes = {failure.exitcode for failure in error.failures.values()}
            # After one failure, torchrun terminates the other workers.
            causes = exit_codes - {-signal.SIGTERM} or exit_codes
            if fatal_codes := causes - RETRYABLE_EXIT_CODES:
                message = f"a training process exited with status {max(fatal_codes)}"
                raise DragomanError(message) from None
        except torch.distributed.DistError as error:
            reason = str(error).splitlines()[0]
            raise DragomanError(f"machine.rendezvous: the rendezvous failed: {reason}") from None
        except SignalException:
            raise KeyboardInterrupt from None
        print("lost the connection to a training process; waiting for its restart", flush=True)
    raise DragomanError(f"training processes aborted or disconnected {MAX_ATTEMPTS} times")


def _build_rendezvous_args(config: MachineConfig) -> list[str]:
    if config.nodes == 1:
        return ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    node_rank = os.environ.get("DRAGOMAN_NODE", "")
    if node_rank not in map(str, range(config.nodes)):
        raise DragomanError(f"set DRAGOMAN_NODE to this node's rank, 0 to {config.nodes - 1}")
    return [
        f"--nnodes={config.nodes}",
        f"--node-rank={node_rank}",
        "--rdzv-backend=static",
        f"--rdzv-endpoint={config.rendezvous}",
    ]


@contextmanager
def exit_on_lost_peer() -> Iterator[None]:
    """Turn a lost connection into the exit code on which `launch_workers` restarts."""
    try:
        yield
    except RuntimeError as error:
        # Gloo reports a broken connection as a plain RuntimeError.
        if not (isinstance(error, torch.distributed.DistError) or "gloo" in str(error)):
            raise
        sys.stdout.flush()
        os._exit(PEER_LOST_EXIT_CODE)  # a normal exit would block on the broken connection
