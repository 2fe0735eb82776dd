"""An encoder to train, as it is handed to a method that needs its own kind of classifier."""

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax

from bnnood.nn.layers import Params
from bnnood.nn.networks import Network
from bnnood.nn.trained import TrainedNetwork
from bnnood.runtime.storage import PathLike
from bnnood.training.objective import Batch, Task

if TYPE_CHECKING:
    from bnnood.training.recipe import Recipe


class Job(NamedTuple):
    key: jax.Array
    network: Network
    data: Batch
    validation: Batch
    recipe: "Recipe"
    checkpoint: PathLike | None = None

    def plain(self, **settings: Any) -> Self:
        """The same job for a network that is not Bayesian, and by default has no dropout."""
        changes: dict[str, Any] = {"variational": False, "dropout": 0.0} | settings
        return self._replace(network=self.network.clone(**changes))

    def train(
        self,
        task: Task | None = None,
        learned: Params | None = None,
        start: TrainedNetwork | None = None,
    ) -> TrainedNetwork:
        from bnnood.training.recipe import train_network  # Scoring need not import the optimiser.

        return train_network(*self, task, learned, start)


def as_it_is(job: Job) -> Job:
    return job
