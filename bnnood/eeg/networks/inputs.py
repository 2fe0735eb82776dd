"""What a network takes, and the random changes to it that keep each second's label right."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.eeg.channels.montage import choose_channels, derive
from bnnood.eeg.preprocessing.baseline import RELATIVE
from bnnood.eeg.preprocessing.prepared import (
    PreparedRecording,
    as_baselined_spectra,
    as_spectra,
    as_waveforms,
)
from bnnood.eeg.preprocessing.waveforms import WaveformSettings
from bnnood.eeg.recording import Recording
from bnnood.noisy.classifier import no_mixing
from bnnood.runtime.errors import BnnoodError
from bnnood.training.objective import Batch

_GAIN = 0.2
_LOST_CHANNELS = 0.03
_SPLICED = 0.25
"""With more, BUNDL loses the faint first and last seconds of seizures, for want of context."""
_POWER_GAIN = 0.9
"""The standard deviation of a change in log power, as between two patients' skulls."""
_JITTER = 0.06
_MOST_LOST = 0.8
_WITHOUT_BASELINE = 0.3
"""The share of the clips from which the network learns to judge by absolute amplitude."""


class NetworkInput(NamedTuple):
    takes_any_montage: bool
    choose_channels: Callable[[Sequence[Recording], Sequence[str]], tuple[str, ...]]
    prepare: Callable[[Recording, WaveformSettings, Sequence[str]], PreparedRecording]
    augment: Callable[[jax.Array, jax.Array, Sequence[int] | None], jax.Array]
    """`(key, clip, the order of channels that swaps left and right)`."""
    mix: Callable[[jax.Array, Batch], Batch] = no_mixing
    without_padding: Callable[[np.ndarray], np.ndarray] = np.asarray
    """Of `(windows, channels, ...)`, what the normalisation layers may be set from."""
    takes_baseline: bool = False


def augment(key: jax.Array, clip: jax.Array, mirror: Sequence[int] | None) -> jax.Array:
    """Shift by up to half a second, rescale, invert, lose a channel, and swap left with right."""
    seconds, channels, samples = clip.shape
    uniform = jax.random.uniform(key, (4 + channels,))
    traces = clip.swapaxes(0, 1).reshape(channels, -1)
    if mirror is not None:
        traces = traces[jnp.where(uniform[0] < 0.5, jnp.array(mirror), jnp.arange(channels))]
    padded = jnp.pad(traces, ((0, 0), (samples // 2, samples // 2)))
    shift = (uniform[1] * samples).astype(jnp.int32)
    traces = jax.lax.dynamic_slice_in_dim(padded, shift, seconds * samples, axis=1)
    gain = jnp.exp(_GAIN * (2 * uniform[2] - 1)) * jnp.where(uniform[3] < 0.5, -1, 1)
    gains = jnp.where(uniform[4:, None] < _LOST_CHANNELS, 0, gain)
    return (traces * gains).reshape(channels, seconds, samples).swapaxes(0, 1)


def splice(key: jax.Array, batch: Batch) -> Batch:
    """Now and then, clips exchange a random run of seconds, whatever their labels.

    Pretraining leaves out every labelled boundary. Without splices a network would never see a
    seizure start or stop, and would give a whole clip one answer.
    """
    seconds = batch["label"].shape[1]
    start, length, chance = jax.random.uniform(key, (3,))
    exchanged = ((jnp.arange(seconds) / seconds - start) % 1 < length) & (chance < _SPLICED)

    def exchange(field: jax.Array) -> jax.Array:
        mask = exchanged.reshape(seconds, *[1] * (field.ndim - 2))
        return jnp.where(mask, jnp.roll(field, 1, axis=0), field)

    return jax.tree.map(exchange, batch)


def _augment_spectra(key: jax.Array, clip: jax.Array, mirror: Sequence[int] | None) -> jax.Array:
    """Change the amplitude, shift each feature a little, and lose some of the channels."""
    _, channels, width = clip.shape
    shift_key, share_key, lost_key = jax.random.split(key, 3)
    scales = np.full(width - 1, _JITTER, np.float32)
    scales[0] = _POWER_GAIN
    features = clip[..., :-1] + scales * jax.random.normal(shift_key, (width - 1,))
    share = _MOST_LOST * jax.random.uniform(share_key) ** 3
    is_live = clip[..., -1] * (jax.random.uniform(lost_key, (channels,)) >= share)
    is_live = jnp.where(is_live.any(), is_live, clip[..., -1])
    return jnp.concatenate([features, is_live[..., None]], axis=-1)


def _augment_baselined(key: jax.Array, clip: jax.Array, mirror: Sequence[int] | None) -> jax.Array:
    """As `_augment_spectra`, and now and then lose the baseline."""
    _, channels, width = clip.shape
    shift_key, loss_key = jax.random.split(key)
    scales = np.array([_POWER_GAIN, *[_JITTER] * (width - 3), 0, 0], np.float32)
    shift = scales * jax.random.normal(shift_key, (width,))
    chances = jax.random.uniform(loss_key, (channels + 2,))
    by_channel, severity, of_baseline = chances[:-2], chances[-2], chances[-1]
    stays = (by_channel >= _MOST_LOST * severity**3) | (by_channel == by_channel.max())
    kept = jnp.ones((channels, width)).at[:, -1].set(stays)
    kept = kept.at[:, RELATIVE].set(of_baseline >= _WITHOUT_BASELINE)
    # Otherwise XLA draws these anew for every second.
    shift, kept = jax.lax.optimization_barrier((shift, kept))
    return jnp.asarray((clip + shift) * kept)


def _commonest_channels(recordings: Sequence[Recording], wanted: Sequence[str]) -> tuple[str, ...]:
    layouts: Counter[tuple[str, ...]] = Counter()
    for recording in recordings:
        with suppress(BnnoodError):  # It is reported when the recording is prepared.
            layouts[derive(recording, wanted).names] += 1
    return max(layouts, key=layouts.__getitem__, default=())


def _live_channels(windows: np.ndarray) -> np.ndarray:
    return windows[windows[..., -1] > 0][:, None]


def _live_with_and_without_baseline(windows: np.ndarray) -> np.ndarray:
    """If all had one, its flag would not vary, and normalising would blow up its absence."""
    live = _live_channels(windows)
    live[np.random.RandomState(0).rand(len(live)) < _WITHOUT_BASELINE, :, RELATIVE] = 0
    return live


WAVEFORMS = NetworkInput(False, choose_channels, as_waveforms, augment, mix=splice)
SPECTRA = NetworkInput(
    True, _commonest_channels, as_spectra, _augment_spectra, without_padding=_live_channels
)
BASELINED_SPECTRA = SPECTRA._replace(
    prepare=as_baselined_spectra,
    augment=_augment_baselined,
    without_padding=_live_with_and_without_baseline,
    takes_baseline=True,
)
