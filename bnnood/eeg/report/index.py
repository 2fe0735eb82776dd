"""The index of a folder's reports, with the recordings that need a look first."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from bnnood.eeg.events import Event
from bnnood.eeg.inference.result import Detection
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.report.clock import Clock, elapsed
from bnnood.eeg.report.findings import FOUND, Finding
from bnnood.runtime.storage import PathLike


class Entry(NamedTuple):
    name: str
    link: str
    seconds: int
    clock: Clock
    findings: list[Finding]
    """The most urgent first."""
    cautions: list[str]

    @property
    def kinds(self) -> Counter[str]:
        return Counter(finding.kind for finding in self.findings)

    @property
    def needs_a_look(self) -> bool:
        is_open = (one.is_prolonged or one.kind != FOUND for one in self.findings)
        return any(is_open) or bool(self.cautions)

    @property
    def urgency(self) -> tuple:
        """Least first. A recording that cannot be trusted comes before those that are settled."""
        return not self.needs_a_look, not self.findings, [one.urgency for one in self.findings[:1]]


def report_paths(index: PathLike, names: Iterable[str]) -> dict[str, Path]:
    """Each recording's, in a folder that is named after the index."""
    folder = Path(index).with_name(f"{Path(index).stem}_recordings")
    return {name: folder / f"{name}.html" for name in names}


def write_entry(
    index: PathLike,
    page: Path,
    name: str,
    model: SeizureModel,
    prepared: PreparedRecording,
    detection: Detection,
    given: Sequence[Event] | None,
) -> Entry:
    """Write one recording's report."""
    from bnnood.eeg.report.pages import write_eeg_report  # matplotlib is slow to import.

    findings = write_eeg_report(page, model, prepared, detection, given, _link(page, index))
    clock = Clock(prepared.recording.start)
    return Entry(name, _link(index, page), prepared.seconds, clock, findings, detection.cautions)


def write_index(path: PathLike, name: str, entries: Sequence[Entry], skipped: list[str]) -> None:
    from bnnood.report.page import write_page  # matplotlib is slow to import.

    count = len(skipped) + sum(entry.needs_a_look for entry in entries)
    write_page(
        path,
        "eeg/report/index.html.jinja",
        name=name,
        headline=f"Recordings to look at: {count} of {len(skipped) + len(entries)}",
        entries=sorted(entries, key=lambda entry: entry.urgency),
        skipped=skipped,
        elapsed=elapsed,
    )


def _link(source: PathLike, target: PathLike) -> str:
    relative = Path(os.path.relpath(target, Path(source).parent))
    return quote(os.fsencode(relative.as_posix()))
