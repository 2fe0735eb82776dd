"""BUNDL and its rivals on CHB-MIT, with marks that are made too long, too short or missing."""

import logging
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from bnnood.eeg.events import EventRule, find_events
from bnnood.eeg.inference.prediction import predict_each
from bnnood.eeg.report.figures import timelines
from bnnood.eeg.simulator.label_noise import mislabel
from bnnood.eeg.training.any_montage import train_on_refitted_marks
from bnnood.eeg.training.patients import Case, patient_folds, split_by_patient
from bnnood.eeg.training.plan import REFIT, REFITTED_LOSSES, Plan
from bnnood.eeg.training.segments import read_segments, without
from bnnood.noisy.two_stage import LOSSES
from bnnood.report.figures import save_figure
from experiments.lib import chbmit, common
from experiments.lib.boosted_trees import train_trees
from experiments.lib.chbmit import Corpus
from experiments.lib.decisions import noted_warnings
from experiments.lib.noisy_labels import MATCHED_SENSITIVITY
from experiments.lib.seizure_measures import PAIRED_MEASURES, resampled_patients, weighted_scores
from experiments.lib.tables import Row, markdown_table

REFERENCE = "ce"
TREES = "boosted trees"
NO_OPTION = "refit-bundl, left at --noise over"
_RIVALS = (REFERENCE, *(loss for loss in LOSSES if loss != REFERENCE), *REFITTED_LOSSES, TREES)
_DRAWN = {"ce": "cross-entropy", "bundl": "BUNDL", "refit-bundl": "BUNDL on refitted boundaries"}


class Marks(NamedTuple):
    name: str
    error: str
    severity: float
    noise: str
    """What the losses are told to doubt."""
    methods: tuple[str, ...] = _RIVALS


class Preset(NamedTuple):
    marks: tuple[Marks, ...] = (
        Marks("30 s too long", "over", 0.5, "over"),
        Marks("40% too short", "under", 0.4, "under", (*_RIVALS, NO_OPTION)),
        Marks("40% missing", "missed", 0.4, "under", (*_RIVALS, NO_OPTION)),
        Marks("true", "none", 0.0, "over", (REFERENCE, "bundl", *REFITTED_LOSSES, TREES)),
    )
    folds: int = 3
    seeds: int = 3
    epochs: int = 2


PRESETS = {"laptop": Preset()}


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    logging.getLogger("bnnood").setLevel(logging.ERROR)
    corpus = chbmit.load_corpus(data_dir)
    cases = [case for case in corpus.cohort.cases if case.events]
    rows = []
    for marks in preset.marks:
        repeats = []
        for repeat in range(seed, seed + preset.seeds):
            print(f"Marks {marks.name}, seed {repeat}", file=sys.stderr)
            saved = out / f"{marks.error}-{repeat}.json"
            settings = (marks, preset.folds, preset.epochs, len(cases))
            with noted_warnings():
                predict = partial(_held_out_probabilities, preset, corpus, marks, repeat)
                repeats.append(common.resumable(saved, settings, predict)[0])
        rows += _compared(corpus, cases, marks, repeats)
        if marks.error == "over":
            _draw(out / "timelines_chbmit.png", corpus, cases, repeats[0])
    common.write_results(out, table(rows), rows, preset, seed, {"eeg": corpus.source})


def table(rows: list[Row]) -> str:
    def cell(row: Row, measure: str) -> str:
        value, change, low, high = (100 * row[measure][n] for n in range(4))
        against = (
            "" if row["method"] == REFERENCE else f" ({change:+.1f}; {low:+.1f} to {high:+.1f})"
        )
        return f"{value:.1f}{against}"

    lines = [row | {measure: cell(row, measure) for measure in PAIRED_MEASURES} for row in rows]
    columns = {"marks": "marks", "method": "training", "auroc": "AUROC", "brier": "Brier"}
    columns["matched"] = f"false alarms at a sensitivity of {MATCHED_SENSITIVITY:.0%}"
    return markdown_table(lines, columns) + (
        "\nIn %, the mean over the seeds. In brackets, the difference from `ce` and its 95% "
        "interval, by a paired bootstrap over the patients.\n"
    )


