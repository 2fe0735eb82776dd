"""Detection on files: recordings in, SzCORE tables and reports out."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bnnood.data.tables.delimited import write_table
from bnnood.eeg.channels.electrodes import parse_channels
from bnnood.eeg.events import Event
from bnnood.eeg.inference.result import Detection, Stretch, run_detection
from bnnood.eeg.io.corpus import for_each, given_events
from bnnood.eeg.io.event_tables import write_event_table
from bnnood.eeg.io.folders import events_name, find_recordings, patient_of, protect_labels
from bnnood.eeg.io.opening import is_array, open_recording
from bnnood.eeg.model import SeizureModel, as_model
from bnnood.eeg.preprocessing.prepared import PreparedRecording
from bnnood.eeg.recording import Recording
from bnnood.eeg.report.index import Entry, report_paths, write_entry, write_index
from bnnood.eeg.training.plan import channel_names
from bnnood.runtime.errors import BnnoodError, listed, warn
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike, real_path


def detect(
    model: SeizureModel | PathLike,
    recording: Any,
    out: PathLike | None = None,
    *,
    report: PathLike | None = None,
    annotations: PathLike | None = None,
    threshold: float | None = None,
    channels: Sequence[str] | None = None,
    rate: float | None = None,
    annotator: str | None = None,
    baseline: Any = None,
    date: bool = True,
) -> Detection:
    """Find the seizures in one recording of any length.

    Args:
        model: A `SeizureModel`, or the path of one.
        recording: The path of an EDF, BDF, FIF, BrainVision or EEGLAB file; an MNE `Raw`; or an
            array `(channels, samples)` in microvolts.
        out: A SzCORE TSV to write. The stretches not to trust go in a CSV beside it.
        report: An HTML report to write.
        annotations: The given seizures to draw in the report. By default, the recording's own.
        threshold: Replaces the one chosen in training.
        channels: For an array, the name of each row. Otherwise, the channels to use.
        rate: For an array, its samples a second.
        annotator: Whose marks to draw, where a table holds those of several raters.
        baseline: Other EEG of this patient, without a seizure, in any form that `recording` may
            have. By default, the quiet stretches of `recording` serve.
        date: Whether `out` states when the recording began. No other output does.
    """
    trained = _with_threshold(model, threshold)
    if rate is not None and not any(
        is_array(one) for one in (recording, baseline) if one is not None
    ):
        raise BnnoodError("rate= is for an array. A file or an MNE Raw states its own.")
    opened, wanted = _opened(recording, channels, rate)
    protect_labels([out, report], [annotations, opened.name if opened.is_file else None])
    given = None if report is None else _events_to_draw(opened, annotations, annotator)
    prepared = trained.prepare(opened, wanted)
    background = _prepared_baseline(trained, baseline, channels, rate)
    detection = _detected(trained, prepared, background, out, date)
    if report is not None:
        from bnnood.eeg.report.pages import write_eeg_report  # matplotlib is slow to import.

        write_eeg_report(report, trained, prepared, detection, given)
    return detection


def detect_folder(
    model: SeizureModel | PathLike,
    data: PathLike,
    out: PathLike,
    *,
    threshold: float | None = None,
    skip_unreadable: bool = False,
    channels: Sequence[str] | None = None,
    report: PathLike | None = None,
    annotator: str | None = None,
    baseline: Any = None,
    date: bool = True,
) -> dict[str, list[Event]]:
    """Write a TSV for each recording below `data` to its place below `out`, for `evaluate`.

    `report` is an HTML index to write, with the most urgent recordings first. Each one's own report
    goes in a folder beside it. A `baseline` serves all recordings, so they must be one patient's.
    The other arguments are `detect`'s.
    """
    trained = _with_threshold(model, threshold)
    paths = find_recordings(data)
    if real_path(out).is_file() or real_path(out) == real_path(data):
        raise BnnoodError(f"Cannot write the events into {out}. Give a folder of their own.")
    if baseline is not None:
        _require_one_patient(paths)
    targets = {name: Path(out, events_name(name)) for name in paths}
    pages = {} if report is None else report_paths(report, paths)
    protect_labels([*targets.values(), report, *pages.values()])
    background = _prepared_baseline(trained, baseline, channels, None)
    entries: list[Entry] = []
    with progress_bar("Detecting", len(paths), "recording") as bar:

        def events_of(name: str) -> tuple[str, list[Event]]:
            bar.update()
            prepared = trained.prepare(*_opened(paths[name], channels, None))
            detection = _detected(trained, prepared, background, targets[name], date)
            if report is not None:
                given = _events_to_draw(prepared.recording, None, annotator)
                entries.append(
                    write_entry(report, pages[name], name, trained, prepared, detection, given)
                )
            return name, detection.events

        found = dict(for_each(events_of, paths, skip_unreadable))
    if report is not None:
        skipped = [name for name in paths if name not in found]
        write_index(report, Path(data).absolute().name, entries, skipped)
    return found


def _opened(
    source: Any, channels: Sequence[str] | None, rate: float | None
) -> tuple[Recording, tuple[str, ...]]:
    """The recording, and the channels to use. No name means all that are scalp EEG."""
    if not is_array(source):
        return open_recording(source), channel_names(channels)
    labels = channels.split(",") if isinstance(channels, str) else channels
    opened = open_recording(source, rate, None if labels is None else list(labels))
    return opened, () if any(parse_channels(opened.labels)) else tuple(opened.labels)


def _prepared_baseline(
    model: SeizureModel, baseline: Any, channels: Sequence[str] | None, rate: float | None
) -> PreparedRecording | None:
    if baseline is None:
        return None
    if not model.takes_baseline:
        raise BnnoodError(
            f"This model's network, {model.network}, takes no baseline. Train again with the "
            "default network."
        )
    return model.prepare(*_opened(baseline, channels, rate))


def _require_one_patient(names: Iterable[str]) -> None:
    patients = sorted(filter(None, set(map(patient_of, names))))
    if len(patients) > 1:
        raise BnnoodError(
            f"A baseline is one patient's, and this folder holds {listed(patients)}. Give one "
            "patient's folder at a time."
        )


def _detected(
    model: SeizureModel,
    prepared: PreparedRecording,
    baseline: PreparedRecording | None,
    out: PathLike | None,
    date: bool,
) -> Detection:
    recording = prepared.recording
    detection = run_detection(model, prepared, "Detecting", baseline)
    if out is not None:
        write_detection(out, model, recording, detection, date)
    for caution in detection.cautions:
        warn(f"{recording.name}: {caution}")
    return detection


def write_detection(
    out: PathLike, model: SeizureModel, recording: Recording, detection: Detection, date: bool
) -> None:
    write_event_table(out, detection.events, recording.duration, recording.start if date else None)
    if model.checks_quality and Path(out).expanduser().is_file():  # Not beside /dev/stdout.
        write_table(quality_path(out), Stretch._fields, detection.stretches)


def quality_path(out: PathLike) -> Path:
    """It is no TSV, so that no scorer takes it for events."""
    return Path(out).with_name(f"{Path(out).stem}_quality.csv")


def _with_threshold(model: SeizureModel | PathLike, threshold: float | None) -> SeizureModel:
    if threshold is not None and not 0 < threshold < 1:
        raise BnnoodError(f"The threshold is {threshold}. Give a number between 0 and 1.")
    trained = as_model(model)
    return replace(trained, rule=trained.rule._replace(threshold=threshold or trained.threshold))


def _events_to_draw(
    recording: Recording, annotations: PathLike | None, annotator: str | None
) -> list[Event] | None:
    try:
        return given_events(recording, annotations, annotator)
    except BnnoodError as error:
        if annotations is not None:
            raise
        warn(f"The report shows no given seizures: {error}")
        return None
