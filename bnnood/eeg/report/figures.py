"""BUNDL's two figures: the seizure probability over time, and the onset zone on the scalp."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch
from scipy.interpolate import RBFInterpolator

from bnnood.eeg.electrodes import map_position
from bnnood.eeg.events import Event, runs, to_mask
from bnnood.eeg.onset_zone import accepted

_LINE, _GIVEN, _PREDICTED, _BOTH = "#00457a", "#a9d3f0", "#f6b3a0", "#b79bd6"
_MOST_POINTS = 4000
_HEAD = 1.2


def timelines(
    panels: Mapping[str, tuple[np.ndarray, Sequence[Event], Sequence[Event] | None]],
    threshold: float,
    span: tuple[int, int] | None = None,
) -> Figure:
    """Each panel has a probability for each second, the predicted events and the given ones."""
    figure = Figure(figsize=(9, 0.7 + 1.7 * len(panels)), layout="constrained")
    rows = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, (probability, predicted, given)) in zip(rows, panels.items(), strict=True):
        start, stop = span or (0, len(probability))
        unit, name = (3600, "hours") if stop - start > 7200 else (1, "seconds")
        found, marked = (to_mask(events or [], len(probability)) for events in (predicted, given))
        for colour, mask in ((_GIVEN, marked), (_PREDICTED, found), (_BOTH, marked & found)):
            spans = [(a / unit, (b - a) / unit) for a, b in runs(mask)]
            axes.broken_barh(spans, (0, 1), color=colour, linewidth=0.5)
        # A long recording shows each stretch's peak, so that no brief seizure falls between points.
        edges = np.arange(start, stop, -(-(stop - start) // _MOST_POINTS))
        peaks = np.maximum.reduceat(probability[:stop], edges)
        axes.plot((edges + 0.5) / unit, peaks, color=_LINE, linewidth=1, label="probability")
        axes.axhline(threshold, color="grey", linestyle=":", label="threshold")
        axes.set(xlim=(start / unit, stop / unit), ylim=(-0.02, 1.02), ylabel="P(seizure)")
        axes.set_title(title, loc="left", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel(name)
    shades = {"predicted": _PREDICTED} | ({} if given is None else {"given": _GIVEN, "both": _BOTH})
    keys = axes.get_legend_handles_labels()[0] + [
        Patch(color=c, label=n) for n, c in shades.items()
    ]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


def scalp_maps(
    panels: Mapping[str, tuple[Mapping[str, float], Collection[str]]], columns: int = 3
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
    figure.colorbar(image, ax=grid.tolist(), shrink=0.7 / rows, label="onset-zone score")
    return figure


def _plot_scalp(axes: Any, scores: Mapping[str, float], true_zone: Collection[str]) -> Any:
    places = np.array([map_position(name) for name in scores])
    side = np.linspace(-_HEAD, _HEAD, 120)
    pixels = np.stack(np.meshgrid(side, side), axis=-1).reshape(-1, 2)
    heat = RBFInterpolator(places, list(scores.values()))(pixels).reshape(len(side), -1)
    extent = (-_HEAD, _HEAD) * 2
    image = axes.imshow(heat, cmap="Reds", vmin=0, vmax=1, extent=extent, origin="lower")
    image.set_clip_path(axes.add_patch(Circle((0, 0), _HEAD, fill=False, linewidth=1.5)))
    axes.plot([-0.14, 0, 0.14], [_HEAD, _HEAD + 0.16, _HEAD], color="black", linewidth=1.5)
    for name, place in zip(scores, places, strict=True):
        face, ink = ("black", "white") if name in true_zone else ("white", "black")
        axes.add_patch(Circle(place, 0.115, facecolor=face, edgecolor="grey", linewidth=0.5))
        axes.text(*place, name, color=ink, fontsize=6.5, ha="center", va="center")
    for x, word in ((-_HEAD, "left"), (_HEAD, "right")):
        axes.text(x, -_HEAD, word, color="grey", fontsize=8, ha="center")
    if true_zone:
        correct = max(scores, key=lambda name: scores[name]) in accepted(true_zone, lenient=False)
        word, colour = ("correct", "#008a4f") if correct else ("incorrect", "#c00000")
        axes.text(-1.4, 1.3, f"\u25cf {word}", color=colour, fontsize=10)
    axes.set(xlim=(-1.4, 1.4), ylim=(-1.3, 1.45))
    return image
