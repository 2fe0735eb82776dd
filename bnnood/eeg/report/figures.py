"""The seizure probability over time, the onset zone on the scalp, and each patient's scores."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch
from scipy.interpolate import RBFInterpolator

from bnnood.eeg.channels.electrodes import map_position
from bnnood.eeg.events import Event, runs, to_mask
from bnnood.eeg.report.clock import Clock
from bnnood.eeg.training.onset_zone import accepted
from bnnood.report.figures import plain_label

LINE, GIVEN, PREDICTED, _BOTH = "#00457a", "#a9d3f0", "#f6b3a0", "#b79bd6"
_MARKED = {"unreadable": "#555555", "unfamiliar": "#e69f00", "no baseline": "#009e73"}
_MOST_POINTS = 4000
_HEAD = 1.2
_RIM = 1.15
"""Where the sites below the head's equator are drawn."""


def timelines(
    panels: Mapping[str, tuple[np.ndarray, Sequence[Event], Sequence[Event] | None]],
    threshold: float,
    marked: Mapping[str, np.ndarray] | None = None,
    clock: Clock | None = None,
) -> Figure:
    """Each panel has a probability for each second, the predicted events and the given ones.

    `marked` holds the seconds that are "unreadable", "unfamiliar" or have "no baseline".
    """
    bands = {name: mask for name, mask in (marked or {}).items() if mask.any()}
    figure = Figure(figsize=(9, 0.7 + 1.7 * len(panels)), layout="constrained")
    rows = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, (probability, predicted, given)) in zip(rows, panels.items(), strict=True):
        stop = len(probability)
        unit, name = (3600, "hours") if stop > 7200 else (1, "seconds")
        found, known = (to_mask(events or [], stop) for events in (predicted, given))
        for colour, mask in ((GIVEN, known), (PREDICTED, found), (_BOTH, known & found)):
            axes.broken_barh(_spans(mask, unit), (0, 1), color=colour, linewidth=0.5)
        for level, (kind, mask) in enumerate(bands.items()):
            band = (1.04 + 0.08 * level, 0.07)
            axes.broken_barh(_spans(mask, unit), band, color=_MARKED[kind], linewidth=0.5)
        # A long recording shows each stretch's peak, so that no brief seizure falls between points.
        edges = np.arange(0, stop, -(-stop // _MOST_POINTS))
        peaks = np.maximum.reduceat(probability, edges)
        if "unreadable" in bands:  # A gap in the line, since zero would read as quiet.
            peaks = np.where(np.minimum.reduceat(bands["unreadable"], edges), np.nan, peaks)
        axes.plot((edges + 0.5) / unit, peaks, color=LINE, linewidth=1, label="probability")
        axes.axhline(threshold, color="grey", linestyle=":", label="threshold")
        top = 1.02 + 0.09 * len(bands)
        axes.set(xlim=(0, stop / unit), ylim=(-0.02, top), ylabel="P(seizure)")
        axes.set_title(title, loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(name)
    if clock is not None and clock.start is not None:
        ticks = clock.round_times(stop)
        labels = [clock.day_and_time(tick).replace(", ", "\n") for tick in ticks]
        axes.set_xticks(np.divide(ticks, unit), labels)
        axes.set_xlabel("clock time")
    shades = {"predicted": PREDICTED} | ({} if given is None else {"given": GIVEN, "both": _BOTH})
    shades |= {kind: _MARKED[kind] for kind in bands}
    keys = axes.get_legend_handles_labels()[0] + [
        Patch(color=c, label=n) for n, c in shades.items()
    ]
    figure.legend(
        handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, fontsize=9
    )
    return figure


def patient_scores(by_patient: Mapping[str, Any]) -> Figure:
    """From each patient's SzCORE scores."""
    panels = {
        "seizures found": ("event", "sensitivity"),
        "their seconds found": ("sample", "sensitivity"),
        "false alarms a day": ("event", "false_alarms_per_day"),
    }
    height = min(1 + 0.2 * len(by_patient), 60)
    figure = Figure(figsize=(9, height), layout="constrained")
    columns = figure.subplots(1, len(panels), sharey=True)
    for axes, (title, (kind, measure)) in zip(columns, panels.items(), strict=True):
        values = [own[kind][measure] for own in by_patient.values()]
        axes.plot(values, range(len(values)), "o", color=LINE, clip_on=False)
        axes.set(title=title, xlim=(0, np.nanmax([1, *values])), ylim=(len(values), -1))
        axes.grid(axis="y", color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
    columns[0].set_yticks(range(len(by_patient)), map(plain_label, by_patient), fontsize=8)
    return figure


def scalp_maps(
    panels: Mapping[str, tuple[Mapping[str, float], Collection[str]]],
    columns: int = 3,
    label: str = "onset-zone score",
) -> Figure:
    """Each panel has a score for each electrode, and the true zone, which may be empty."""
    columns = min(columns, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(3.2 * columns + 0.9, 3.5 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in grid:
        axes.set_axis_off()
    for axes, (title, (scores, true_zone)) in zip(grid, panels.items(), strict=False):
        image = _plot_scalp(axes, scores, true_zone)
        axes.set_title(title, fontsize=10)
    figure.colorbar(image, ax=grid.tolist(), shrink=0.7 / rows, label=label)
    return figure


def _spans(mask: np.ndarray, unit: int) -> list[tuple[float, float]]:
    return [(start / unit, (stop - start) / unit) for start, stop in runs(mask)]


def _interpolated(places: np.ndarray, values: list[float], pixels: np.ndarray) -> np.ndarray:
    """A thin plate needs electrodes that do not stand in one line."""
    is_spread = np.linalg.matrix_rank(places - places[0], tol=1e-6) == 2
    kernel = "thin_plate_spline" if is_spread else "linear"
    return RBFInterpolator(places, values, kernel=kernel, smoothing=1e-6)(pixels)


def _plot_scalp(axes: Any, scores: Mapping[str, float], true_zone: Collection[str]) -> Any:
    places = np.array([map_position(name) for name in scores])
    places /= np.maximum(1, np.linalg.norm(places, axis=1, keepdims=True) / _RIM)
    shaded = accepted(true_zone, lenient=False)
    side = np.linspace(-_HEAD, _HEAD, 120)
    pixels = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    heat = _interpolated(places, list(scores.values()), pixels).reshape(len(side), -1)
    extent = (-_HEAD, _HEAD) * 2
    image = axes.imshow(heat, cmap="Reds", vmin=0, vmax=1, extent=extent, origin="lower")
    image.set_clip_path(axes.add_patch(Circle((0, 0), _HEAD, fill=False, linewidth=1.5)))
    axes.plot([-0.14, 0, 0.14], [_HEAD, _HEAD + 0.16, _HEAD], color="black", linewidth=1.5)
    for name, place in zip(scores, places, strict=True):
        face, ink = ("black", "white") if name in shaded else ("white", "black")
        axes.add_patch(Circle(place, 0.115, facecolor=face, edgecolor="grey", linewidth=0.5))
        axes.text(*place, name, color=ink, fontsize=6.5, ha="center", va="center")
    for x, word in ((-_HEAD, "left"), (_HEAD, "right")):
        axes.text(x, -_HEAD, word, color="grey", fontsize=8, ha="center")
    if true_zone:
        correct = max(scores, key=lambda name: scores[name]) in shaded
        word, colour = ("correct", "#008a4f") if correct else ("incorrect", "#c00000")
        axes.text(-1.4, 1.3, f"\u25cf {word}", color=colour, fontsize=10)
    axes.set(xlim=(-1.4, 1.4), ylim=(-1.3, 1.45))
    return image
