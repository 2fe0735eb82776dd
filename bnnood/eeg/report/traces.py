"""The EEG itself, as a clinician reads it, around an event or a doubt."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.signal
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from bnnood.eeg.events import Event
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.preprocessing.spectra import RATE, TOP_FREQUENCY
from bnnood.eeg.preprocessing.spectral_features import SpectralFeatures
from bnnood.eeg.report.clock import Clock
from bnnood.eeg.report.figures import GIVEN, LINE, PREDICTED
from bnnood.report.figures import plain_label
from bnnood.runtime.errors import BnnoodError

PAGE = 15
_HALF_PAGE = 12
"""Seconds on each of two pages that stand side by side."""
_LEAD = 4
_CONTEXT = 30
_SETTLING = 3
_MOST_CHANNELS = 32
_SCALES = (10, 20, 30, 50, 70, 100, 150, 200, 300, 500, 700, 1000, 2000, 5000)
_BAND = scipy.signal.butter(3, (1, TOP_FREQUENCY), "bandpass", fs=RATE, output="sos")


def features_to_draw(prepared: PreparedRecording) -> SpectralFeatures | None:
    """A version 1 model may take channels from which no derivation can be made."""
    try:
        return prepared.features or SpectralFeatures(prepared.recording)
    except BnnoodError:
        return None


def page_starts(extent: tuple[int, int], seconds: int) -> range:
    """Of the pages that show all of it, with a little on either side."""
    return range(max(0, extent[0] - _LEAD), min(seconds, extent[1] + _LEAD), PAGE)


def page_figures(
    features: SpectralFeatures,
    probability: np.ndarray,
    span: tuple[int, int],
    given: Sequence[Event],
    firsts: Sequence[int],
) -> Iterator[Figure]:
    """A figure for each page, all at one scale. `span` is shaded."""
    clock = Clock(features.recording.start)
    pages = [_filtered(features, first, min(first + PAGE, len(features))) for first in firsts]
    spacing = _spacing(pages)
    names = [plain_label(name) for name in features.channels[:_MOST_CHANNELS]]
    height = max(1.8, 0.22 * len(names)) + 1.2
    around = (min(span[0], firsts[0]), max(span[1], firsts[-1] + PAGE))
    for first, traces in zip(firsts, pages, strict=True):
        figure = Figure(figsize=(10, height))
        # Fixed margins keep the pages aligned, and take half the time of a layout.
        axes = figure.add_axes((0.07, 1.15 / height, 0.9, 1 - 1.2 / height))
        _plot_page(axes, traces / spacing, (first, first + PAGE), span, clock)
        axes.set_yticks(range(len(names)), names, fontsize=7)
        _plot_scale_bar(axes, first + PAGE, len(names), spacing)
        strip = figure.add_axes((0.07, 0.25 / height, 0.9, 0.55 / height))
        _plot_probability(strip, probability, span, given, around, clock)
        strip.broken_barh([(first, PAGE)], (1.1, 0.1), color="black")
        yield figure


def trace_figure(
    features: SpectralFeatures,
    probability: np.ndarray,
    span: tuple[int, int],
    given: Sequence[Event],
) -> Figure:
    """Two pages at one scale, the span's start and its middle or end, over the probability."""
    clock = Clock(features.recording.start)
    start, stop = span
    firsts = [int(np.clip(start - _LEAD, 0, max(0, len(features) - _HALF_PAGE)))]
    later = max(firsts[0] + _HALF_PAGE, (start + stop - _HALF_PAGE) // 2)
    firsts += [later] if later + _LEAD <= len(features) else []
    pages = [_filtered(features, first, min(first + _HALF_PAGE, len(features))) for first in firsts]
    names = features.channels[:_MOST_CHANNELS]
    spacing = _spacing(pages)

    height = max(1.8, 0.19 * len(names))
    figure = Figure(figsize=(10, height + 1.2), layout="constrained")
    grid = figure.add_gridspec(2, len(pages), height_ratios=(height, 0.5))
    for column, (first, traces) in enumerate(zip(firsts, pages, strict=True)):
        axes = figure.add_subplot(grid[0, column])
        _plot_page(axes, traces / spacing, (first, first + _HALF_PAGE), span, clock)
        labels = [plain_label(name) if column == 0 else "" for name in names]
        axes.set_yticks(range(len(names)), labels, fontsize=7)
    _plot_scale_bar(axes, first + _HALF_PAGE, len(names), spacing)
    strip = figure.add_subplot(grid[1, :])
    _plot_probability(strip, probability, span, given, span, clock)
    strip.broken_barh([(first, _HALF_PAGE - 0.3) for first in firsts], (1.1, 0.1), color="black")
    return figure


def _spacing(pages: Sequence[np.ndarray]) -> int:
    """The microvolts between two traces."""
    usual = 1.5 * np.median([np.quantile(np.abs(page), 0.98) for page in pages])
    return next((scale for scale in _SCALES if scale >= usual), _SCALES[-1])


def _filtered(features: SpectralFeatures, start: int, stop: int) -> np.ndarray:
    first, last = max(0, start - _SETTLING), min(len(features), stop + _SETTLING)
    traces = scipy.signal.sosfiltfilt(_BAND, features.traces(first, last)[0][:_MOST_CHANNELS])
    return traces[:, (start - first) * RATE : (stop - first) * RATE]


def _plot_page(
    axes: Any, traces: np.ndarray, page: tuple[int, int], span: tuple[int, int], clock: Clock
) -> None:
    """The axis points down, so that negative is up, as is the custom."""
    time = page[0] + np.arange(traces.shape[1]) / RATE
    axes.plot(time, (traces + np.arange(len(traces))[:, None]).T, color="black", linewidth=0.4)
    axes.axvspan(*span, color=PREDICTED, alpha=0.2, linewidth=0)
    axes.set(xlim=page, ylim=(len(traces) + 1.2, -1))
    axes.vlines(range(page[0], page[1] + 1), -1, len(traces) + 1.2, "0.85", linewidth=0.5, zorder=0)
    axes.xaxis.set_major_locator(MultipleLocator(3))
    _label_time(axes, clock)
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
    around: tuple[int, int],
    clock: Clock,
) -> None:
    start, stop = max(0, around[0] - _CONTEXT), min(len(probability), around[1] + _CONTEXT)
    axes.axvspan(*span, ymin=0.5, color=PREDICTED, linewidth=0)
    for event in (event for event in given if event.onset < stop and start < event.offset):
        axes.axvspan(event.onset, event.offset, ymax=0.5, color=GIVEN, linewidth=0)
    axes.plot(np.arange(start, stop) + 0.5, probability[start:stop], color=LINE, linewidth=1)
    axes.set(xlim=(start, stop), ylim=(-0.05, 1.2), yticks=(0, 1))
    axes.set_ylabel("P(seizure)", fontsize=7)
    _label_time(axes, clock)
    axes.spines[["top", "right"]].set_visible(False)


def _label_time(axes: Any, clock: Clock) -> None:
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock.time(seconds)))
    axes.tick_params(labelsize=7)
