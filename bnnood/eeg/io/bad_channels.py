"""The channels that a BIDS `channels.tsv` calls bad."""

from pathlib import Path

from bnnood.data.tables.cells import plain_text
from bnnood.data.tables.delimited import read_rows
from bnnood.eeg.channels.electrodes import parse_channel
from bnnood.eeg.recording import UNUSABLE, Recording
from bnnood.runtime.errors import BnnoodError, listed, warn

_ENDING = "channels.tsv"
_BIDS_DEPTH = 4
"""The folders of the modality, the session, the patient and the data set."""


def without_bad_channels(recording: Recording, path: Path) -> Recording:
    table = _channel_table(path)
    if table is None:
        return recording
    bad = {_identity(name): name for name in _bad_names(table)}
    present = [_identity(label) for label in recording.labels]
    absent = [name for identity, name in bad.items() if identity not in present]
    if absent and UNUSABLE not in recording.labels:  # Else the file may have called them bad too.
        warn(f"{table} calls {listed(absent)} bad, but {path.name} has no such signal.")
    pairs = zip(recording.labels, present, strict=True)
    return recording._replace(labels=[UNUSABLE if own in bad else label for label, own in pairs])


def _identity(label: str) -> object:
    return parse_channel(label) or plain_text(label)


def _channel_table(recording: Path) -> Path | None:
    """By BIDS's rule of inheritance: the nearest whose entities the recording's name all has."""
    stem = recording.name.lower().removesuffix(".gz").rpartition(".")[0]
    entities = set(stem.split("_"))
    depth = _BIDS_DEPTH if stem.startswith("sub-") else 1
    for folder in recording.absolute().parents[:depth]:
        tables = [
            table
            for table in sorted(folder.glob(f"*_{_ENDING}"))
            if set(table.name.lower().split("_")[:-1]) <= entities
        ]
        if tables:
            return max(tables, key=lambda table: table.name.count("_"))
        if (folder / "dataset_description.json").exists():
            break
    return None


def _bad_names(table: Path) -> list[str]:
    header: list[str] = []
    names = []
    for row in read_rows(table):
        if not header:
            words = [plain_text(cell) for cell in row.cells]
            header = words if "name" in words else []
            continue
        cells = dict(zip(header, row.cells, strict=False))
        status = plain_text(cells.get("status", ""))
        if status == "bad":
            names.append(cells["name"])
        elif status not in ("good", "n/a", ""):
            raise BnnoodError(
                f"Line {row.line} of {table} has the status {status!r}. Write good, bad or n/a."
            )
    if not header:
        raise BnnoodError(f"{table} needs a header with the column `name`, as in BIDS.")
    return names
