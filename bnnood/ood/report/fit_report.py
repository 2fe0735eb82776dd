"""The report on a fit: what was found in the ordinary data, and the strangers among them."""

import re
from typing import Any

import numpy as np

from bnnood.data.images.thumbnails import picture_of
from bnnood.data.inputs import Inputs
from bnnood.data.texts import excerpt
from bnnood.features.columns import robust_scaling
from bnnood.ood.detector import Detector
from bnnood.report.page import picture_url, write_page
from bnnood.runtime.storage import PathLike

_SHOWN = 200
_SIDE = 320
_MOST_COLUMNS = 12


def write_fit_report(
    path: PathLike, detector: Detector, inputs: Inputs, findings: list[str]
) -> None:
    row_of = {name: row for row, name in enumerate(inputs.ids)}
    rows = [row_of[name] for name in detector.strangers[:_SHOWN]]
    columns = _telling_columns(inputs, rows)
    count = len(detector.strangers)
    write_page(
        path,
        "ood/report/fit_report.html.jinja",
        name=inputs.name,
        headline=f"{count:,} of {len(inputs):,} fitted inputs lie far from the rest",
        findings=findings,
        count=count,
        columns=[detector.source.conversion.column_name(column) for column in columns],
        strangers=[_entry(inputs, row, columns) for row in rows],
        others=[_entry(inputs, row, columns) for row in _some_others(len(inputs), rows)],
    )


def _entry(inputs: Inputs, row: int, columns: list[int]) -> dict[str, Any]:
    picture = picture_of(inputs, row, _SIDE) if inputs.are_images else None
    return {
        "id": inputs.ids[row],
        "picture": picture and picture_url(picture),
        "text": excerpt(inputs, row),
        "cells": [_shortened(inputs.cell(row, column)) for column in columns],
    }


def _some_others(count: int, strangers: list[int]) -> list[int]:
    others = np.delete(np.arange(count), strangers)
    return others[np.linspace(0, len(others) - 1, 6).astype(int)].tolist()


def _telling_columns(inputs: Inputs, rows: list[int]) -> list[int]:
    """Of a wide table, those in which the strangers stand out most."""
    if inputs.are_images or not rows:
        return []
    sample = np.nan_to_num(inputs.rows(0, 1000).astype(np.float64))
    strangers = np.nan_to_num(np.concatenate([inputs.rows(row, row + 1) for row in rows]))
    centre, scale = robust_scaling(sample)
    distance = np.abs(strangers - centre).max(axis=0) / np.maximum(scale, 1e-12)
    return sorted(set(np.argsort(-distance)[:_MOST_COLUMNS].tolist()) - set(inputs.text_columns))


def _shortened(cell: str | None) -> str:
    return f"{float(cell):.6g}" if cell and re.fullmatch(r"-?\d+\.\d{7,}", cell) else cell or ""
