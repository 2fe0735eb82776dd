"""The report on doubtful labels."""

from collections.abc import Sequence
from typing import Any

from bnnood.eeg.inference.doubts import BOUNDARY, MISSED, SPURIOUS, Doubt, ReviewedRecording
from bnnood.eeg.report.clock import Clock
from bnnood.eeg.report.traces import features_to_draw, trace_figure
from bnnood.report.page import line_art_url, write_page
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike

_MOST_DOUBTS_DRAWN = 30
"""Of each kind."""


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
            shown = {"doubt": doubt, "time": Clock(entry.recording.start).day_and_time(doubt.onset)}
            if features is None:
                return shown | {"traces": None}
            bar.update()
            span = (doubt.onset, doubt.onset + doubt.duration)
            figure = trace_figure(features, probability, span, entry.events)
            return shown | {"traces": line_art_url(figure)}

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
    )
