"""When an input was made, for whoever reads a report."""

from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from bnnood.data.images import image_files
from bnnood.data.inputs import Inputs
from bnnood.data.tables.fitted import FittedTable


def date_of(inputs: Inputs, row: int, table: FittedTable) -> str:
    """A photograph's own date or else its file's, or that in a row's time column, if any."""
    if inputs.array is None:
        return _date_of_picture(inputs.picture(row))
    # A running number orders the rows too, and is no date.
    are_dates = all(spec.type == "date" for spec in table.specs if spec.gives_times)
    if inputs.times is None or not are_dates or not np.isfinite(inputs.times[row]):
        return ""
    moment = np.datetime64(round(inputs.times[row]), "s")
    return str(moment).replace("T", " ").removesuffix(" 00:00:00")


def _date_of_picture(picture: image_files.Picture) -> str:
    taken = image_files.date_taken(picture)
    if taken is not None:
        return f"taken {taken}"
    if not isinstance(picture, Path):
        return ""
    saved = datetime.fromtimestamp(picture.stat().st_mtime, UTC).astimezone()
    return f"saved {saved:%Y-%m-%d %H:%M:%S}"
