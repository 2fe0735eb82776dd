"""The default seizure detector on real patients it has not seen, here and at another hospital."""

import logging
import sys
from collections import defaultdict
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
from bnnood.eeg.inference.result import run_detection
from bnnood.eeg.io.corpus import read_corpus
from bnnood.eeg.networks import DEFAULT_NETWORK
from bnnood.eeg.training.patients import Case, open_cohort, patient_folds, split_by_patient
from bnnood.eeg.training.plan import Plan
from experiments.lib import chbmit, common, siena_clips
from experiments.lib.chbmit import Corpus
from experiments.lib.decisions import noted_warnings
from experiments.lib.long_seizures import arrangements
from experiments.lib.other_hospital import patient_table, side_table, transfer_rows, transfer_table
from experiments.lib.seizure_measures import COLUMNS, Outcome, decisions, ranking
from experiments.lib.tables import Row, markdown_table, over_seeds

_LISTED = 24


class Preset(NamedTuple):
    folds: int = 5
    epochs: int | None = None
    review_folds: int = 3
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

    def folds(self, count: int) -> list[list[str]]:
        return patient_folds(self.cases, self.ill, count, self.seed)

    def held_out_models(
        self, cases: list[Case], count: int
    ) -> Iterator[tuple[eeg.SeizureModel, list[Case]]]:
        for patients in self.folds(count):
            training, test = split_by_patient(cases, patients)
            yield train_on_cohort(self.plan, self.corpus.cohort._replace(cases=training)), test


def run(preset: Preset, data_dir: Path | None, out: Path, seed: int) -> None:
    logging.getLogger("bnnood").setLevel(logging.ERROR)
    study = Study(preset, chbmit.load_corpus(data_dir), seed)
    parts: dict[str, Callable[[], list[Row]]] = {
        "default": partial(_default, study),
        "transfer": partial(_transfer, study, data_dir),
        "review": partial(_review, study),
        "simulated": partial(_on_the_simulator, study),
    }
    rows = []
    for name, compute in parts.items():
        print(f"Part: {name}", file=sys.stderr)
        with noted_warnings():
            rows += common.resumable(
                out / f"{name}.json", (preset, seed, len(study.cases)), compute
            )
    sources = {"eeg": study.corpus.source}
    if siena := siena_clips.load_cases(data_dir)[1::2]:
        sources["siena"] = (
            f"Siena, a subset: {len(siena)} seizures of {len({case.patient for case in siena})} "
            "patients, each with the first minute of its recording"
        )
    tables = (decision_table, length_table, transfer_table, side_table, patient_table, review_table)
    text = "\n".join(table(rows) for table in tables)
    common.write_results(out, text, rows, preset, seed, sources)


def decision_table(rows: list[Row]) -> str:
    lines = over_seeds([row for row in rows if "test" in row], ["test"])
    lines.sort(key=lambda line: line["test"].startswith("simulated"))
    text = markdown_table(lines, {"test": "test", "auroc": "AUROC"} | COLUMNS)
    return text + "\nIn %; mean ± standard deviation over the seeds.\n"


def length_table(rows: list[Row]) -> str:
    lines = over_seeds([row for row in rows if "arrangement" in row], ["arrangement"])
    columns = {"arrangement": "recording", "seizures": "seizures found", "seconds": "their seconds"}
    columns |= {"other": "other EEG flagged", "absolute": "judged by absolute amplitude"}
    return markdown_table(lines, columns)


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
    outcome = Outcome(case.labels, scored, found.probability, flagged, is_healthy)
    return outcome._replace(is_warned=bool(found.cautions), absolute=found.without_baseline)


def _default(study: Study) -> list[Row]:
    rng = np.random.default_rng(study.seed)
    plain, changed = [], []
    arranged: dict[str, list[Outcome]] = defaultdict(list)
    for model, test in study.held_out_models(study.cases, study.preset.folds):
        for case in test:
            is_healthy = case.patient not in study.ill
            other = chbmit.with_background_first(case, test, rng)
            plain.append(_outcome(model, case, study.corpus.is_scored(case), is_healthy))
            changed.append(_outcome(model, other, study.corpus.is_scored(case), is_healthy))
            alone = [_outcome(model, clip, None) for clip in chbmit.seizures_alone(case)]
            arranged["each seizure, with nothing around it"] += alone
        for patient in sorted(study.ill & {case.patient for case in test}):
            own = [case for case in test if case.patient == patient]
            for name, long in arrangements(own, rng).items():
                arranged[name].append(_outcome(model, long, None))
    always = [one._replace(flagged=np.ones_like(one.labels), is_warned=False) for one in plain]
    return [
        {"test": "held-out patients"} | ranking(plain) | decisions(plain),
        {"test": "with background first, and all bipolar"} | ranking(changed) | decisions(changed),
        {"test": '"always seizure"', "auroc": 0.5} | decisions(always),
        *({"arrangement": name} | decisions(own) for name, own in arranged.items()),
    ]


def _transfer(study: Study, data_dir: Path | None) -> list[Row]:
    healthy, patients = split_by_patient(study.cases, study.ill)
    model = train_on_cohort(study.plan, study.corpus.cohort._replace(cases=patients))
    siena, sides = siena_clips.load_cases(data_dir), siena_clips.load_sides(data_dir)
    rows = [{"training": "CHB-MIT"} | row for row in transfer_rows(model, siena, sides, study.seed)]
    if not healthy:
        return rows
    outcomes = [_outcome(model, case, None, True) for case in healthy]
    rows.append({"test": "trained on patients only: healthy people"} | decisions(outcomes))
    model = train_on_cohort(study.plan, study.corpus.cohort)
    with_healthy = transfer_rows(model, siena, {}, study.seed)
    return rows + [{"training": "with healthy people"} | row for row in with_healthy]


def _review(study: Study) -> list[Row]:
    marks = [(case.name, event) for case in study.cases for event in case.events]
    order = np.random.default_rng(study.seed).permutation(len(marks))
    removed = [marks[row] for row in order[: study.preset.removed_marks]]
    cases = [
        case._replace(events=[event for event in case.events if (case.name, event) not in removed])
        for case in study.cases
    ]
    doubts = []
    for model, test in study.held_out_models(cases, study.preset.review_folds):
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
