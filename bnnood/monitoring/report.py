"""The trend report: four charts over the batches, what has moved, and the oddest inputs."""

from itertools import islice
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from bnnood.monitoring.trend import BAND, Trend, in_words
from bnnood.report.figures import ORDINARY, UNUSUAL, plain_label
from bnnood.report.page import figure_url, image_url, write_page
from bnnood.runtime.storage import PathLike

_MOST_POINTS = 400
_MOST_STRETCHES = 75
_POOLED_INPUTS = 30
"""Batches that are smaller are drawn together."""
_ROWS = 8
_ODDITIES = 12
_LISTED_BATCHES = 14
_GREY = "#56606b"
_JPEG_START = b"\xff"
"""No UTF-8 text has this byte."""


def write_trend(trend: Trend, path: PathLike) -> None:
    oddities = [
        oddity._asdict()
        | {
            "batch": trend.batches[oddity.batch].name,
            **_shown(oddity.thumbnail),
        }
        for oddity in trend.oddities()[:_ODDITIES]
    ]
    write_page(
        path,
        "monitoring/report.html.jinja",
        headline=trend.headline,
        name=f"a stream of {sum(batch.inputs for batch in trend.batches):,} inputs",
        trend=trend,
        chart=figure_url(trend_figure(trend)) if trend.batches else None,
        band=BAND,
        in_words=in_words,
        has_measures=bool(trend.changes()),
        moved=trend.moved(),
        oddities=oddities,
        listed=trend.batches[: -_LISTED_BATCHES - 1 : -1],
    )


def _shown(thumbnail: bytes) -> dict[str, str]:
    if thumbnail.startswith(_JPEG_START):
        return {"thumbnail": image_url(thumbnail, "jpeg"), "text": ""}
    return {"thumbnail": "", "text": thumbnail.decode(errors="replace")}


def trend_figure(trend: Trend) -> Figure:
    stretches = _edges(trend, trend.first_detailed, _MOST_STRETCHES)
    changes = dict(islice(trend.effects(stretches).items(), _ROWS))
    heights = [2.0, 1.7, 1.5] + [0.45 + 0.21 * len(changes)] * bool(changes)
    figure = Figure(figsize=(9, sum(heights) + 0.3), layout="constrained")
    panels = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    edges = _edges(trend, 0, _MOST_POINTS)
    _plot_evidence(panels[0], trend)
    _plot_share(panels[1], trend, edges)
    _plot_size(panels[2], trend, edges)
    if changes:
        _plot_changes(panels[3], stretches, changes)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        _mark_events(axes, trend)
    for axes in panels[:2]:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=4, frameon=False, fontsize=9)

    names = [plain_label(batch.name, 22) for batch in trend.batches]
    most_ticks = int(np.clip(85 // (max(map(len, names)) + 3), 2, 10))
    panels[-1].set_xlim(-0.5, len(names) - 0.5)
    panels[-1].xaxis.set_major_locator(MaxNLocator(most_ticks, integer=True, min_n_ticks=1))
    panels[-1].xaxis.set_major_formatter(
        FuncFormatter(lambda x, _: names[int(x)] if 0 <= x < len(names) else "")
    )
    return figure


def _edges(trend: Trend, first: int, most: int) -> np.ndarray:
    """Of stretches of batches, so that there are few enough, and none is too small to read."""
    inputs = trend.column("inputs")[first:]
    step = max(np.ceil(len(inputs) / most), min(_POOLED_INPUTS // inputs.mean(), len(inputs) // 10))
    return first + np.linspace(0, len(inputs), int(len(inputs) // step) + 1).round().astype(int)


def _plot_evidence(axes: Any, trend: Trend) -> None:
    thresholds = np.array([1 / life.level for life in trend.lives])[trend.lives_of_batches()]
    top = thresholds.max() * 1e3
    evidence = trend.column("evidence").clip(0.01, top)
    places = np.arange(len(evidence))
    axes.stairs(
        thresholds,
        np.arange(len(places) + 1) - 0.5,
        baseline=None,
        color=UNUSUAL,
        linestyle="--",
        label="threshold",
    )
    for life in np.unique(trend.lives_of_batches()):
        own = trend.lives_of_batches() == life
        axes.plot(places[own], evidence[own], color=ORDINARY, marker="." if len(own) < 60 else "")
    axes.set(yscale="log", ylim=(0.005, 3 * top))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(FuncFormatter(lambda y, _: f"{y:,.0f}" if y >= 1 else f"{y:g}"))
    axes.set_title("Evidence of a change", loc="left", fontsize=11)


def _plot_share(axes: Any, trend: Trend, edges: np.ndarray) -> None:
    flagged, inputs, counted = (
        np.add.reduceat(trend.column(name), edges[:-1]) for name in ("flagged", "inputs", "counted")
    )
    share, (low, high) = flagged / inputs, trend.band(counted)
    axes.stairs(
        high, edges - 0.5, baseline=low, fill=True, alpha=0.18, color=ORDINARY, label="usual"
    )
    _plot_points(axes, edges, share, np.where(share > high, UNUSUAL, ORDINARY))
    axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    top = max(share.max(), high.max())
    axes.set_ylim(-0.04 * top, 1.08 * top)
    axes.set_title(f"Share flagged at {trend.flag_level:.0%}", loc="left", fontsize=11)


def _plot_size(axes: Any, trend: Trend, edges: np.ndarray) -> None:
    sizes = np.add.reduceat(trend.column("size"), edges[:-1]) / np.diff(edges)
    _plot_points(axes, edges, sizes, ORDINARY)
    top = max(sizes.max(), 1)
    axes.set_ylim(-0.04 * top, 1.08 * top)
    axes.set_title("Size of the shift, in standard deviations", loc="left", fontsize=11)


def _plot_points(axes: Any, edges: np.ndarray, values: np.ndarray, colours: Any) -> None:
    middles = (edges[:-1] + edges[1:] - 1) / 2
    axes.plot(middles, values, color=_GREY, linewidth=0.5, alpha=0.5)
    axes.scatter(middles, values, s=7 if len(values) > 60 else 20, c=colours, zorder=3)


def _plot_changes(axes: Any, edges: np.ndarray, changes: dict[str, np.ndarray]) -> None:
    effects = np.array(list(changes.values()))
    limit = max(np.quantile(np.abs(effects), 0.99), 1)
    rows = np.arange(len(changes) + 1) - 0.5
    mesh = axes.pcolormesh(edges - 0.5, rows, effects, cmap="RdBu_r", vmin=-limit, vmax=limit)
    axes.set_yticks(range(len(changes)), [plain_label(name) for name in changes], size=9)
    axes.invert_yaxis()
    axes.figure.colorbar(mesh, cax=axes.inset_axes((1.01, 0, 0.015, 1)))
    axes.set_title("Columns and classes: the move, in standard deviations", loc="left", fontsize=11)


def _mark_events(axes: Any, trend: Trend) -> None:
    """Only the first panel's legend names them."""
    is_first = axes is axes.figure.axes[0]
    starts = sorted({batch.since for batch in trend.batches} - {-1})
    resets = [life.first for life in trend.lives[1:]]
    for places, label, style in (
        (starts, "likeliest start", {"color": UNUSUAL}),
        (resets, "reset", {"color": _GREY, "linestyle": ":"}),
    ):
        for rank, place in enumerate(places):
            named = label if is_first and not rank else None
            axes.axvline(place - 0.5, linewidth=1.2, label=named, **style)
