"""No result is ever written over a recording or over somebody's labels."""

from collections.abc import Iterable
from pathlib import Path

from bnnood.eeg.io.event_tables import holds_labels
from bnnood.eeg.io.folders import annotation_files, is_list
from bnnood.eeg.io.opening import SUFFIXES, suffix_of
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.storage import PathLike, real_path

_PARTS_OF_RECORDINGS = (*SUFFIXES, ".eeg", ".vmrk", ".fdt")


def protect_labels(
    outputs: Iterable[PathLike | None], read: Iterable[PathLike | None] = ()
) -> None:
    """Call it before any work. `read` names other files that this command depends on."""
    taken = {real_path(path) for path in read if path is not None}
    for output in filter(None, outputs):
        target = real_path(output)
        if target.is_file() and (target in taken or _is_data(Path(output)) or _is_data(target)):
            raise BnnoodError(
                f"Writing {output} would overwrite a recording or its annotations. Choose another "
                "path."
            )


def _is_data(path: Path) -> bool:
    if suffix_of(path) in _PARTS_OF_RECORDINGS or is_list(path.name):
        return True
    if path.suffix.lower() not in (".tsv", ".csv", ".csv_bi", ".txt"):
        return False
    stem = path.stem.lower().removesuffix("_events")
    namesakes = (other for other in path.parent.iterdir() if other.name.lower().startswith(stem))
    recordings = (other for other in namesakes if suffix_of(other) in SUFFIXES)
    return any(path in annotation_files(other) for other in recordings) or holds_labels(path)
