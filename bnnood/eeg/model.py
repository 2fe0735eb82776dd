"""A trained seizure detector, and its saved form. docs/files.md describes the format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from bnnood.eeg.events import EventRule
from bnnood.eeg.networks import NETWORKS, classifier_for
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.preprocessing.waveforms import Waveforms, WaveformSettings
from bnnood.eeg.recording import Recording
from bnnood.features.source import SourceOptions
from bnnood.nn.layers import Params
from bnnood.noisy.classifier import Classifier
from bnnood.ood.detector import Detector, described
from bnnood.ood.saving import detector_file
from bnnood.runtime import storage
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import (
    VERSION_1_STREAMS,
    pinned_settings,
    require_same_streams,
    sample_streams,
)

KIND = "seizure model"
VERSION = 3


@dataclass(frozen=True, eq=False)
class SeizureModel:
    """Get one from `bnnood.eeg.train` or `bnnood.eeg.load`."""

    network: str
    loss: str
    preprocessing: WaveformSettings = field(repr=False)
    clip_seconds: int = field(repr=False)
    params: Params = field(repr=False)
    zone_params: Params | None = field(repr=False, default=None)
    """A copy of DeepSOZ fine-tuned for the onset zone, which leaves detection as it was."""
    rule: EventRule = field(repr=False, default=EventRule())
    chosen_channels: tuple[str, ...] = field(repr=False, default=())
    """Those that the user named, if any."""
    patients: tuple[str, ...] = field(repr=False, default=())
    """Whose EEG it was trained or validated on. It is not saved; a version 2 file has it."""
    checks_quality: bool = field(repr=False, default=False)
    """A version 1 model detects as it did, in readable and unreadable EEG alike."""
    guard: Detector | None = field(repr=False, default=None)
    recordings: tuple[str, ...] = field(repr=False, default=())
    """The fingerprints of those that it was trained or validated on."""

    @property
    def channels(self) -> tuple[str, ...]:
        """Those that it takes. The default network takes any: these are what it mostly saw."""
        return self.preprocessing.channels

    @property
    def threshold(self) -> float:
        return self.rule.threshold

    @property
    def classifier(self) -> Classifier:
        return classifier_for(self.network, self.channels)

    @property
    def takes_any_montage(self) -> bool:
        return NETWORKS[self.network].input.takes_any_montage

    @property
    def takes_baseline(self) -> bool:
        return NETWORKS[self.network].input.takes_baseline

    def prepare(self, recording: Recording, wanted: Sequence[str] = ()) -> PreparedRecording:
        if wanted and not self.takes_any_montage:
            raise BnnoodError(
                f"{self.network} takes the channels that it was trained on, and no others."
            )
        if not self.checks_quality:
            return PreparedRecording(recording, Waveforms(recording, self.preprocessing), None)
        prepare = NETWORKS[self.network].input.prepare
        return prepare(recording, self.preprocessing, wanted or self.chosen_channels)

    def save(self, path: storage.PathLike) -> None:
        """Write one safetensors file. An interrupted save leaves the old file whole."""
        guard_header, guard_arrays = described(self.guard) if self.guard else (None, {})
        header = {
            "network": self.network,
            "loss": self.loss,
            "preprocessing": self.preprocessing._asdict(),
            "clip_seconds": self.clip_seconds,
            "rule": self.rule._asdict(),
            "streams": sample_streams(),
            "chosen_channels": self.chosen_channels,
            "recordings": self.recordings,
            "checks_quality": self.checks_quality,
            "guard": guard_header and {"version": detector_file.VERSION, "header": guard_header},
        }
        arrays = {"params": self.params, "zone_params": self.zone_params or {}}
        storage.save(path, KIND, VERSION, header, arrays | {"guard": guard_arrays})


@pinned_settings()
def load(path: storage.PathLike) -> SeizureModel:
    """Open a saved seizure model."""
    _, version, header, arrays = storage.load(path, KIND, VERSION)
    if header["network"] not in NETWORKS:
        raise BnnoodError(f"{path} uses the network {header['network']!r}. Upgrade bnnood.")
    require_same_streams(VERSION_1_STREAMS if version == 1 else header["streams"], path)
    return SeizureModel(
        header["network"],
        header["loss"],
        WaveformSettings(**storage.with_tuples(header["preprocessing"])),
        header["clip_seconds"],
        arrays["params"],
        arrays.get("zone_params"),
        EventRule(**header["rule"]),
        tuple(header.get("chosen_channels", ())),
        tuple(header.get("patients", ())),
        header.get("checks_quality", False),
        _restored_guard(path, header.get("guard"), arrays.get("guard", {})),
        tuple(header.get("recordings", ())),
    )


def _restored_guard(
    path: storage.PathLike, about: dict[str, Any] | None, arrays: storage.Tree
) -> Detector | None:
    if about is None:
        return None
    saved = storage.Saved(path, about["version"], about["header"], arrays)
    return Detector(*detector_file.restore(saved, SourceOptions()))


def as_model(model: SeizureModel | storage.PathLike) -> SeizureModel:
    return model if isinstance(model, SeizureModel) else load(model)
