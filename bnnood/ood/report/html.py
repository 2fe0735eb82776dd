"""The report on a batch of scored inputs."""

from typing import Any

import numpy as np

from bnnood.data.images.thumbnails import picture_of
from bnnood.ood.report.summary import Summary, most_unusual, summarise, verdict
from bnnood.ood.scoring.result import Result, reasons_beside
from bnnood.report.figures import distributions
from bnnood.report.heat import overlay
from bnnood.report.page import figure_url, image_url, picture_url, write_page
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike
from bnnood.stats.flags import make_rule

SHOWN = 48
_ALWAYS_EXPLAINED = 3
_THUMBNAIL_SIDE = 160


def write_report(
    result: Result,
    path: PathLike,
    *,
    fdr: float | None = None,
    fwer: float | None = None,
    alpha: float | None = None,
    procedure: str | None = None,
) -> None:
    """Write a self-contained HTML report of `result`, flagged as by `bnnood.flag`."""
    write_summary(result, summarise(result, make_rule(fdr, fwer, alpha, procedure)), path)


def write_summary(result: Result, summary: Summary, path: PathLike) -> None:
    reasons = reasons_beside(result, summary.flags)
    figure = distributions(result.score, result.p_value, result.calibration_scores)
    rows = most_unusual(result)[:SHOWN].tolist()
    entries = []
    with progress_bar("Drawing", len(rows)) as bar:
        for rank, row in enumerate(rows):
            is_explained = summary.flags[row] or result.suspect[row] or rank < _ALWAYS_EXPLAINED
            entries.append(
                _entry(result, summary.flags, row, is_explained) | {"reason": reasons[row]}
            )
            bar.update()
    write_page(
        path,
        "ood/report/report.html.jinja",
        headline=summary.headline,
        summary=summary,
        name=result.evidence.inputs.name,
        count=len(result.score),
        calibration_size=len(result.calibration_scores),
        chart=figure_url(figure),
        inputs=entries,
    )


def _entry(result: Result, flags: np.ndarray, row: int, is_explained: bool) -> dict[str, Any]:
    evidence = result.evidence
    place = evidence.locate(row)
    picture = None if place is None else picture_of(*place, _THUMBNAIL_SIDE)
    heat_map = None
    if picture and is_explained and evidence.has_heat_maps:
        heat_map = picture_url(overlay(picture, evidence.patch_grid(row)))
    files = map(evidence.reference_index.thumbnail, evidence.nearest_rows()[row])
    nearest = [
        {"id": name, "thumbnail": file and image_url(file, "jpeg")}
        for name, file in zip(result.nearest[row], files, strict=True)
    ]
    return {
        "id": result.id[row],
        "score": result.score[row],
        "p_value": result.p_value[row],
        "prediction": result.prediction[row],
        "verdict": verdict(result, flags, row),
        "is_explained": bool(is_explained),
        "thumbnail": picture and picture_url(picture),
        "heat_map": heat_map,
        "nearest": nearest,
    }
