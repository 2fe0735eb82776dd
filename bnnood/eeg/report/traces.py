"""The EEG itself, as a clinician reads it, around an event or a doubt."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.signal
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from bnnood.eeg.events import Event
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.preprocessing.spectra import RATE, TOP_FREQUENCY
from bnnood.eeg.preprocessing.spectral_features import SpectralFeatures
from bnnood.eeg.report.figures import GIVEN, LINE, PREDICTED
from bnnood.report.figures import plain_label
from bnnood.runtime.errors import BnnoodError

_PAGE = 12
_LEAD = 4
_CONTEXT = 30
_SETTLING = 3
_MOST_CHANNELS = 24
_SCALES = (10, 20, 50, 100, 200, 500, 1000, 2000, 5000)
_BAND = scipy.signal.butter(3, (1, TOP_FREQUENCY), "bandpass", fs=RATE, output="sos")


def features_to_draw(prepared: PreparedRecording) -> SpectralFeatures | None:
    """A version 1 model may take channels from which no derivation can be made."""
    try:
        return prepared.features or SpectralFeatures(prepared.recording)
    except BnnoodError:
        return None


def trace_figure(
    features: SpectralFeatures,
    probability: np.ndarray,
    span: tuple[int, int],
    given: Sequence[Event],
) -> Figure:
    """Two pages at one scale, the span's start and its middle or end, over the probability."""
    start, stop = span
    firsts = [int(np.clip(start - _LEAD, 0, max(0, len(features) - _PAGE)))]
    later = max(firsts[0] + _PAGE, (start + stop - _PAGE) // 2)
    firsts += [later] if later + _LEAD <= len(features) else []
    pages = [_filtered(features, first, min(first + _PAGE, len(features))) for first in firsts]
    names = features.channels[:_MOST_CHANNELS]
    usual = 1.5 * np.quantile(np.abs(np.hstack(pages)), 0.98)
    spacing = next((scale for scale in _SCALES if scale >= usual), _SCALES[-1])

    height = max(1.8, 0.19 * len(names))
    figure = Figure(figsize=(10, height + 1.2), layout="constrained")
    grid = figure.add_gridspec(2, len(pages), height_ratios=(height, 0.5))
    for column, (first, traces) in enumerate(zip(firsts, pages, strict=True)):
        axes = figure.add_subplot(grid[0, column])
        _plot_page(axes, traces / spacing, first, span)
        labels = [plain_label(name) if column == 0 else "" for name in names]
        axes.set_yticks(range(len(names)), labels, fontsize=7)
    _plot_scale_bar(axes, first + _PAGE, len(names), spacing)
    _plot_probability(figure.add_subplot(grid[1, :]), probability, span, given, firsts)
    return figure


def clock(seconds: float) -> str:
    whole = int(seconds)
    return f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02}"


def _filtered(features: SpectralFeatures, start: int, stop: int) -> np.ndarray:
    first, last = max(0, start - _SETTLING), min(len(features), stop + _SETTLING)
    traces = scipy.signal.sosfiltfilt(_BAND, features.traces(first, last)[0][:_MOST_CHANNELS])
    return traces[:, (start - first) * RATE : (stop - first) * RATE]


def _plot_page(axes: Any, traces: np.ndarray, first: int, span: tuple[int, int]) -> None:
    """The axis points down, so that negative is up, as is the custom."""
    time = first + np.arange(traces.shape[1]) / RATE
    axes.plot(time, (traces + np.arange(len(traces))[:, None]).T, color="black", linewidth=0.4)
    axes.axvspan(*span, color=PREDICTED, alpha=0.2, linewidth=0)
    axes.set(xlim=(first, first + _PAGE), ylim=(len(traces) + 1.2, -1))
    axes.xaxis.set(major_locator=MultipleLocator(2), minor_locator=MultipleLocator(1))
    axes.grid(axis="x", which="both", color="0.85", linewidth=0.5)
    _label_time(axes)
    axes.tick_params(axis="y", length=0)
    axes.spines[:].set_visible(False)


def _plot_scale_bar(axes: Any, end: int, channels: int, microvolts: int) -> None:
    left, bottom = end - 1.2, channels + 1
    axes.plot([left, left, left + 1], [bottom - 1, bottom, bottom], color="#c00000", linewidth=1.5)
    words = f"{microvolts} \N{MICRO SIGN}V, 1 s "
    axes.text(left, bottom, words, color="#c00000", fontsize=8, ha="right", va="bottom")


def _plot_probability(
    axes: Any,
    probability: np.ndarray,
    span: tuple[int, int],
    given: Sequence[Event],
    firsts: list[int],
) -> None:
    start, stop = max(0, span[0] - _CONTEXT), min(len(probability), span[1] + _CONTEXT)
    axes.axvspan(*span, ymin=0.5, color=PREDICTED, linewidth=0)
    for event in given:
        axes.axvspan(event.onset, event.offset, ymax=0.5, color=GIVEN, linewidth=0)
    axes.broken_barh([(first, _PAGE - 0.3) for first in firsts], (1.1, 0.1), color="black")
    axes.plot(np.arange(start, stop) + 0.5, probability[start:stop], color=LINE, linewidth=1)
    axes.set(xlim=(start, stop), ylim=(-0.05, 1.2), yticks=(0, 1))
    axes.set_ylabel("P(seizure)", fontsize=7)
    _label_time(axes)
    axes.spines[["top", "right"]].set_visible(False)


def _label_time(axes: Any) -> None:
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)))
    axes.tick_params(labelsize=7)