def _held_out_probabilities(preset: Preset, corpus: Corpus, marks: Marks, seed: int) -> list[Row]:
    """One row: by method, and then by recording. All methods get the same folds and marks."""
    rng = np.random.default_rng(seed)
    cases = corpus.cohort.cases

    def mislabelled(case: Case) -> Case:
        wrong = partial(mislabel, rng)
        settings = (case.prepared.seconds, marks.error, marks.severity)
        return case._replace(events=[e for true in case.events for e in wrong(true, *settings)])

    segments = read_segments([mislabelled(case) for case in cases], rng)
    ill = {case.patient for case in cases if case.events}
    found: Row = {method: {} for method in marks.methods}
    for patients in patient_folds(cases, ill, preset.folds, seed):
        training = without(segments, patients)
        test = [case for case in split_by_patient(cases, patients)[1] if case.events]
        features = [chbmit.windows_of(case) for case in test]
        with TemporaryDirectory() as folder:
            for method in marks.methods:
                if method == TREES:
                    predicted = list(map(train_trees(training, seed), features))
                else:
                    plan = _plan(method, marks)._replace(epochs=preset.epochs, seed=seed)
                    # Losses that share a pretraining resume from its checkpoint.
                    shared = Path(folder, f"{plan.noise}-{plan.loss.startswith(REFIT)}")
                    model = train_on_refitted_marks(plan, corpus.cohort.settings, training, shared)
                    predicted = predict_each(model, features)
                for case, probability in zip(test, predicted, strict=True):
                    found[method][case.name] = probability.tolist()
    return [found]


def _plan(method: str, marks: Marks) -> Plan:
    return Plan(loss="refit-bundl") if method == NO_OPTION else Plan(loss=method, noise=marks.noise)


def _compared(corpus: Corpus, cases: list[Case], marks: Marks, repeats: list[Row]) -> list[Row]:
    """Each measure has its value, its difference from the reference, and that one's interval."""
    is_scored = np.concatenate(
        [corpus.is_scored(c) & (c.labels | chbmit.is_after(c.labels)) for c in cases]
    )
    truth = np.concatenate([case.labels for case in cases])[is_scored]
    names = np.concatenate([[case.patient] * case.prepared.seconds for case in cases])[is_scored]
    patients = np.unique(names, return_inverse=True)[1]
    weights = resampled_patients(patients.max() + 1)

    def scores(method: str) -> np.ndarray:
        each_seed = [np.concatenate([own[method][c.name] for c in cases]) for own in repeats]
        return np.mean(
            [weighted_scores(truth, p[is_scored], patients, weights) for p in each_seed], 0
        )

    reference = scores(REFERENCE)
    rows = []
    for method in marks.methods:
        row: Row = {"marks": marks.name, "method": method}
        for measure, own, base in zip(PAIRED_MEASURES, scores(method), reference, strict=True):
            change = own - base
            row[measure] = [own[0], change[0], *np.quantile(change[1:], [0.025, 0.975])]
        rows.append(row)
    return rows


def _draw(path: Path, corpus: Corpus, cases: list[Case], found: Row) -> None:
    """Of a recording chosen by its shape alone: the longest that shows an onset and no jump."""

    def completeness(case: Case) -> tuple[bool, bool, int]:
        return not case.labels[0], bool(corpus.is_scored(case).all()), case.prepared.seconds

    case = max(cases, key=completeness)
    panels = {}
    for method in (method for method in _DRAWN if method in found):
        probability = np.array(found[method][case.name])
        events = find_events(probability, EventRule())
        panels[f"{_DRAWN[method]}, on {Path(case.name).stem}"] = (probability, events, case.events)
    save_figure(timelines(panels, EventRule().threshold), path)


if __name__ == "__main__":
    common.main("bundl_wrong_marks", run, PRESETS, __doc__)
