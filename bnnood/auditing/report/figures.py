"""Which classes are taken for which."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from bnnood.report.figures import plain_label

if TYPE_CHECKING:
    from bnnood.auditing.result import Audit

_MOST_CLASSES = 14


def confusion_figure(audit: "Audit") -> Figure:
    """The estimated wrong labels, among the classes that have most of them."""
    wrong = audit.confusion * (1 - np.eye(len(audit.classes)))
    shown = np.sort(np.argsort(-(wrong.sum(axis=0) + wrong.sum(axis=1)))[:_MOST_CLASSES])
    counts = wrong[np.ix_(shown, shown)]
    side = 2.2 + 0.3 * len(shown)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(counts, cmap="Oranges", vmin=0, vmax=1.5 * counts.max())
    for (row, column), count in np.ndenumerate(counts):
        if count >= 0.5:
            axes.text(column, row, f"{count:.0f}", ha="center", va="center", fontsize=8)
    names = [plain_label(name) for name in audit.classes[shown]]
    axes.set_xticks(range(len(shown)), names, rotation=45, ha="right", fontsize=8)
    axes.set_yticks(range(len(shown)), names, fontsize=8)
    axes.set(xlabel="given label", ylabel="likely class")
    return figure
