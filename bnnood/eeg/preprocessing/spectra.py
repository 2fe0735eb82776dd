"""Each second of each channel as a few numbers in microvolts: its spectrum, rhythm and shape."""

from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

RATE = 128
MARGIN = 2
"""Whole seconds that the windows reach beyond their own second."""
TOP_FREQUENCY = 40
EDGES = (1, 2, 3, 4, 6, 8, 10, 13, 17, 22, 30, TOP_FREQUENCY)
"""Of the bands, in Hz."""
BANDS = len(EDGES) - 1
SHAPES = 9
LEAST_POWER = 0.01
_LAGS = slice(RATE // 16, 3 * RATE // 4)
"""The periods of rhythms from 1.3 to 16 Hz, in samples."""


class Spectra(NamedTuple):
    """Each has the leading axes `(seconds, channels)`."""

    power: np.ndarray
    """In each band, in squared microvolts."""
    mains: np.ndarray
    """The power near 50 and 60 Hz."""
    shape: np.ndarray
    """Measures that do not depend on the amplitude."""


def spectra_of(traces: np.ndarray) -> Spectra:
    """Of `(channels, samples)` at `RATE`, less `MARGIN` seconds at either end."""
    frequencies, spectrum = _spectrum(traces, 2)
    power = np.square(np.abs(spectrum))
    in_band = np.digitize(frequencies, EDGES)[:, None] == np.arange(1, BANDS + 1)
    is_mains = (np.abs(frequencies - 50) <= 1.5) | (np.abs(frequencies - 60) <= 1.5)
    is_eeg = in_band.any(axis=1)
    shape = [*_waveform(spectrum * is_eeg), *_rhythm(traces)]
    return Spectra(power @ np.float32(in_band), power @ np.float32(is_mains), np.stack(shape, -1))


def _spectrum(traces: np.ndarray, seconds: int) -> tuple[np.ndarray, np.ndarray]:
    """Of a window centred on each second, scaled so that the squares add up to the variance."""
    length = seconds * RATE
    first = MARGIN * RATE + (RATE - length) // 2
    count = traces.shape[1] // RATE - 2 * MARGIN
    windows = sliding_window_view(traces, length, axis=1)[:, first::RATE][:, :count].swapaxes(0, 1)
    taper = scipy.signal.windows.hann(length, sym=False)
    taper = np.float32(taper * np.sqrt(2 / (length * np.sum(taper**2))))
    centred = windows - windows.mean(axis=-1, keepdims=True)
    return scipy.fft.rfftfreq(length, 1 / RATE), scipy.fft.rfft(centred * taper)


def _waveform(spectrum: np.ndarray) -> list[np.ndarray]:
    """How spiky and lopsided the wave is, and how spiky its steps are."""
    wave = scipy.fft.irfft(spectrum)
    wave /= np.sqrt(np.mean(wave * wave, axis=-1, keepdims=True)) + 1e-12
    squares = wave * wave
    kurtosis = np.mean(squares * squares, axis=-1)
    skewness = np.mean(squares * wave, axis=-1)
    steps = np.square(np.diff(wave))
    step_kurtosis = np.mean(steps * steps, axis=-1) / (np.mean(steps, axis=-1) ** 2 + 1e-12)
    return [np.log(kurtosis + 1), np.abs(skewness), np.log(step_kurtosis + 1)]


def _rhythm(traces: np.ndarray) -> list[np.ndarray]:
    """How periodic four seconds are, with and without the slope that all EEG has."""
    frequencies, spectrum = _spectrum(traces, 4)
    power = np.square(np.abs(spectrum)) * ((frequencies >= 1) & (frequencies < 30)) + 1e-12
    measures = []
    for weighted in (power, power * np.float32(frequencies + 1) ** 1.5):
        shares = weighted / weighted.sum(axis=-1, keepdims=True)
        correlation = scipy.fft.irfft(shares)
        measures.append(correlation[..., _LAGS].max(axis=-1) / correlation[..., 0])
        measures.append(-np.sum(shares * np.log(shares + 1e-12), axis=-1))
        measures.append(np.log(np.float32(frequencies + 1))[shares.argmax(axis=-1)])
    return measures
