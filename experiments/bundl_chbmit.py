"""The default seizure detector on real patients it has not seen, with right and wrong labels."""

import logging
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from bnnood import eeg
from bnnood.eeg.events import to_mask
from bnnood.eeg.fitting import train_on_cohort
from bnnood.eeg.inference.doubts import MISSED, SPURIOUS, find_doubts, ranked
from bnnood.eeg.inference.prediction import predict_each
from bnnood.eeg.inference.result import run_detection
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.networks import DEFAULT_NETWORK
from bnnood.eeg.simulator.label_noise import mislabel
from bnnood.eeg.training.any_montage import train_on_refitted_marks
from bnnood.eeg.training.patients import Case, open_cohort, patient_folds, split_by_patient
from bnnood.eeg.training.plan import Plan
from bnnood.eeg.training.segments import read_segments, without
from experiments.lib import chbmit, common, siena_clips
from experiments.lib.boosted_trees import train_trees
from experiments.lib.chbmit import Corpus
from experiments.lib.decisions import noted_warnings
from experiments.lib.noisy_labels import MATCHED_SENSITIVITY
from experiments.lib.seizure_measures import COLUMNS, Outcome, decisions, ranking
from experiments.lib.tables import Row, markdown_table, over_seeds

DEFAULT = "refit-bundl"
TREES = {"boosted trees": False, "boosted trees, with the network's context and weights": True}
_SEVERITIES = {"true": 0.0, "over": 0.5, "under": 0.4}
"""Marks that are 30 s too long, and marks that miss the first 40% of their seizure."""
_LISTED = 24


class Preset(NamedTuple):
    folds: int = 5
    epochs: int | None = None
    methods: tuple[tuple[str, tuple[str, ...]], ...] = (
        ("true", ("bundl", "ce", "pretrain", *TREES)),
        ("over", (DEFAULT, "refit-ce", "bundl", "ce", "pretrain", *TREES)),
        ("under", (DEFAULT, "bundl", "ce", "pretrain", *TREES)),
    )
    """For each kind of labels. On true ones, the default is always run."""
    removed_marks: int = 12
    simulated_patients: tuple[int, int] = (12, 4)


PRESETS = {"laptop": Preset()}


class Study(NamedTuple):
    preset: Preset
    corpus: Corpus
    seed: int

    @property
    def cases(self) -> list[Case]:
        return self.corpus.cohort.cases

    @property
    def ill(self) -> set[str]:
        return {case.patient for case in self.cases if case.events}

    @property
    def plan(self) -> Plan:
        return Plan(epochs=self.preset.epochs, seed=self.seed)

    def folds(self) -> list[list[str]]:
        return patient_folds(self.cases, self.ill, self.preset.folds, self.seed)

    def held_out_models(self, cases: list[Case]) -> Iterator[tuple[eeg.SeizureModel, list[Case]]]:
        for patients in self.folds():
            training, test = split_by_patient(cases, patients)
            yield train_on_cohort(self.plan, self.corpus.cohort._replace(cases=training)), test


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    logging.getLogger("bnnood").setLevel(logging.ERROR)
    study = Study(preset, chbmit.load_corpus(data_dir), seed)
    parts: dict[str, Callable[[], list[Row]]] = {
        "simulated": partial(_on_the_simulator, study),
        "default": partial(_default, study),
        **{labels: partial(_compare, study, labels, names) for labels, names in preset.methods},
        "transfer": partial(_without_healthy_people, study, data_dir),
        "review": partial(_review, study),
    }
    rows = []
    for name, compute in parts.items():
        print(f"Part: {name}", file=sys.stderr)
        with noted_warnings():
            rows += common.resumable(
                out / f"{name}.json", (preset, seed, len(study.cases)), compute
            )
    seizures = [event for case in study.cases for event in case.events]
    source = (
        f"CHB-MIT, a subset: {len(seizures)} seizures of {len(study.ill)} patients, with "
        f"{len({case.patient for case in study.cases} - study.ill)} healthy people from another "
        f"laboratory; {sum(case.prepared.seconds for case in study.cases) / 3600:.1f} hours in all"
    )
    text = "\n".join(table(rows) for table in (decision_table, ranking_table, review_table))
    common.write_results(out, text, rows, preset, seed, {"eeg": source})


def decision_table(rows: list[Row]) -> str:
    lines = over_seeds([row for row in rows if "test" in row], ["test"])
    lines.sort(key=lambda line: line["test"].startswith("simulated"))
    text = markdown_table(lines, {"test": "test", "auroc": "AUROC"} | COLUMNS)
    return text + "\nIn %; mean ± standard deviation over the seeds.\n"


def ranking_table(rows: list[Row]) -> str:
    columns = {"labels": "labels", "method": "training", "auroc": "AUROC"}
    columns["matched"] = f"flagged after a seizure, at a sensitivity of {MATCHED_SENSITIVITY:.0%}"
    return markdown_table(
        over_seeds([r for r in rows if "method" in r], list(columns)[:2]), columns
    )


def review_table(rows: list[Row]) -> str:
    columns = {
        "seed": "seed",
        "removed": "marks removed",
        "recovered": f"among the first {_LISTED} missed events",
        "missed": "missed events listed",
        "kept": "expert marks kept",
        "spurious": "called spurious",
        "boundaries": "doubted at a boundary",
    }
    return markdown_table([row for row in rows if "removed" in row], columns)


