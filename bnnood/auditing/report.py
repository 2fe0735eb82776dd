"""The report on an audit: labels, strangers and duplicates, each worst first."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bnnood.auditing.findings import Findings
from bnnood.data.images.thumbnails import as_jpeg, picture_of
from bnnood.data.inputs import Inputs
from bnnood.data.labels import UNLABELLED
from bnnood.data.texts import excerpt
from bnnood.report.figures import plain_label
from bnnood.report.page import figure_url, image_url, write_page
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike

MOST_ISSUES = 500
MOST_CARDS = 120
MOST_GROUPS = 100
_MOST_COPIES = 6
_FEWEST_STRANGERS = 12
_EXAMPLES = 3
_COLUMNS = 6
_SIDE = 160
_MOST_CLASSES = 14


def write_audit_report(audit: Findings, path: PathLike) -> None:
    workings = audit.workings
    issues = audit.worst_first[~audit.stranger[audit.worst_first]]
    confident, ambiguous = issues[~audit.ambiguous[issues]], issues[audit.ambiguous[issues]]
    unjudged = np.flatnonzero(~workings.is_judged & (workings.likeliest != UNLABELLED))
    strangers = int(np.clip(audit.stranger.sum(), _FEWEST_STRANGERS, MOST_CARDS))
    listed = np.concatenate([confident[:MOST_ISSUES], ambiguous[:MOST_ISSUES]])
    shown_classes = np.union1d(workings.targets[listed], workings.suggested[listed]).tolist()
    examples = {index: _typical_rows(audit, index) for index in shown_classes}

    with progress_bar("Drawing", None, "picture") as bar:

        def entries(rows: np.ndarray) -> list[dict[str, Any]]:
            bar.update(len(rows))
            return [_entry(audit, row) for row in rows.tolist()]

        def cases(rows: np.ndarray) -> list[dict[str, Any]]:
            return [
                entry | {"table": _comparison(audit, entry["row"], examples)}
                for entry in entries(rows[:MOST_ISSUES])
            ]

        parts = {
            "confident": {"count": len(confident), "cases": cases(confident)},
            "ambiguous": {"count": len(ambiguous), "cases": cases(ambiguous)},
            "strangers": entries(np.argsort(-audit.score, kind="stable")[:strangers]),
            "unjudged": {"count": len(unjudged), "cards": entries(unjudged[:MOST_CARDS])},
            "examples": {index: entries(rows) for index, rows in examples.items()},
            "leaks": _leaks(audit),
            "duplicates": [
                {"size": len(rows), "copies": entries(rows[:_MOST_COPIES])}
                for rows in _duplicate_groups(audit)
            ],
        }
    write_page(
        path,
        "auditing/report.html.jinja",
        name=workings.inputs.name,
        headline=audit.headline,
        audit=audit,
        is_judged=workings.is_judged.any(),
        chart=figure_url(_confusion_figure(audit)) if audit.label_issue.any() else None,
        **parts,
    )


def _entry(audit: Findings, row: int) -> dict[str, Any]:
    workings = audit.workings
    likeliest = workings.likeliest[row]
    return _shown(workings.inputs, row) | {
        "row": row,
        "label": audit.label[row],
        "suggested": audit.suggested[row],
        "likeliest": None if likeliest == UNLABELLED else audit.classes[likeliest],
        "classes": (int(workings.targets[row]), int(workings.suggested[row])),
    }


def _shown(inputs: Inputs, row: int) -> dict[str, Any]:
    picture = picture_of(inputs, row, _SIDE)
    return {
        "id": inputs.ids[row],
        "picture": picture and image_url(as_jpeg(picture, 80), "jpeg"),
        "text": excerpt(inputs, row),
    }


def _leaks(audit: Findings) -> dict[str, Any] | None:
    """Each input of the second set that has a copy, beside the first of those."""
    leaks = audit.workings.leaks
    if leaks is None:
        return None
    _, firsts = np.unique(leaks.pairs[:, 1], return_index=True)
    pairs = [
        (_entry(audit, row), _shown(leaks.against, other))
        for row, other in leaks.pairs[firsts[:MOST_ISSUES]].tolist()
    ]
    return {"name": leaks.against.name, "count": leaks.leaked, "pairs": pairs}


def _typical_rows(audit: Findings, index: int) -> np.ndarray:
    """The trusted members nearest to their class's mean, no two of them copies."""
    rows = np.flatnonzero((audit.workings.targets == index) & ~audit.label_issue)
    if not len(rows):
        return rows
    points = audit.workings.reading.points[rows]
    rows = rows[np.argsort(np.linalg.norm(points - points.mean(axis=0), axis=1))]
    copy_of = np.where(audit.duplicate_group[rows] > 0, audit.duplicate_group[rows], -1 - rows)
    return rows[np.sort(np.unique(copy_of, return_index=True)[1])][:_EXAMPLES]


def _comparison(audit: Findings, row: int, examples: dict[int, np.ndarray]) -> Any:
    """A row beside the examples of both classes, in the columns that tell those apart."""
    inputs, reading, targets, suggested, *_ = audit.workings
    sides = [examples[int(index)] for index in (targets[row], suggested[row])]
    if reading.column_origins is None or not all(map(len, sides)):
        return None
    given_mean, suggested_mean = (reading.points[rows].mean(axis=0) for rows in sides)
    by_gap = reading.column_origins[np.argsort(-np.abs(given_mean - suggested_mean))]
    columns = list(dict.fromkeys(by_gap.tolist()))[:_COLUMNS]

    def cells(row: int) -> list[Any]:
        values = (
            (excerpt(inputs, row) if column in inputs.text_columns else inputs.cell(row, column))
            or ""
            for column in columns
        )
        return [audit.id[row], audit.label[row], *map(_shortened, values)]

    return {
        "header": ["id", "label", *map(reading.conversion.column_name, columns)],
        "rows": [cells(shown) for shown in [row, *sides[0][:2], *sides[1][:2]]],
    }


def _shortened(cell: str) -> str:
    try:
        return f"{float(cell):.5g}" if "." in cell else cell
    except ValueError:
        return cell


def _duplicate_groups(audit: Findings) -> list[np.ndarray]:
    """Those whose labels differ come first, and then the largest."""
    sizes = np.bincount(audit.duplicate_group.clip(0))
    numbers = np.arange(1, len(sizes))
    agrees = ~np.isin(numbers, audit.duplicate_group[audit.copies_disagree])
    chosen = numbers[np.lexsort([-sizes[1:], agrees])][:MOST_GROUPS]
    return [np.flatnonzero(audit.duplicate_group == number) for number in chosen]


def _confusion_figure(audit: Findings) -> Figure:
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
