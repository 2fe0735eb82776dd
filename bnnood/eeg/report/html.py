"""The report on one recording."""

from collections.abc import Sequence
from pathlib import Path

from bnnood.eeg.events import Event
from bnnood.eeg.findings import Detection
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.reader import Prepared
from bnnood.eeg.report.figures import scalp_maps, timelines
from bnnood.eeg.report.traces import clock, profile_to_draw, trace_figure
from bnnood.report.page import figure_url, line_art_url, write_page
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike

MOST_DRAWN = 50
_MOST_STRETCHES = 100


def write_eeg_report(
    path: PathLike,
    model: SeizureModel,
    prepared: Prepared,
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


def _traces(prepared: Prepared, detection: Detection, given: Sequence[Event]) -> dict[int, str]:
    """By onset."""
    profile = profile_to_draw(prepared)
    if profile is None:
        return {}
    surest = sorted(detection.events, key=lambda event: -(event.confidence or 0))[:MOST_DRAWN]
    pictures = {}
    with progress_bar("Drawing", len(surest), "event") as bar:
        for event in sorted(surest):
            span = (int(event.onset), int(event.offset))
            pictures[span[0]] = line_art_url(
                trace_figure(profile, detection.probability, span, given)
            )
            bar.update()
    return pictures
