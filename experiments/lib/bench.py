"""Methods fitted on one split of one task. They share a network wherever they can."""

from pathlib import Path
from typing import Any

import jax

from bnnood import Detector
from bnnood.data.conversion import Conversion
from bnnood.features.network import NetworkSource
from bnnood.nn import draw_weights
from bnnood.nn.networks import rebuild_network
from bnnood.nn.trained import TrainedNetwork
from bnnood.ood.contract import Reference
from bnnood.ood.fitting.split import calibrate
from bnnood.ood.methods import METHODS
from bnnood.runtime.randomness import key_of
from bnnood.runtime.storage import checksum
from bnnood.training.job import Job
from experiments.lib.image_presets import Preset
from experiments.lib.image_tasks import Data


def classifier_of(method: str) -> str:
    return method if METHODS[method].train else "bayesian"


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
            train = METHODS[method].train or Job.train
            self._networks[name] = train(self._job(name))
        return self._networks[name]

    def plain_network(self) -> TrainedNetwork:
        """One draw from the Bayesian network's posterior, as an ordinary classifier."""
        network, params, scaling = self.network()
        plain = network.clone(variational=False, dropout=0.0)
        return TrainedNetwork(plain, draw_weights(self._method_key, params), scaling)

    def fit(self, method: str, **options: Any) -> Detector:
        data = self.data
        source = NetworkSource(
            conversion=Conversion("image", data.calibration.shape[1:]),
            classes=data.classes,
            architecture=self.preset.network["name"],
            trained=self.network(method),
        )
        training = data.training
        reference = Reference(training["input"], training["target"], data.validation["input"])
        options = self.preset.options.get(method, {}) | options
        return calibrate(self._method_key, source, method, reference, data.calibration, **options)

    def _job(self, name: str) -> Job:
        preset = self.preset
        data = self.data
        settings = {"outputs": len(data.classes), "variational": True}
        network = rebuild_network(preset.network | settings)
        digest = checksum(repr((preset.network, preset.recipe)), data.validation)[:8]
        file = self._folder / f"{preset.task.ordinary}-{name}-{self.seed}-{digest}.safetensors"
        return Job(self._train_key, network, data.training, data.validation, preset.recipe, file)
