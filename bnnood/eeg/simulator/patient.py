"""A simulated patient: dipoles inside a spherical head, seen by 19 electrodes.

Each source's time course has about unit amplitude while it is on.
"""

from typing import NamedTuple

import numpy as np
import scipy.signal

from bnnood.eeg.channels.electrodes import ELECTRODES, direction
from bnnood.eeg.events import Event

NOISE_LEVELS = {1: 0.6, 2: 1.0, 3: 1.5, 4: 2.2}
"""The size of everything else, relative to the seizure."""
_SCALP = np.array([direction(electrode) for electrode in ELECTRODES])
_BACKGROUND_SOURCES = 16
_SEIZURE_MICROVOLTS = 70
RATE = 256
Rng = np.random.Generator


class Patient(NamedTuple):
    """Each field of 19 numbers is how strongly the electrodes see one source."""

    focus: np.ndarray
    spread: np.ndarray
    irritable: np.ndarray
    background: np.ndarray
    alpha_frequency: float
    seizure_frequency: float
    gain: float

    @property
    def onset_zone(self) -> tuple[str, ...]:
        """The electrodes that see the focus at half its peak or more."""
        return tuple(np.array(ELECTRODES)[self.focus >= 0.5].tolist())


def make_patient(rng: Rng) -> Patient:
    place = _SCALP[rng.integers(len(_SCALP))] + rng.normal(0, 0.15, 3)
    return Patient(
        focus=_field(place, 0.6),
        spread=_field(place + rng.normal(0, 0.5, 3), 0.45),
        irritable=_field(_anywhere(rng), 0.7),
        background=np.array([_field(_anywhere(rng), 0.55) for _ in range(_BACKGROUND_SOURCES)]),
        alpha_frequency=rng.uniform(8.5, 11.5),
        seizure_frequency=rng.uniform(4, 8),
        gain=rng.lognormal(0, 0.3),
    )


