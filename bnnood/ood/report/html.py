"""The report on a batch of scored inputs."""

import io

import numpy as np
from PIL import Image

from bnnood.data import image_files, pixels
from bnnood.data.inputs import Inputs
from bnnood.ood.report.summary import summarise
from bnnood.ood.result import Result
from bnnood.report.figures import distributions
from bnnood.report.page import figure_url, png_url, write_page
from bnnood.runtime.storage import PathLike
from bnnood.stats.flags import make_rule

SHOWN = 48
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
    summary = summarise(result, make_rule(fdr, fwer, alpha, procedure))
    figure = distributions(result.score, result.p_value, result.calibration_scores)
    most_unusual = [
        {
            "id": result.id[row],
            "score": result.score[row],
            "p_value": result.p_value[row],
            "prediction": result.prediction[row],
            "flagged": summary.flags[row],
            "thumbnail": _thumbnail(result._inputs, int(row)),
        }
        for row in np.argsort(-result.score, kind="stable")[:SHOWN]
    ]
    write_page(
        path,
        "ood/report/report.html.jinja",
        headline=summary.headline,
        summary=summary,
        name=result._inputs.name,
        count=len(result.score),
        calibration_size=len(result.calibration_scores),
        chart=figure_url(figure),
        inputs=most_unusual,
    )


def _thumbnail(inputs: Inputs, row: int) -> str | None:
    if inputs.array is None:
        image = image_files.read_image(inputs.path(row), _THUMBNAIL_SIDE)
    else:
        image = inputs.rows(row, row + 1)[0]
        image = image[..., None] if image.ndim == 2 else image
        if image.ndim != 3 or image.shape[-1] not in pixels.CHANNEL_COUNTS:
            return None
        scaled = pixels.to_byte_scale(image)
        image = np.interp(image, (image.min(), image.max()), (0, 255)) if scaled is None else scaled
    shown = np.rint(image).clip(0, 255).astype(np.uint8) if image.dtype.kind == "f" else image
    picture = Image.fromarray(shown[..., 0] if shown.shape[-1] == 1 else shown)
    picture.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    encoded = io.BytesIO()
    picture.save(encoded, "png")
    return png_url(encoded)
