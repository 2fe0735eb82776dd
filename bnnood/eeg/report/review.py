"""The report on doubtful labels."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from bnnood.eeg.doubts import BOUNDARY, MISSED, SPURIOUS, Doubt
from bnnood.eeg.report.traces import clock, profile_to_draw, trace_figure
from bnnood.report.page import line_art_url, write_page
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike

if TYPE_CHECKING:
    from bnnood.eeg.reviewing import Reviewed

MOST_DRAWN = 30
"""Of each kind."""


def write_review_report(
    path: PathLike,
    name: str,
    recordings: Sequence["Reviewed"],
    doubts: Sequence[Doubt],
    cautions: Sequence[str],
) -> None:
    by_name = {one.entry.name: one for one in recordings}
    kinds = {kind: [d for d in doubts if d.kind == kind] for kind in (MISSED, SPURIOUS, BOUNDARY)}
    with progress_bar("Drawing", sum(len(own[:MOST_DRAWN]) for own in kinds.values())) as bar:

        def case(rank: int, doubt: Doubt) -> dict[str, Any]:
            entry, prepared, probability, _ = by_name[doubt.recording]
            profile = profile_to_draw(prepared) if rank < MOST_DRAWN else None
            if profile is None:
                return {"doubt": doubt, "traces": None}
            bar.update()
            span = (doubt.onset, doubt.onset + doubt.duration)
            figure = trace_figure(profile, probability, span, entry.events)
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
