"""How a seizure model does on new patients: each is scored by a model that never saw them."""

import json
import logging
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.data.tables.delimited import write_table
from bnnood.eeg.detection import write_detection
from bnnood.eeg.evaluation import Pair, score_patients, write_scores
from bnnood.eeg.events import to_mask
from bnnood.eeg.fitting import train_on_cohort
from bnnood.eeg.inference.result import run_detection
from bnnood.eeg.io.corpus import Corpus, read_corpus
from bnnood.eeg.io.folders import events_name
from bnnood.eeg.model import SeizureModel, load
from bnnood.eeg.training.patients import (
    Case,
    open_cohort,
    patient_folds,
    patients_with_seizures,
    split_by_patient,
)
from bnnood.eeg.training.plan import FALSE_ALARMS, make_plan
from bnnood.runtime.checks import require_whole
from bnnood.runtime.errors import BnnoodError, import_extra
from bnnood.runtime.storage import PathLike, checksum, write_json

logger = logging.getLogger("bnnood")

_WHY_THREE = "one to test on, one to train on, and one to choose the threshold on"
_MEASURES = ("sensitivity", "precision", "f1", "false_alarms_per_day")
VERSION = 1
MANIFEST = "folds.json"


class Folds(NamedTuple):
    folder: Path
    held_out: list[list[str]]
    settings: dict[str, Any]
    """All that the models depend on, so that no other run resumes from them."""

    def model_path(self, fold: int) -> Path:
        return self.folder / f"fold-{fold + 1}.safetensors"

    def fold_of(self, patient: str | None) -> int | None:
        return next((fold for fold, own in enumerate(self.held_out) if patient in own), None)

    def load_models(self) -> list[SeizureModel]:
        paths = [self.model_path(fold) for fold in range(len(self.held_out))]
        if not all(path.is_file() for path in paths):
            raise BnnoodError(
                f"{self.folder} is unfinished. Run cross-validate again to resume it."
            )
        return [load(path) for path in paths]


def cross_validate(
    data: Corpus,
    out: PathLike,
    *,
    folds: int = 5,
    network: str | None = None,
    loss: str | None = None,
    noise: str = "over",
    epochs: int | None = None,
    margins: tuple[int, int] = (30, 30),
    seed: int = 0,
    skip_unreadable: bool = False,
    channels: Sequence[str] | None = None,
    false_alarms: float = FALSE_ALARMS,
    annotator: str | None = None,
    date: bool = True,
) -> dict[str, Any]:
    """Train once without each fold of patients, and score that fold. A stopped run resumes.

    Each fold's threshold is chosen among its training patients. The other arguments are `train`'s.

    Args:
        data: As for `train`.
        out: A new folder for the models, the detected events and the scores. `review` takes it.
        folds: At most as many as there are patients with seizures.
        date: Whether the tables of events state when each recording began.

    Returns:
        What `evaluate` gives; "by_patient", the same for each; and "always" and "never", the same
        for a detector that flags everything or nothing.
    """
    require_whole("folds", folds, 2)
    import_extra("timescoring", "eeg")  # Needed only at the end, after the long work.
    plan = make_plan(network, loss, noise, epochs, margins, seed, channels, false_alarms)
    entries = read_corpus(data, skip_unreadable, annotator)
    cohort = open_cohort(entries, plan.network, plan.channels, skip_unreadable)
    ill = patients_with_seizures(cohort.cases, 3, _WHY_THREE)
    # Two folds of three patients would leave only one for training and the threshold together.
    count = len(ill) if len(ill) == 3 else min(folds, len(ill))
    held_out = patient_folds(cohort.cases, ill, count, seed)
    run = begin_folds(out, held_out, plan._asdict() | {"data": _fingerprint(cohort.cases)})

    pairs: dict[str, list[Pair]] = defaultdict(list)
    for fold, patients in enumerate(held_out):
        logger.info("Fold %d of %d, without %s.", fold + 1, count, ", ".join(patients))
        training, test = split_by_patient(cohort.cases, patients)
        path = run.model_path(fold)
        checkpoint = run.folder / f".checkpoint-{fold + 1}"
        if not path.exists():
            train_on_cohort(plan, cohort._replace(cases=training), None, checkpoint).save(path)
        shutil.rmtree(checkpoint, ignore_errors=True)
        model = load(path)
        for case in test:
            found = run_detection(model, case.prepared, "Detecting")
            events = run.folder / "events" / events_name(case.name)
            write_detection(events, model, case.prepared.recording, found, date)
            pairs[case.patient].append((case.labels, to_mask(found.events, len(case.labels))))
    scores = _scores(dict(sorted(pairs.items())))
    _write(run.folder, scores)
    return scores


def _fingerprint(cases: Sequence[Case]) -> str:
    """Of the names, the labels, and the first second of each recording."""
    arrays = {}
    for case in cases:
        recording = case.prepared.recording
        arrays[f"{case.name} labels"] = case.labels
        arrays[case.name] = np.concatenate(recording.read(range(len(recording.labels)), 0, 1))
    return checksum("", arrays)


def _scores(pairs: dict[str, list[Pair]]) -> dict[str, Any]:
    def constant(answer: bool) -> dict[str, Any]:
        flags = [[(y, np.full_like(y, answer)) for y, _ in own] for own in pairs.values()]
        return score_patients(flags)

    return score_patients(list(pairs.values())) | {
        "recordings": sum(map(len, pairs.values())),
        "by_patient": {patient: score_patients([own]) for patient, own in pairs.items()},
        "always": constant(True),
        "never": constant(False),
    }


def _write(folder: Path, scores: dict[str, Any]) -> None:
    from bnnood.eeg.report.figures import patient_scores  # matplotlib is slow to import.
    from bnnood.report.figures import save_figure

    write_scores(folder / "scores.json", scores)
    columns = [(kind, measure) for kind in ("event", "sample") for measure in _MEASURES]
    header = ["patient", *(f"{kind}_{measure}" for kind, measure in columns), "latency"]
    rows = (
        [patient, *(own[kind][measure] for kind, measure in columns), own["latency"]]
        for patient, own in scores["by_patient"].items()
    )
    write_table(folder / "patients.csv", header, rows)
    save_figure(patient_scores(scores["by_patient"]), folder / "patients.png")


def begin_folds(folder: PathLike, held_out: list[list[str]], settings: dict[str, Any]) -> Folds:
    """In a new or empty folder, or in one that the same run has begun."""
    folds = Folds(Path(folder).expanduser(), held_out, json.loads(json.dumps(settings)))
    if (folds.folder / MANIFEST).is_file():
        if read_folds(folds.folder) != folds:
            raise BnnoodError(f"{folder} holds folds of other data or settings. Give a new folder.")
        return folds
    if folds.folder.exists() and (folds.folder.is_file() or any(folds.folder.iterdir())):
        raise BnnoodError(f"{folder} already holds something. Give a new or empty folder.")
    manifest = {"version": VERSION, "held_out": held_out, "settings": folds.settings}
    write_json(folds.folder / MANIFEST, manifest)
    return folds


def read_folds(folder: PathLike) -> Folds:
    path = Path(folder).expanduser() / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["version"] > VERSION:
            raise BnnoodError(f"{path} is from a later release. Upgrade bnnood.")
        return Folds(path.parent, manifest["held_out"], manifest["settings"])
    except (FileNotFoundError, json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
        raise BnnoodError(
            f"{folder} has no readable {MANIFEST}. Give a model file, or the folder that "
            "cross-validate wrote."
        ) from error
