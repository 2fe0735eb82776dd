"""Joining the other tasks of a Slurm step, on request, if they all run this same command."""

import os
import sys
import threading
import zlib
from pathlib import Path

_SWITCH = "BNNOOD_SLURM"
_STEP_VARIABLES = ("SLURM_JOB_ID", "SLURM_STEP_NODELIST", "SLURM_PROCID", "SLURM_LOCALID")
_PATIENCE_SECONDS = 60


def join_other_tasks() -> None:
    """Call it before JAX has run anything. Tasks with commands of their own go on alone."""
    tasks = int(os.environ.get("SLURM_NTASKS", "1"))
    is_in_step = all(name in os.environ for name in _STEP_VARIABLES)
    if tasks == 1 or not is_in_step or os.environ.get(_SWITCH) != "1":
        return
    import jax
    import numpy as np
    from jax.experimental.multihost_utils import process_allgather

    # At its own time limit, JAX would end the process.
    reason = f"The other Slurm tasks did not join within {_PATIENCE_SECONDS} s"
    watchdog = threading.Timer(_PATIENCE_SECONDS, _start_again_alone, [reason])
    watchdog.start()
    try:
        jax.distributed.initialize(cluster_detection_method="slurm", local_device_ids=_own_gpu())
    finally:
        watchdog.cancel()
    command = zlib.crc32(repr((sys.argv[1:], Path.cwd())).encode())
    if np.ptp(process_allgather(np.uint32(command))):
        jax.distributed.shutdown()
        _start_again_alone("The other Slurm tasks run other commands")
    if jax.process_index():  # Every task gets the whole result, so one may tell it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    print(f"Sharing the work among {tasks} Slurm tasks.")


def _own_gpu() -> list[int] | None:
    """JAX takes GPU number `SLURM_LOCALID`, but with `--gpus-per-task` a task sees only its own."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not visible or "JAX_LOCAL_DEVICE_IDS" in os.environ:
        return None
    return [int(os.environ["SLURM_LOCALID"]) % len(visible.split(","))]


def _start_again_alone(reason: str) -> None:
    """JAX cannot leave a cluster that it has begun to join."""
    advice = f"Unset {_SWITCH} to skip the attempt."
    print(f"{reason}, so this one works alone. {advice}", file=sys.stderr, flush=True)
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], os.environ | {_SWITCH: "0"})
