"""The given labels that a model doubts most, for a clinician to check again."""

import csv
import io
from typing import NamedTuple

import numpy as np

from bnnood.data.table import inert
from bnnood.eeg.events import runs, to_mask
from bnnood.eeg.io.corpus import Entry, for_each, read_corpus
from bnnood.eeg.model import SeizureModel, as_model
from bnnood.eeg.prediction import predict, smoothed
from bnnood.eeg.signal import Signal
from bnnood.runtime.checks import require_whole
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike, write_text


class Doubt(NamedTuple):
    """Consecutive windows whose given label is the less likely one."""

    recording: str
    onset: int
    duration: int
    given: str
    """"sz" or "bckg"."""
    probability: float
    """Of a seizure, averaged over these windows."""
    uncertainty: float
    doubt: float
    """The number of these windows that the model expects to be mislabelled."""


def review(
    model: SeizureModel | PathLike,
    data: PathLike,
    out: PathLike | None = None,
    *,
    top: int = 200,
    skip_unreadable: bool = False,
) -> list[Doubt]:
    """The `top` most doubtful stretches of a folder of annotated recordings, worst first.

    With `out`, they are also written as a TSV. The model may have been trained on this folder.
    """
    require_whole("top", top, 1)
    trained, entries = as_model(model), read_corpus(data, skip_unreadable)
    with progress_bar("Reviewing", len(entries), "recording") as bar:

        def doubts_of(entry: Entry) -> list[Doubt]:
            bar.update()
            predicted = predict(trained, Signal(entry.recording, trained.preprocessing))
            return _doubts(entry, *predicted, smoothed(predicted[0], trained.rule) >= 0.5)

        found = [doubt for part in for_each(doubts_of, entries, skip_unreadable) for doubt in part]
    worst = sorted(found, key=lambda doubt: -doubt.doubt)[:top]
    if out is not None:
        text = io.StringIO()
        rows = ([inert(cell) for cell in doubt] for doubt in worst)
        csv.writer(text, delimiter="\t", lineterminator="\n").writerows([Doubt._fields, *rows])
        write_text(out, text.getvalue())
    return worst


def _doubts(
    entry: Entry, probability: np.ndarray, uncertainty: np.ndarray, likely: np.ndarray
) -> list[Doubt]:
    given = to_mask(entry.events, len(probability))
    wrong = np.abs(given - probability)
    return [
        Doubt(
            entry.name,
            start,
            stop - start,
            label,
            round(float(probability[start:stop].mean()), 3),
            round(float(uncertainty[start:stop].mean()), 3),
            round(float(wrong[start:stop].sum()), 2),
        )
        for label, disputed in (("sz", given & ~likely), ("bckg", ~given & likely))
        for start, stop in runs(disputed)
    ]
