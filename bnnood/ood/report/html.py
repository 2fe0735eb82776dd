"""The report on a batch of scored inputs."""

from typing import Any

from bnnood.data.images.thumbnails import picture_of
from bnnood.ood.report.summary import Summary
from bnnood.ood.scoring.result import Result
from bnnood.report.figures import distributions, overlay
from bnnood.report.page import figure_url, image_url, picture_url, write_page
from bnnood.runtime import places
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike
from bnnood.stats.flags import rule_or_default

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
    """Write a self-contained HTML report of `result`, flagged as by `Result.flag`."""
    write_summary(Summary(result, rule_or_default(fdr, fwer, alpha, procedure)), path)


def write_summary(summary: Summary, path: PathLike) -> None:
    result = summary.result
    entries = summary.most_unusual(SHOWN)
    folder = places.common_folder(result.id)
    with progress_bar("Drawing", len(entries)) as bar:
        for rank, entry in enumerate(entries):
            entry["is_explained"] = entry["is_ood"] or entry["suspect"] or rank < _ALWAYS_EXPLAINED
            entry |= _pictures(result, entry["row"], entry["is_explained"])
            entry["id"] = places.shortened(entry["id"], folder)
            bar.update()
    write_page(
        path,
        "ood/report/report.html.jinja",
        headline=summary.headline,
        summary=summary,
        name=result.evidence.inputs.name,
        chart=figure_url(distributions(result.score, result.p_value, result.calibration_scores)),
        inputs=entries,
    )


def _pictures(result: Result, row: int, is_explained: bool) -> dict[str, Any]:
    evidence = result.evidence
    place = evidence.locate(row)
    picture = None if place is None else picture_of(*place, _THUMBNAIL_SIDE)
    heat_map = None
    if picture and is_explained and evidence.has_heat_maps:
        heat_map = picture_url(overlay(picture, evidence.patch_grid(row)))
    index = evidence.reference_index
    nearest = []
    for name, other in zip(
        index.shortened(result.nearest[row]), evidence.nearest_rows()[row], strict=True
    ):
        file = index.thumbnail(other, evidence.source.conversion) if is_explained else None
        nearest.append({"id": name, "thumbnail": file and image_url(file, "jpeg")})
    return {"thumbnail": picture and picture_url(picture), "heat_map": heat_map, "nearest": nearest}