def _outcome(
    model: eeg.SeizureModel, case: Case, is_scored: np.ndarray | None, is_healthy: bool = False
) -> Outcome:
    """`is_scored` covers the recording's last seconds. Whatever was put before them counts."""
    found = run_detection(model, case.prepared, None)
    scored = np.ones(case.prepared.seconds, bool)
    if is_scored is not None:
        scored[-len(is_scored) :] = is_scored
    flagged = to_mask(found.events, len(scored))
    return Outcome(
        case.labels, scored, found.probability, flagged, is_healthy, bool(found.cautions)
    )


def _default(study: Study) -> list[Row]:
    rng = np.random.default_rng(study.seed)
    plain, changed = [], []
    for model, test in study.held_out_models(study.cases):
        for case in test:
            is_healthy = case.patient not in study.ill
            other = chbmit.with_background_first(case, test, rng)
            plain.append(_outcome(model, case, study.corpus.is_scored(case), is_healthy))
            changed.append(_outcome(model, other, study.corpus.is_scored(case), is_healthy))
    always = [one._replace(flagged=np.ones_like(one.labels), is_warned=False) for one in plain]
    return [
        {"test": "held-out patients"} | ranking(plain) | decisions(plain),
        {"test": "with background first, and all bipolar"} | ranking(changed) | decisions(changed),
        {"test": '"always seizure"', "auroc": 0.5} | decisions(always),
        {"labels": "true", "method": DEFAULT} | ranking(plain),
    ]


def _compare(study: Study, labels: str, methods: tuple[str, ...]) -> list[Row]:
    rng = np.random.default_rng(study.seed)

    def mislabelled(case: Case) -> Case:
        seconds, severity = case.prepared.seconds, _SEVERITIES[labels]
        events = [e for true in case.events for e in mislabel(rng, true, seconds, labels, severity)]
        return case._replace(events=events)

    segments = read_segments([mislabelled(case) for case in study.cases], rng)
    outcomes: dict[str, list[Outcome]] = {method: [] for method in methods}
    for patients in study.folds():
        training = without(segments, patients)
        test = [case for case in split_by_patient(study.cases, patients)[1] if case.events]
        features = [chbmit.features_of(case)[:] for case in test]
        for method in methods:
            if method in TREES:
                predicted = list(map(train_trees(training, study.seed, TREES[method]), features))
            else:
                plan = study.plan._replace(loss=method, noise=labels.replace("true", "over"))
                model = train_on_refitted_marks(plan, study.corpus.cohort.settings, training)
                predicted = [predict_each(model, [own])[0] for own in features]
            outcomes[method] += [
                Outcome(case.labels, study.corpus.is_scored(case), probability)
                for case, probability in zip(test, predicted, strict=True)
            ]
    return [{"labels": labels, "method": name} | ranking(own) for name, own in outcomes.items()]


def _without_healthy_people(study: Study, data_dir: Path | None) -> list[Row]:
    healthy, patients = split_by_patient(study.cases, study.ill)
    model = train_on_cohort(study.plan, study.corpus.cohort._replace(cases=patients))
    tests = {
        "trained on patients only: healthy people": [
            _outcome(model, c, None, True) for c in healthy
        ],
        "trained on patients only: Siena": [
            _outcome(model, case, None) for case in siena_clips.load_cases(data_dir)
        ],
    }
    return [{"test": name} | decisions(outcomes) for name, outcomes in tests.items() if outcomes]


def _review(study: Study) -> list[Row]:
    marks = [(case.name, event) for case in study.cases for event in case.events]
    order = np.random.default_rng(study.seed).permutation(len(marks))
    removed = [marks[row] for row in order[: study.preset.removed_marks]]
    cases = [
        case._replace(events=[event for event in case.events if (case.name, event) not in removed])
        for case in study.cases
    ]
    doubts = []
    for model, test in study.held_out_models(cases):
        for case in test:
            found = run_detection(model, case.prepared, None)
            opinion = (found.probability, found.uncertainty, found.unreadable)
            doubts += find_doubts(case.name, case.events, *opinion, model.rule)
    missed = [doubt for doubt in ranked(doubts) if doubt.kind == MISSED]

    def count(listed: list[eeg.Doubt], among: list[tuple[str, eeg.Event]]) -> int:
        return sum(
            any(
                d.recording == name and -d.duration <= d.onset - e.onset <= e.offset - e.onset
                for d in listed
            )
            for name, e in among
        )

    kept = [mark for mark in marks if mark not in removed]
    row = {"seed": study.seed, "removed": len(removed), "kept": len(kept), "missed": len(missed)}
    row["recovered"] = count(missed[:_LISTED], removed)
    row["spurious"] = sum(doubt.kind == SPURIOUS for doubt in doubts)
    row["boundaries"] = count([d for d in doubts if d.kind not in (MISSED, SPURIOUS)], kept)
    return [row]


def _on_the_simulator(study: Study) -> list[Row]:
    training, new = study.preset.simulated_patients
    with TemporaryDirectory() as folder:
        eeg.simulate(Path(folder, "train"), patients=training, seed=2 * study.seed)
        eeg.simulate(Path(folder, "new"), patients=new, label_noise="none", seed=2 * study.seed + 1)
        model = eeg.train(Path(folder, "train"), epochs=study.preset.epochs, seed=study.seed)
        cases = open_cohort(read_corpus(Path(folder, "new")), DEFAULT_NETWORK, (), False).cases
        outcomes = [_outcome(model, case, None) for case in cases]
    name = f"simulated: {training} patients with early marks, {new} new ones"
    return [{"test": name} | ranking(outcomes) | decisions(outcomes)]


if __name__ == "__main__":
    common.main("bundl_chbmit", run, PRESETS, __doc__)
