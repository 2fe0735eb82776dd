"""A detector's saved form. docs/files.md describes the format."""

from numbers import Integral
from typing import Any

import numpy as np

from bnnood.data.conversion import Conversion
from bnnood.features.source import Source, SourceOptions
from bnnood.features.sources import SOURCES
from bnnood.ood.calibration import Calibration
from bnnood.ood.contract import State
from bnnood.ood.methods import METHODS
from bnnood.ood.reference_index import ReferenceIndex
from bnnood.ood.saving.migration import from_version_1, from_version_3
from bnnood.ood.views import VIEWS
from bnnood.runtime import storage
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.randomness import require_same_streams, sample_streams
from bnnood.runtime.storage import from_tree, to_tree

KIND = "detector"
VERSION = 4


def describe(
    source: Source,
    method: str,
    state: State,
    calibration: Calibration,
    reference_index: ReferenceIndex,
    strangers: list[Any],
) -> tuple[dict[str, Any], storage.Tree]:
    """The header and the arrays, for a file of their own or for a part of another."""
    source_header, source_arrays = source.describe()
    header = {
        "method": method,
        "source": source.kind,
        "conversion": source.conversion._asdict(),
        "classes": None if source.classes is None else source.classes.tolist(),
        "strangers": [int(x) if isinstance(x, Integral) else str(x) for x in strangers],
        "streams": sample_streams(),
    }
    arrays = to_tree({"state": state, "calibration": calibration, "familiar": reference_index})
    return header | source_header, arrays | source_arrays


def restore(
    saved: storage.Saved, options: SourceOptions
) -> tuple[Source, str, State, Calibration, ReferenceIndex, list[Any]]:
    """What `describe` was given."""
    path = saved.path
    if saved.version == 1:
        saved = from_version_1(saved)
    if saved.version <= 3:
        saved = from_version_3(saved)
    header = saved.header
    for part, known in (("method", METHODS), ("source", SOURCES)):
        if header[part] not in known:
            raise BnnoodError(f"{path} uses the {part} {header[part]!r}. Upgrade bnnood.")
    require_same_streams(header["streams"], path)
    conversion = Conversion(**storage.with_tuples(header["conversion"]))
    classes = None if header["classes"] is None else np.array(header["classes"])
    kind = SOURCES[header["source"]]
    source = kind.restore(saved, options, conversion=conversion, classes=classes)
    state = from_tree(METHODS[header["method"]].state_type, saved.arrays["state"])
    for view in getattr(state, "views", ()):
        if view not in VIEWS:
            raise BnnoodError(f"{path} uses the view {view!r}. Upgrade bnnood.")
    calibration = from_tree(Calibration, saved.arrays["calibration"])
    reference_index = ReferenceIndex(**saved.arrays.get("familiar", {})).loaded_from(path)
    strangers = reference_index.lengthened(header.get("strangers", []))
    return source, header["method"], state, calibration, reference_index, strangers
