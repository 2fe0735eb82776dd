"""The report on one recording."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bnnood.eeg.events import Event
from bnnood.eeg.inference.onsets import FIRST_SECONDS
from bnnood.eeg.inference.result import Detection
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.report.clock import Clock, elapsed
from bnnood.eeg.report.figures import scalp_maps, timelines
from bnnood.eeg.report.findings import MISSED, Finding, doubtful_seconds, findings_of
from bnnood.eeg.report.traces import features_to_draw, page_figures, page_starts
from bnnood.report.page import figure_url, line_art_url, write_page
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike

_MOST_FINDINGS_DRAWN = 50
_MOST_FURTHER_PAGES = 250
"""Beyond each finding's first. They hold an hour of EEG, in about 30 MB."""
_MOST_STRETCHES = 100


def write_eeg_report(
    path: PathLike,
    model: SeizureModel,
    prepared: PreparedRecording,
    detection: Detection,
    given: Sequence[Event] | None,
    index: str | None = None,
) -> list[Finding]:
    """`index` is a link back to the page of the recording's folder."""
    findings = findings_of(detection, given)
    clock = Clock(prepared.recording.start)
    panel = {"The whole recording": (detection.probability, detection.events, given)}
    marked = doubtful_seconds(detection)
    longest = sorted(detection.stretches, key=lambda stretch: -stretch.duration)
    true_zone = sorted({channel for event in given or [] for channel in event.channels})
    zone = detection.onset_zone
    write_page(
        path,
        "eeg/report/report.html.jinja",
        name=Path(prepared.recording.name).name,
        headline=_headline(detection, findings),
        index=index,
        model=model,
        detection=detection,
        seconds=prepared.seconds,
        given=given,
        chart=figure_url(timelines(panel, detection.threshold, marked, clock)),
        findings=findings,
        drawings=_drawings(prepared, detection, given or [], findings),
        first_seconds=FIRST_SECONDS,
        stretches=sorted(longest[:_MOST_STRETCHES]),
        scalp=figure_url(scalp_maps({"": (zone, true_zone)})) if zone else None,
        strongest=sorted(zone, key=lambda channel: -zone[channel])[:3],
        true_zone=true_zone,
        clock=clock,
        elapsed=elapsed,
    )
    return findings


def _headline(detection: Detection, findings: Sequence[Finding]) -> str:
    if detection.unreadable.all():
        return "No readable EEG"
    count = len(detection.events)
    missed = sum(finding.kind == MISSED for finding in findings)
    found = f"{count} possible {'seizure' if count == 1 else 'seizures'}"
    if not missed:
        return found
    return f"{found}, and {missed} marked {'one' if missed == 1 else 'ones'} missed"


def _drawings(
    prepared: PreparedRecording,
    detection: Detection,
    given: Sequence[Event],
    findings: Sequence[Finding],
) -> list[dict[str, Any]]:
    """For the first findings: their pages by first second, how many there would be, and a map."""
    features = features_to_draw(prepared)
    if features is None:
        return []
    drawn = findings[:_MOST_FINDINGS_DRAWN]
    every = [page_starts(finding.extent, prepared.seconds) for finding in drawn]
    chosen = []
    room = _MOST_FURTHER_PAGES
    for firsts in every:
        chosen.append(firsts[: 1 + room])
        room -= len(chosen[-1]) - 1
    drawings = []
    with progress_bar("Drawing", sum(map(len, chosen)), "page") as bar:
        for finding, firsts, whole in zip(drawn, chosen, every, strict=True):
            span = (finding.start, finding.stop)
            figures = page_figures(features, detection.probability, span, given, firsts)
            pages = []
            for first, figure in zip(firsts, figures, strict=True):
                pages.append((first, line_art_url(figure)))
                bar.update()
            drawings.append({"pages": pages, "count": len(whole), "scalp": _onset_map(finding)})
    return drawings


def _onset_map(finding: Finding) -> str | None:
    if finding.onset is None or not finding.onset.evidence:
        return None
    panel = {"": (finding.onset.evidence, ())}
    return figure_url(scalp_maps(panel, label="P(seizure), by its channels alone"))
