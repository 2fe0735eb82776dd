"""Two processes on loopback, with two CPU devices each, against one process with one device."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from synthetic import blobs

import bnnood
from bnnood.stats.moments import accumulate


def work(folder):
    held_out, new = blobs(100, seed=1)[0], blobs(1200, seed=2)[0]
    detector = bnnood.fit(
        *blobs(600, seed=0),
        encoder="mlp",
        method="arht-paper",
        calibration=held_out,
        epochs=2,
        checkpoint=folder / "checkpoint",
    )
    detector.save(folder / "guard")
    return detector, new


@pytest.mark.slow
def test_two_hosts_equal_one_and_refuse_different_data(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    environment = os.environ | settings | {"PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, __file__, tmp_path / "shared", f"127.0.0.1:{port}"]
    hosts = [subprocess.Popen([*command, host], env=environment) for host in "01"]
    try:
        detector, new = work(tmp_path / "alone")
        assert [host.wait(timeout=300) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    first, second = (np.load(tmp_path / "shared" / f"{host}.npy") for host in "01")
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first, detector.score(new).score, rtol=2e-3)
    reopened = bnnood.load(tmp_path / "shared" / "guard")
    np.testing.assert_allclose(reopened.score(new[:20]).score, first[:20], rtol=1e-4)


def as_slurm_tasks(folder, *commands):
    """On loopback. JAX takes the port from the job's number."""
    for port in range(61440, 65536):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            break
    step = {
        "BNNOOD_SLURM": "1",
        "SLURM_JOB_ID": str(port),
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": str(len(commands)),
        "SLURM_LOCALID": "0",
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
        "JAX_PLATFORMS": "cpu",
    }
    tasks = [
        subprocess.Popen(
            [sys.executable, "-m", "bnnood", *command.split()],
            env=os.environ | step | {"SLURM_PROCID": str(rank)},
            cwd=folder,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank, command in enumerate(commands)
    ]
    try:
        printed = [task.communicate(timeout=200)[0] for task in tasks]
    finally:
        for task in tasks:
            task.kill()
    assert [task.returncode for task in tasks] == [0] * len(tasks)
    return printed


@pytest.mark.slow
def test_slurm_tasks_share_one_command_and_keep_different_ones_apart(tmp_path):
    rows, labels = blobs(300, seed=0)
    np.savez(tmp_path / "rows.npz", embedding=rows, label=labels)
    first, second = as_slurm_tasks(tmp_path, *["fit rows.npz --out guard --epochs 2"] * 2)
    assert "among 2 Slurm tasks" in first
    assert "Saved guard" in first
    assert "Saved" not in second

    new = [blobs(20 + task, seed=task)[0] for task in range(2)]
    for task, own in enumerate(new):
        np.save(tmp_path / f"{task}.npy", own)
    as_slurm_tasks(tmp_path, *(f"score guard {task}.npy --out {task}.csv" for task in range(2)))
    alone = bnnood.fit(rows, labels, epochs=2)
    for task, own in enumerate(new):
        found = pd.read_csv(tmp_path / f"{task}.csv")["score"]
        np.testing.assert_allclose(found, alone.score(own).score, rtol=1e-3)


def host_main(folder, address, host):
    jax.distributed.initialize(
        address, 2, host, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
    assert (jax.device_count(), jax.local_device_count()) == (4, 2)
    rows = np.random.default_rng(0).normal(1e4, 1, (103, 3))  # Too far out for float32.
    np.testing.assert_allclose(accumulate(None, rows).scatter / 102, np.cov(rows.T), atol=1e-9)
    detector, new = work(folder)
    np.save(folder / f"{host}.npy", detector.score(new).score)
    with pytest.raises(bnnood.BnnoodError, match="hosts differ"):
        detector.score(new[host::2])
    with pytest.raises(bnnood.BnnoodError, match="hosts differ"):
        bnnood.fit(*blobs(600, seed=host), calibration=new)


if __name__ == "__main__":
    host_main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
