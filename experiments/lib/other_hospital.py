"""A detector from one hospital on Siena's seizures, with each kind of baseline, and their side."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from bnnood import eeg
from bnnood.eeg.events import to_mask
from bnnood.eeg.inference.onsets import FIRST_SECONDS, side_from
from bnnood.eeg.inference.result import run_detection
from bnnood.eeg.preprocessing.spectra import EDGES, RATE
from bnnood.eeg.recording import from_array
from bnnood.eeg.training.patients import Case
from experiments.lib.chbmit import as_case, features_of
from experiments.lib.tables import Row, grouped, markdown_table, over_seeds

OTHER = "--baseline: another recording's background"
_SIDES = ("left", "right")
_THETA = slice(1 + EDGES.index(4), 1 + EDGES.index(8))
"""Among a channel's measures, after its power."""
_SEAM_MARGIN = 2

Judged = tuple[Case, eeg.Detection]


def transfer_rows(
    model: eeg.SeizureModel, cases: Sequence[Case], sides: dict[str, str], seed: int
) -> list[Row]:
    """`cases` are a background and its recording's seizure in turn."""
    rng = np.random.default_rng(seed)
    pairs = list(zip(cases[::2], cases[1::2], strict=True))

    def judged(case: Case, baseline: Case | None = None) -> Judged:
        return case, run_detection(model, case.prepared, None, baseline and baseline.prepared)

    by_another = []
    for background, seizure in pairs:
        donors = [b for b, _ in pairs if b.patient == seizure.patient and b is not background]
        if donors:
            donor = donors[rng.integers(len(donors))]
            by_another += [judged(background, donor), judged(seizure, donor)]
    tests = {
        "each seizure after its own background, in one file": [judged(_joined(*p)) for p in pairs],
        "--baseline: its own recording's background": [judged(c, p[0]) for p in pairs for c in p],
        OTHER: by_another,
        "each clip alone": [judged(case) for case in cases],
    }
    rows = [{"baseline": name} | _measures(own) for name, own in tests.items() if own]
    answers = {
        name: [(case, _first_side(case, found)) for case, found in own if case.events]
        for name, own in tests.items()
    }
    seizures = [seizure for _, seizure in pairs]
    answers["no network: the side with more power at 4-8 Hz"] = [
        (case, _theta_side(case)) for case in seizures
    ]
    answers['"always left"'] = [(case, "left") for case in seizures]
    for name, own in answers.items():
        counts = Counter((case.patient, answer) for case, answer in own if case.patient in sides)
        rows += [
            {"side by": name, "patient": patient, "truth": sides[patient]}
            | {answer: counts[patient, answer] for answer in (*_SIDES, "unclear")}
            for patient in dict.fromkeys(patient for patient, _ in counts)
        ]
    return rows


def transfer_table(rows: list[Row]) -> str:
    columns = {"training": "trained on", "baseline": "how Siena is given", "auroc": "AUROC"}
    columns |= {
        "seizures": "seizures found",
        "seconds": "their seconds",
        "background": "background flagged",
    }
    columns["absolute"] = "judged by absolute amplitude"
    lines = over_seeds([row for row in rows if "baseline" in row], ["training", "baseline"])
    return markdown_table(lines, columns)


def side_table(rows: list[Row]) -> str:
    one_sided = [row for row in rows if row.get("truth") in _SIDES]
    lines = [
        {"side by": own[0]["side by"]} | side_scores(own)
        for own in grouped(one_sided, ["side by", "seed"])
    ]
    columns = {"side by": "how Siena is given", "balanced": "balanced accuracy, over seizures"}
    columns |= {"by_patient": "over patients", "unclear": "unclear", "wrong": "wrong side"}
    return markdown_table(over_seeds(lines, ["side by"]), columns)


def patient_table(rows: list[Row]) -> str:
    """Of the first way of giving the seizures, summed over the seeds."""
    answered = [row for row in rows if "side by" in row]
    first = [row for row in answered if row["side by"] == answered[0]["side by"]]
    answers = (*_SIDES, "unclear")
    lines = [
        own[0] | {answer: sum(row[answer] for row in own) for answer in answers}
        for own in grouped(first, ["patient"])
    ]
    columns = {"patient": "patient", "truth": "listed side"}
    return markdown_table(lines, columns | {answer: f"answered {answer}" for answer in answers})


def side_scores(patients: Sequence[Row]) -> Row:
    """ "unclear" counts as half right, and each side as much as the other."""
    counts = np.array([row["left"] + row["right"] + row["unclear"] for row in patients])
    correct = np.array([row[row["truth"]] for row in patients])
    unclear = np.array([row["unclear"] for row in patients])
    credit = correct + unclear / 2
    is_left = np.array([row["truth"] == "left" for row in patients])
    sides = (is_left, ~is_left)
    return {
        "balanced": float(np.mean([credit[side].sum() / counts[side].sum() for side in sides])),
        "by_patient": float(np.mean([np.mean(credit[side] / counts[side]) for side in sides])),
        "unclear": float(unclear.sum() / counts.sum()),
        "wrong": float(1 - (correct + unclear).sum() / counts.sum()),
    }


def _joined(background: Case, seizure: Case) -> Case:
    parts = [features_of(c).traces(0, c.prepared.seconds)[0] for c in (background, seizure)]
    recording = from_array(seizure.name, np.hstack(parts), features_of(seizure).channels, RATE)
    event = eeg.Event(background.prepared.seconds, int(recording.duration))
    return as_case(recording, seizure.patient, [event])


def _measures(judged: Sequence[Judged]) -> Row:
    hits = []
    columns = []
    for case, found in judged:
        flagged = to_mask(found.events, case.prepared.seconds)
        is_scored = np.ones(len(flagged), bool)
        for seam in (int(event.onset) for event in case.events if event.onset):
            is_scored[seam - _SEAM_MARGIN : seam + _SEAM_MARGIN] = False
        hits += [flagged[case.labels & is_scored].any()] if case.events else []
        each_second = [case.labels, found.probability, flagged, found.without_baseline]
        columns.append(np.array(each_second)[:, is_scored])
    labels, probability, flagged, absolute = np.hstack(columns)
    return {
        "auroc": float(roc_auc_score(labels, probability)),
        "seizures": float(np.mean(hits)),
        "seconds": float(flagged[labels == 1].mean()),
        "background": float(flagged[labels == 0].mean()),
        "absolute": float(absolute.mean()),
    }


def _first_side(case: Case, found: eeg.Detection) -> str:
    """A seizure that was missed is unclear."""
    sides = zip(found.events, found.side, strict=True)
    return next((side for event, side in sides if event.offset > case.events[0].onset), "unclear")


def _theta_side(case: Case) -> str:
    features = features_of(case)
    measures = features.measures(0, min(len(features), FIRST_SECONDS))
    theta = measures[..., 0] + np.log(np.exp(measures[..., _THETA]).sum(axis=-1))
    live = {
        name: own[np.isfinite(own)] for name, own in zip(features.channels, theta.T, strict=True)
    }
    return side_from({name: float(own.mean()) for name, own in live.items() if len(own)}, least=0)
