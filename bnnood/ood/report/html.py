"""The report on a batch of scored inputs."""

from datetime import datetime
from typing import Any

import numpy as np

from bnnood.data.dates import date_of
from bnnood.data.texts import excerpt
from bnnood.ood.report.pictures import Illustrator
from bnnood.ood.report.summary import Summary
from bnnood.ood.scoring.result import Result
from bnnood.report.figures import distributions
from bnnood.report.page import figure_url, write_page
from bnnood.runtime import places
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike
from bnnood.stats.flags import rule_or_default

SHOWN = 48
"""So many of the most unusual inputs are shown, flagged or not."""
_ALWAYS_EXPLAINED = 3
_MOST_ILLUSTRATED = 2000
_CASES_ON_A_PAGE = 24
_TEXTS_ON_A_PAGE = 100
_ROWS_ON_A_PAGE = 500


def write_report(
    result: Result,
    path: PathLike,
    *,
    fdr: float | None = None,
    fwer: float | None = None,
    alpha: float | None = None,
    procedure: str | None = None,
) -> None:
    """Write a self-contained HTML report of `result`, flagged as by `Result.flag`."""
    write_summary(Summary(result, rule_or_default(fdr, fwer, alpha, procedure)), path)


def write_summary(summary: Summary, path: PathLike) -> None:
    result = summary.result
    entries = summary.most_unusual(SHOWN, and_all_flagged=True)
    rows = [entry["row"] for entry in entries]
    illustrator = Illustrator(result, rows, summary.mask_level)
    folder = places.common_folder(result.id)
    evidence = result.evidence
    nearest_rows = evidence.nearest_rows()
    ordinary_texts = evidence.reference_index.excerpts(
        np.unique(nearest_rows[rows]).tolist(), evidence.source.conversion
    )
    with progress_bar("Drawing", len(entries)) as bar:
        for rank, entry in enumerate(entries):
            row = entry["row"]
            entry["is_explained"] = entry["is_ood"] or entry["suspect"] or rank < _ALWAYS_EXPLAINED
            entry["id"] = places.shortened(entry["id"], folder)
            entry["date"] = _date(result, row)
            entry["nearest"] = result.evidence.reference_index.shortened(result.nearest[row])
            place = evidence.locate(row)
            entry["text"] = place and excerpt(*place)
            entry["nearest_texts"] = [ordinary_texts.get(x) for x in nearest_rows[row].tolist()]
            entry["pictures"] = None
            if rank < _MOST_ILLUSTRATED:
                entry["pictures"] = illustrator.pictures(row, entry["is_explained"])
            bar.update()
    illustrated = [entry for entry in entries if entry["pictures"]]
    cases = [entry for entry in illustrated if entry["is_explained"]]
    listed = [entry for entry in entries if not entry["pictures"]]
    listed_on_a_page = _TEXTS_ON_A_PAGE if evidence.source.text_width else _ROWS_ON_A_PAGE
    write_page(
        path,
        "ood/report/report.html.jinja",
        headline=summary.headline,
        summary=summary,
        name=result.evidence.inputs.name,
        written=datetime.now().astimezone().strftime("%Y-%m-%d at %H:%M %Z"),
        chart=figure_url(distributions(result.score, result.p_value, result.calibration_scores)),
        count=len(entries),
        has_text=bool(evidence.source.text_width),
        pages=_pages(cases, _CASES_ON_A_PAGE) + _pages(listed, listed_on_a_page),
        cards=[entry for entry in illustrated if not entry["is_explained"]],
        scale=illustrator.scale,
    )


def _pages(entries: list[dict[str, Any]], size: int) -> list[list[dict[str, Any]]]:
    return [entries[start : start + size] for start in range(0, len(entries), size)]


def _date(result: Result, row: int) -> str:
    place = result.evidence.locate(row)
    return "" if place is None else date_of(*place, result.evidence.source.conversion.table)
