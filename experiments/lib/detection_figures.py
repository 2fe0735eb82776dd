"""Pictures of a comparison between detection methods."""

import numpy as np
from matplotlib.figure import Figure

from bnnood import Result
from bnnood.report.figures import OUTLIER_COLOURS, plot_scores
from experiments.lib.ranking import roc
from experiments.lib.tables import Row, grouped, over_seeds


def scores_of(sets: dict[str, Result]) -> dict[str, list[float]]:
    return {name: result.score.tolist() for name, result in sets.items()}


def score_figure(results: dict[str, dict[str, list[float]]]) -> Figure:
    """For each method, histograms and ROC curves. Each method's first set is the ordinary one."""
    figure = Figure(figsize=(3.4 * len(results), 6), layout="constrained")
    grid = figure.subplots(2, len(results), squeeze=False)
    for (top, bottom), (method, sets) in zip(grid.T, results.items(), strict=True):
        scores = {name: np.array(values) for name, values in sets.items()}
        plot_scores(top, scores)
        top.set_title(method)
        ordinary, *others = scores.values()
        for colour, outliers in zip(OUTLIER_COLOURS, others, strict=False):
            bottom.plot(*roc(ordinary, outliers), color=colour)
        bottom.plot([0, 1], [0, 1], ":", color="grey")
        bottom.set(xlabel="ordinary inputs flagged", ylabel="outliers flagged", aspect="equal")
    legend = grid[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(legend[0]), frameon=False)
    return figure


def auroc_figure(rows: list[Row]) -> Figure:
    """A panel for each task, with a line for each method and a dot for each outlier set."""
    tasks = grouped([row for row in rows if "ood_data" in row], ["in_data"])
    methods = list(dict.fromkeys(row["method"] for row in tasks[0]))
    figure = Figure(figsize=(2 + 3.2 * len(tasks), 1.8 + 0.25 * len(methods)), layout="constrained")
    panels = figure.subplots(1, len(tasks), sharey=True, squeeze=False)[0]
    for axes, task in zip(panels, tasks, strict=True):
        for colour, part in zip(OUTLIER_COLOURS, grouped(task, ["ood_data"]), strict=False):
            means = [100 * row["auroc"] for row in over_seeds(part, ["method"])]
            axes.plot(means, methods, "o", color=colour, alpha=0.8, label=part[0]["ood_data"])
        axes.set(title=task[0]["in_data"], xlabel="AUROC, %", ylim=(len(methods) - 0.5, -0.5))
        axes.grid(axis="y", color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False)
    return figure
