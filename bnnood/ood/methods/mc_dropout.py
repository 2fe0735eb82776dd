"""MC dropout (arXiv 1506.02142): a plain network whose dropout stays on after training."""

from bnnood.nn.trained import TrainedNetwork
from bnnood.ood.methods import confidence
from bnnood.training.job import Job

RATE = 0.2


def train(job: Job) -> TrainedNetwork:
    return job.plain(dropout=RATE).train()


METHOD = confidence.ENTROPY._replace(train=train)
