"""With a stand-in for JAX's cluster, so that no socket is opened. test_hosts.py has a real one."""

import pytest

from bnnood.cli.slurm import join_other_tasks


class Joined(Exception):
    pass


@pytest.fixture(autouse=True)
def fourth_task_of_a_step(monkeypatch):
    def initialize(**options):
        raise Joined(options["local_device_ids"])

    monkeypatch.setattr("jax.distributed.initialize", initialize)
    monkeypatch.delenv("BNNOOD_SLURM", raising=False)
    step = {"JOB_ID": "1", "STEP_NODELIST": "127.0.0.1", "NTASKS": "4", "PROCID": "3"}
    for name, value in (step | {"LOCALID": "3"}).items():
        monkeypatch.setenv(f"SLURM_{name}", value)


def test_a_task_joins_the_others_only_on_request(monkeypatch):
    join_other_tasks()
    monkeypatch.setenv("BNNOOD_SLURM", "1")
    with pytest.raises(Joined):
        join_other_tasks()


@pytest.mark.parametrize(("visible", "chosen"), [("0,1,2,3", [3]), ("3", [0]), ("", None)])
def test_a_task_takes_a_gpu_that_it_can_see(monkeypatch, visible, chosen):
    monkeypatch.setenv("BNNOOD_SLURM", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pytest.raises(Joined) as joined:
        join_other_tasks()
    assert joined.value.args == (chosen,)
