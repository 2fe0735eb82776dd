"""Figures about scores and flags. They use no global matplotlib state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bnnood.runtime.storage import PathLike, atomic_path

ORDINARY, UNUSUAL = "#0072B2", "#D55E00"
OUTLIER_COLOURS = (UNUSUAL, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def save_figure(figure: Figure, path: PathLike) -> None:
    with atomic_path(path) as partial:
        # By this, a command knows the figure for its own. A JPEG takes none.
        metadata = {"Software": "bnnood"} if partial.suffix == ".png" else None
        figure.savefig(partial, dpi=110, metadata=metadata)


def plain_label(name: object, longest: int = 18) -> str:
    """matplotlib would read dollar signs as mathematics, and its font lacks many scripts."""
    text = "".join(c if c.isprintable() and ord(c) < 0x500 else "?" for c in str(name))
    return text[:longest].replace("$", r"\$")


def plot_scores(axes: Any, score_sets: Mapping[str, np.ndarray]) -> None:
    """Histograms, the first set filled. The axis ends where the scores thin out."""
    ordinary, *others = score_sets.values()
    low = min(np.quantile(scores, 0.002) for scores in score_sets.values())
    usual = np.quantile(ordinary, 0.995)
    high = max(usual, *(np.quantile(scores, 0.98) for scores in others))
    high = max(min(high, usual + 2 * (usual - low)), low + 1e-6 * (1 + abs(low)))
    edges = np.linspace(low, high, 41)
    for colour, (name, scores) in zip(
        (ORDINARY, *OUTLIER_COLOURS), score_sets.items(), strict=False
    ):
        shares = np.histogram(scores.clip(low, high), edges)[0] / len(scores)
        style = {"fill": True, "alpha": 0.35} if colour == ORDINARY else {"linewidth": 1.5}
        axes.stairs(shares, edges, color=colour, label=name, **style)
    axes.set(xlabel="score (the last bar includes all higher)", ylabel="share of inputs")
    axes.spines[["top", "right"]].set_visible(False)


def distributions(scores: np.ndarray, p_values: np.ndarray, calibration: np.ndarray) -> Figure:
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    plot_scores(left, {"calibration data": calibration, "this batch": scores})
    edges = np.linspace(0, 1, min(20, max(2, len(calibration) // 10)) + 1)
    right.stairs(np.diff(edges), edges, fill=True, alpha=0.35, color=ORDINARY, label="if ordinary")
    shares = np.histogram(p_values, edges)[0] / len(p_values)
    right.stairs(shares, edges, color=UNUSUAL, linewidth=1.5, label="this batch")
    right.set(xlabel="p-value", ylabel="share of inputs")
    right.spines[["top", "right"]].set_visible(False)
    left.legend(frameon=False)
    right.legend(frameon=False)
    return figure


def gallery(panels: Mapping[str, Sequence[np.ndarray]], columns: int = 24) -> Figure:
    """Small grey images in a titled block for each panel."""
    heights = [max(1, -(-len(images) // columns)) for images in panels.values()]
    figure = Figure(figsize=(9, 0.38 * sum(heights) + 0.45 * len(panels)), layout="constrained")
    blocks = figure.subplots(len(panels), height_ratios=heights, squeeze=False)[:, 0]
    for axes, height, (title, images) in zip(blocks, heights, panels.items(), strict=True):
        for index, image in enumerate(images):
            row, column = divmod(index, columns)
            axes.imshow(image, cmap="gray_r", extent=(column, column + 0.88, row + 0.88, row))
        axes.set(xlim=(0, columns), ylim=(height, 0))
        axes.set_title(title, loc="left", fontsize=11)
        axes.set_axis_off()
    return figure