def record(rng: Rng, patient: Patient, seconds: int, noise_level: int) -> tuple[np.ndarray, Event]:
    """Average-referenced microvolts `(19, samples)` with one seizure, and that seizure."""
    samples = seconds * RATE
    length = int(rng.integers(20, min(100, seconds // 3) + 1))
    onset = int(rng.integers(5, seconds - length - 4))
    offset = onset + length
    rhythm = discharge(
        rng, samples, onset, offset, patient.seizure_frequency * rng.uniform(0.9, 1.1)
    )
    spreading = during(samples, onset + rng.uniform(0.2, 0.5) * length, offset, ramp=4)
    seizure = np.outer(patient.focus, rhythm)
    seizure += np.outer(patient.spread, 0.6 * np.roll(rhythm, RATE // 30) * spreading)
    noise = _background(rng, patient, samples) + _artefacts(rng, patient, seconds, onset, offset)
    size = _SEIZURE_MICROVOLTS * rng.uniform(0.7, 1.3)
    scalp = patient.gain * (size * seizure + NOISE_LEVELS[noise_level] * noise)
    return scalp - scalp.mean(axis=0), Event(onset, offset, patient.onset_zone)


def _background(rng: Rng, patient: Patient, samples: int) -> np.ndarray:
    activity = [band_noise(rng, samples, 0.5, 45, slope=0.7) for _ in patient.background]
    band = (patient.alpha_frequency - 1, patient.alpha_frequency + 1)
    alpha = band_noise(rng, samples, *band) * waxing(rng, samples, 0.5)
    return (
        18 * patient.background.T @ activity * waxing(rng, samples, 0.1)
        + 12 * np.outer(_field(np.array([0, -1, 0.3]), 0.5), alpha)
        + 3 * rng.standard_normal((len(_SCALP), samples))
    )


def _artefacts(rng: Rng, patient: Patient, seconds: int, onset: int, offset: int) -> np.ndarray:
    """Muscle and slowing cluster around the seizure, where they mislead an annotator."""
    samples = seconds * RATE

    def episodes(a_minute: float, shortest: float, longest: float) -> np.ndarray:
        starts = rng.uniform(0, seconds, rng.poisson(a_minute * seconds / 60))
        gains = [during(samples, s, s + rng.uniform(shortest, longest)) for s in starts]
        return np.max([np.zeros(samples), *gains], axis=0)

    before = during(samples, onset - rng.uniform(15, 35), onset + rng.uniform(0, 10))
    after = during(samples, offset - rng.uniform(0, 10), offset + rng.uniform(5, 30))
    tense = np.max([before, after, episodes(0.2, 10, 40)], axis=0)
    slow = np.maximum(during(samples, offset, offset + rng.uniform(5, 30)), episodes(0.2, 5, 30))
    sources = [
        (_field(np.array([side, 0.3, 0]), 0.6), 45 * tense * band_noise(rng, samples, 15, 90))
        for side in (-1, 1)
    ] + [
        (_field(np.array([0, 1, -0.2]), 0.7), 120 * bumps(rng, samples, 0.15, 0.4)),
        (patient.irritable, 90 * bumps(rng, samples, 6, 0.06) * episodes(0.6, 2, 8)),
        (_field(_anywhere(rng), 0.3), 30 * slow * band_noise(rng, samples, 1, 3)),
    ]
    fields, courses = map(np.array, zip(*sources, strict=True))
    return fields.T @ courses


def _field(towards: np.ndarray, radius: float) -> np.ndarray:
    """The potentials of a radial dipole in a uniform medium, as a share of the largest."""
    axis = towards / np.linalg.norm(towards)
    gaps = _SCALP - radius * axis
    potentials = gaps @ axis / np.linalg.norm(gaps, axis=1) ** 3
    return potentials / np.abs(potentials).max()


def _anywhere(rng: Rng) -> np.ndarray:
    right, front, up = rng.normal(size=3)
    return np.array([right, front, abs(up)])


def band_noise(rng: Rng, samples: int, low: float, high: float, slope: float = 0) -> np.ndarray:
    """Gaussian noise between two frequencies, whose amplitude falls as frequency ** -slope."""
    frequencies = np.fft.rfftfreq(samples, 1 / RATE)
    inside = (frequencies >= low) & (frequencies <= high)
    spectrum = np.zeros(len(frequencies), complex)
    spectrum[inside] = rng.normal(size=(inside.sum(), 2)) @ [1, 1j] / frequencies[inside] ** slope
    wave = np.fft.irfft(spectrum, samples)
    return wave / wave.std()


def waxing(rng: Rng, samples: int, depth: float) -> np.ndarray:
    """A positive gain that drifts over some seconds."""
    knots = rng.normal(size=samples // (4 * RATE) + 2)
    return np.exp(depth * np.interp(np.arange(samples) / (4 * RATE), range(len(knots)), knots))


def during(samples: int, start: float, stop: float, ramp: float = 1.0) -> np.ndarray:
    """A gain of 1 between two times, and 0 outside them, with ramps inside."""
    time = np.arange(samples) / RATE
    return np.clip(np.minimum(time - start, stop - time) / ramp, 0, 1)


def discharge(rng: Rng, samples: int, start: float, stop: float, frequency: float) -> np.ndarray:
    """Rhythmic spikes and slow waves, which grow and slow down as a seizure goes on."""
    progress = np.clip((np.arange(samples) / RATE - start) / (stop - start), 0, 1)
    phase = np.cumsum(frequency * (1 - 0.45 * progress) * waxing(rng, samples, 0.06)) / RATE
    spike = np.exp(-0.5 * np.square((phase % 1 - 0.5) / 0.06))
    wave = np.sin(2 * np.pi * phase) + rng.uniform(1, 2.5) * (spike - spike.mean())
    growth = np.interp(progress, (0, 0.25, 1), (0.6, 1, 1))
    return wave / wave.std() * growth * waxing(rng, samples, 0.2) * during(samples, start, stop)


def bumps(rng: Rng, samples: int, per_second: float, width: float) -> np.ndarray:
    """Gaussian bumps of this many seconds, at random times: blinks, or spikes."""
    impulses = (rng.random(samples) < per_second / RATE) * rng.uniform(0.7, 1.3, samples)
    shape = scipy.signal.windows.gaussian(round(width * RATE), width * RATE / 6)
    return scipy.signal.oaconvolve(impulses, shape, "same")
