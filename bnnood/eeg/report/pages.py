"""The report on one recording, and the report on doubtful labels."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bnnood.eeg.events import Event
from bnnood.eeg.inference.doubts import BOUNDARY, MISSED, SPURIOUS, Doubt, ReviewedRecording
from bnnood.eeg.inference.result import Detection
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.report.figures import scalp_maps, timelines
from bnnood.eeg.report.traces import clock, features_to_draw, trace_figure
from bnnood.report.page import figure_url, line_art_url, write_page
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike

_MOST_EVENTS_DRAWN = 50
_MOST_STRETCHES = 100
_MOST_DOUBTS_DRAWN = 30
"""Of each kind."""


def write_eeg_report(
    path: PathLike,
    model: SeizureModel,
    prepared: PreparedRecording,
    detection: Detection,
    given: Sequence[Event] | None,
) -> None:
    events = detection.events
    panel = {"The whole recording": (detection.probability, events, given)}
    marked = {"unreadable": detection.unreadable, "unfamiliar": detection.unfamiliar}
    longest = sorted(detection.stretches, key=lambda stretch: -stretch.duration)
    true_zone = sorted({channel for event in given or [] for channel in event.channels})
    zone = detection.onset_zone
    write_page(
        path,
        "eeg/report/report.html.jinja",
        name=Path(prepared.recording.name).name,
        headline=_headline(detection),
        model=model,
        detection=detection,
        seconds=prepared.seconds,
        given=given,
        chart=figure_url(timelines(panel, detection.threshold, marked)),
        traces=_traces(prepared, detection, given or []),
        stretches=sorted(longest[:_MOST_STRETCHES]),
        scalp=figure_url(scalp_maps({"": (zone, true_zone)})) if zone else None,
        strongest=sorted(zone, key=lambda channel: -zone[channel])[:3],
        true_zone=true_zone,
        clock=clock,
    )


def _headline(detection: Detection) -> str:
    if detection.unreadable.all():
        return "No readable EEG"
    count = len(detection.events)
    return f"{count} possible {'seizure' if count == 1 else 'seizures'}"


def _traces(
    prepared: PreparedRecording, detection: Detection, given: Sequence[Event]
) -> dict[int, str]:
    """By onset."""
    features = features_to_draw(prepared)
    if features is None:
        return {}
    surest = sorted(detection.events, key=lambda event: -(event.confidence or 0))[
        :_MOST_EVENTS_DRAWN
    ]
    pictures = {}
    with progress_bar("Drawing", len(surest), "event") as bar:
        for event in sorted(surest):
            span = (int(event.onset), int(event.offset))
            pictures[span[0]] = line_art_url(
                trace_figure(features, detection.probability, span, given)
            )
            bar.update()
    return pictures


def write_review_report(
    path: PathLike,
    name: str,
    recordings: Sequence[ReviewedRecording],
    doubts: Sequence[Doubt],
    cautions: Sequence[str],
) -> None:
    by_name = {one.entry.name: one for one in recordings}
    kinds = {kind: [d for d in doubts if d.kind == kind] for kind in (MISSED, SPURIOUS, BOUNDARY)}
    with progress_bar(
        "Drawing", sum(len(own[:_MOST_DOUBTS_DRAWN]) for own in kinds.values())
    ) as bar:

        def case(rank: int, doubt: Doubt) -> dict[str, Any]:
            entry, prepared, probability, _ = by_name[doubt.recording]
            features = features_to_draw(prepared) if rank < _MOST_DOUBTS_DRAWN else None
            if features is None:
                return {"doubt": doubt, "traces": None}
            bar.update()
            span = (doubt.onset, doubt.onset + doubt.duration)
            figure = trace_figure(features, probability, span, entry.events)
            return {"doubt": doubt, "traces": line_art_url(figure)}

        cases = {kind: [case(*pair) for pair in enumerate(own)] for kind, own in kinds.items()}
    whole = len(kinds[MISSED]) + len(kinds[SPURIOUS])
    write_page(
        path,
        "eeg/report/review.html.jinja",
        name=name,
        headline=f"Events to check again: {whole}. Boundaries: {len(kinds[BOUNDARY])}",
        recordings=len(recordings),
        marks=sum(len(one.entry.events) for one in recordings),
        cases=cases,
        cautions=cautions,
        clock=clock,
    )
