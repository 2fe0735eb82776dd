"""SzCORE's sample and event scores, through `timescoring`, with the latency."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from bnnood.eeg.events import Event, runs, to_mask
from bnnood.eeg.io.corpus import read_corpus, require_rater
from bnnood.eeg.io.event_tables import read_event_table
from bnnood.eeg.io.folders import events_name, find_files, patient_of
from bnnood.runtime.errors import BnnoodError, import_extra, warn
from bnnood.runtime.storage import PathLike, write_json

Pair = tuple[np.ndarray, np.ndarray]
"""One recording's reference and detected masks, a second an entry."""
_BIDS_TABLES = ("participants", "channels", "electrodes", "scans", "sessions")


def evaluate(
    reference: PathLike, hypothesis: PathLike, *, annotator: str | None = None
) -> dict[str, Any]:
    """Score a folder of detected events against a folder of reference events, or two files.

    `annotator` says whose marks are the reference, where a table holds those of several raters.

    Returns:
        "sample" and "event" scores: "sensitivity", "precision", "f1" and "false_alarms_per_day",
        summed within each patient and averaged over patients, each with a "_std". Also the
        median "latency" in seconds, and the numbers of "patients" and "recordings". A mean
        leaves out the patients whose score is undefined, and is NaN if that is all of them.
    """
    detected = event_tables(hypothesis)
    if not detected:
        raise BnnoodError(f"There is no .tsv file of events in {hypothesis}.")
    references = _reference_masks(reference, annotator)
    if Path(reference).is_file() and Path(hypothesis).is_file():
        detected = dict(zip(references, detected.values(), strict=True))
    by_file_name = defaultdict(list)
    for name, path in detected.items():
        by_file_name[PurePosixPath(name).name].append(path)
    pairs: dict[str, list[Pair]] = defaultdict(list)
    missing = []
    for name, truth in references.items():
        namesakes = by_file_name[PurePosixPath(name).name]
        unique = sum(other.endswith(f"/{PurePosixPath(name).name}") for other in references) <= 1
        found = detected.get(name) or (namesakes[0] if unique and len(namesakes) == 1 else None)
        missing += [] if found else [name]
        pairs[patient_of(name) or name].append(
            (truth, to_mask(_detections(found, truth), len(truth)))
        )
    if len(missing) == len(references):
        raise BnnoodError(
            f"Nothing at {hypothesis} has the name of a reference, such as {missing[0]}. Give two "
            "folders whose files have the same names, or two files."
        )
    if missing:
        warn(
            f"{len(missing)} of {len(references)} references, such as {missing[0]}, have no file "
            f"in {hypothesis}. As in SzCORE, they count as having no detections."
        )
    return score_patients(list(pairs.values())) | {"recordings": len(references)}


def score_patients(patients: Sequence[Sequence[Pair]]) -> dict[str, Any]:
    scoring = import_extra("timescoring.scoring", "eeg")
    result: dict[str, Any] = {}
    for kind, scorer in (("sample", scoring.SampleScoring), ("event", scoring.EventScoring)):
        rates = [_rates(scorer, pairs) for pairs in patients]
        result[kind] = {}
        for name in rates[0]:
            known = [rate[name] for rate in rates if not np.isnan(rate[name])] or [np.nan]
            result[kind] |= {name: float(np.mean(known)), f"{name}_std": float(np.std(known))}
    tolerance = scoring.EventScoring.Parameters()
    delays = [delay for pairs in patients for pair in pairs for delay in _delays(pair, tolerance)]
    latency = float(np.median(delays)) if delays else np.nan
    return result | {"latency": latency, "patients": len(patients)}


def write_scores(path: PathLike, scores: dict[str, Any]) -> None:
    """As JSON, with null for a score that is undefined."""
    write_json(path, _with_nulls(scores))


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_nulls(entry) for name, entry in value.items()}
    return None if math.isnan(value) else value


def _rates(scorer: Any, pairs: Sequence[Pair]) -> dict[str, float]:
    annotation = import_extra("timescoring.annotations", "eeg").Annotation
    scores = [scorer(annotation(truth, 1), annotation(found, 1)) for truth, found in pairs]
    hits, false_alarms, true = np.sum([(s.tp, s.fp, s.refTrue) for s in scores], axis=0)
    with np.errstate(invalid="ignore"):
        return {
            "sensitivity": hits / true,
            "precision": hits / (hits + false_alarms),
            "f1": 2 * hits / (hits + false_alarms + true),
            "false_alarms_per_day": 86400 * false_alarms / sum(len(truth) for truth, _ in pairs),
        }


def _delays(pair: Pair, tolerance: Any) -> list[int]:
    """For each seizure found, from its onset to the start of its first detection."""
    seizures, detections = map(runs, pair)
    delays = []
    for onset, offset in seizures:
        earliest, latest = onset - tolerance.toleranceStart, offset + tolerance.toleranceEnd
        starts = [start for start, stop in detections if stop > earliest and start < latest]
        delays += [starts[0] - onset] if starts else []
    return delays


def event_tables(folder: PathLike) -> dict[str, Path]:
    return {
        name: path
        for name, path in find_files(folder, (".tsv",)).items()
        if path.stem.split("_")[-1] not in _BIDS_TABLES
    }


def _reference_masks(folder: PathLike, annotator: str | None) -> dict[str, np.ndarray]:
    """From TSV files that give their recording's length, or else from annotated recordings."""
    tables = {name: read_event_table(p, annotator) for name, p in event_tables(folder).items()}
    require_rater(annotator, tables.values())
    unsized = [table.source for table in tables.values() if (table.duration or 0) < 1]
    if tables and not unsized:
        return {
            name: to_mask(table.within(table.duration or 0), int(table.duration or 0))
            for name, table in tables.items()
        }
    if unsized and (Path(folder).is_file() or not find_files(folder)):
        raise BnnoodError(f"{unsized[0]} needs the recording's length, as recordingDuration.")
    return {
        events_name(entry.name): to_mask(entry.events, int(entry.recording.duration))
        for entry in read_corpus(folder, annotator=annotator)
    }


def _detections(path: Path | None, truth: np.ndarray) -> list[Event]:
    if path is None:
        return []
    table = read_event_table(path)
    if table.duration is None or int(table.duration) == len(truth):
        return table.within(len(truth))
    warn(
        f"{path} is for a recording of {table.duration:g} s, and its reference for {len(truth)} s. "
        "As in SzCORE, it counts as having no detections."
    )
    return []
