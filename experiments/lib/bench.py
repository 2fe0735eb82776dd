"""Methods fitted on one split of one task. They share a network wherever they can."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from bnnood import Detector
from bnnood.data.conversion import Conversion
from bnnood.features.network import NetworkSource
from bnnood.nn import draw_weights
from bnnood.nn.networks import describe_network, rebuild_network
from bnnood.nn.trained import TrainedNetwork
from bnnood.ood.contract import Reference
from bnnood.ood.fitting.split import calibrate
from bnnood.ood.methods import METHODS
from bnnood.runtime.randomness import key_of
from bnnood.runtime.storage import checksum
from bnnood.training.job import Job, as_it_is
from experiments.lib.image_presets import Preset
from experiments.lib.image_tasks import Data


def classifier_of(method: str) -> str:
    has_its_own = METHODS[method].train or METHODS[method].tailor is not as_it_is
    return method if has_its_own else "bayesian"


class Bench:
    """Checkpoints lie in `networks`, beside `out`, where later runs and other studies find them."""

    def __init__(self, preset: Preset, data: Data, out: Path, seed: int) -> None:
        self.preset = preset
        self.data = data
        self.seed = seed
        self._folder = out.parent / "networks"
        self._train_key, self._method_key = jax.random.split(key_of(seed))
        self._networks: dict[str, TrainedNetwork] = {}

    def network(self, method: str = "default") -> TrainedNetwork:
        name = classifier_of(method)
        if name not in self._networks:
            job = METHODS[method].tailor(self.job(method))
            self._networks[name] = self.train(job, name, METHODS[method].train or Job.train)
        return self._networks[name]

    def job(self, method: str = "default") -> Job:
        """As the preset states it."""
        data = self.data
        description = self.preset.networks.get(method, self.preset.network)
        network = rebuild_network(description | {"outputs": len(data.classes), "variational": True})
        schedule = self.preset.recipe.schedule._replace(**self.preset.schedules.get(method, {}))
        recipe = self.preset.recipe._replace(schedule=schedule)
        return Job(self._train_key, network, data.training, data.validation, recipe)

    def train(
        self, job: Job, name: str, train: Callable[[Job], TrainedNetwork] = Job.train
    ) -> TrainedNetwork:
        digest = checksum(repr((describe_network(job.network), job.recipe)), job.validation)[:8]
        file = f"{self.preset.task.ordinary}-{name}-{self.seed}-{digest}.safetensors"
        return train(job._replace(checkpoint=self._folder / file))

    def plain_network(self) -> TrainedNetwork:
        """One draw from the Bayesian network's posterior, as an ordinary classifier."""
        network, params, scaling = self.network()
        plain = network.clone(variational=False, dropout=0.0)
        return TrainedNetwork(plain, draw_weights(self._method_key, params), scaling)

    def fit(self, method: str, **options: Any) -> Detector:
        return self.fit_on(self.network(method), method, **options)

    def fit_on(self, trained: TrainedNetwork, method: str, **options: Any) -> Detector:
        data = self.data
        source = NetworkSource(
            conversion=Conversion("image", data.calibration.shape[1:]),
            classes=data.classes,
            architecture=describe_network(trained.network)["name"],
            trained=trained,
        )
        training = data.training
        reference = Reference(training["input"], training["target"], data.validation["input"])
        options = self.preset.options.get(method, {}) | options
        return calibrate(self._method_key, source, method, reference, data.calibration, **options)
