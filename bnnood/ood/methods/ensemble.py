"""A deep ensemble (arXiv 1612.01474): plain networks from different seeds, one a draw."""

from pathlib import Path

import jax
import numpy as np

from bnnood.nn.sampler import Model
from bnnood.nn.trained import MEMBERS, TrainedNetwork
from bnnood.ood.contract import DrawKeys, Reference
from bnnood.ood.methods import confidence
from bnnood.training.job import Job
from bnnood.training.objective import Task

SIZE = 5


def train(job: Job, task: Task | None = None) -> TrainedNetwork:
    members = []
    for index, key in enumerate(jax.random.split(job.key, SIZE)):
        checkpoint = job.checkpoint and Path(f"{job.checkpoint}.member{index}")
        members.append(job.plain()._replace(key=key, checkpoint=checkpoint).train(task))
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *(each.params for each in members))
    return members[0]._replace(params={MEMBERS: stacked})


def fit(key: jax.Array, model: Model, reference: Reference) -> DrawKeys:
    """A key's last word picks the member, so these meet each one once."""
    return DrawKeys(np.array([[0, index] for index in range(SIZE)], np.uint32))


METHOD = confidence.ENTROPY._replace(fit=fit, train=train)
