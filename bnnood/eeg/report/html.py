"""The report on one recording."""

from collections.abc import Sequence

from bnnood.eeg.events import Event
from bnnood.eeg.model import SeizureModel
from bnnood.eeg.prediction import Detection
from bnnood.eeg.report.figures import scalp_maps, timelines
from bnnood.report.page import figure_url, write_page
from bnnood.runtime.storage import PathLike

_CLOSE_UPS = 8
_CLOSE_UP_CONTEXT = 90
_LONG = 1200
"""Seconds, above which the overview is too coarse to show an event's edges."""


def write_eeg_report(
    path: PathLike,
    name: str,
    model: SeizureModel,
    detection: Detection,
    given: Sequence[Event] | None,
) -> None:
    events = detection.events
    seconds = len(detection.probability)

    def timeline(title: str, span: tuple[int, int] | None = None) -> str:
        panel = {title: (detection.probability, events, given)}
        return figure_url(timelines(panel, detection.threshold, span))

    def close_up(event: Event) -> str:
        start = max(0, int(event.onset) - _CLOSE_UP_CONTEXT)
        stop = min(seconds, int(event.offset) + _CLOSE_UP_CONTEXT)
        return timeline(f"The event at {int(event.onset):,} s", (start, stop))

    surest = sorted(events, key=lambda event: -(event.confidence or 0))[:_CLOSE_UPS]
    close_ups = [close_up(event) for event in sorted(surest)] if seconds > _LONG else []
    true_zone = sorted({channel for event in given or [] for channel in event.channels})
    zone = detection.onset_zone
    write_page(
        path,
        "eeg/report/report.html.jinja",
        name=name,
        headline=f"{len(events)} possible {'seizure' if len(events) == 1 else 'seizures'}",
        model=model,
        detection=detection,
        seconds=seconds,
        given=given,
        charts=[timeline("The whole recording"), *close_ups],
        scalp=figure_url(scalp_maps({"": (zone, true_zone)})) if zone else None,
        strongest=sorted(zone, key=lambda channel: -zone[channel])[:3],
        true_zone=true_zone,
    )
