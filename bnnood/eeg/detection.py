"""Detection on files: recordings in, SzCORE tables and reports out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from bnnood.data.tables.delimited import write_table
from bnnood.eeg.channels.electrodes import parse_channels
from bnnood.eeg.events import Event
from bnnood.eeg.inference.result import Detection, Stretch, run_detection
from bnnood.eeg.io.corpus import for_each, given_events
from bnnood.eeg.io.event_tables import write_event_table
from bnnood.eeg.io.folders import events_name, find_recordings, protect_labels
from bnnood.eeg.io.opening import is_array, open_recording
from bnnood.eeg.model import SeizureModel, as_model
from bnnood.eeg.recording import Recording
from bnnood.eeg.training.plan import channel_names
from bnnood.runtime.errors import BnnoodError, warn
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
) -> Detection:
    """Find the seizures in one recording of any length.

    Args:
        model: A `SeizureModel`, or the path of one.
        recording: The path of an EDF, BDF, FIF, BrainVision or EEGLAB file; an MNE `Raw`; or an
            array `(channels, samples)` in microvolts.
        out: A SzCORE TSV to write. Unreadable and unfamiliar stretches go in a CSV beside it.
        report: An HTML report to write.
        annotations: The given seizures to draw in the report. By default, the recording's own.
        threshold: Replaces the one chosen in training.
        channels: For an array, the name of each row. Otherwise, the channels to use.
        rate: For an array, its samples a second.
        annotator: Whose marks to draw, where a table holds those of several raters.
    """
    trained = _with_threshold(model, threshold)
    if is_array(recording):
        labels = channels.split(",") if isinstance(channels, str) else channels
        opened = open_recording(recording, rate, None if labels is None else list(labels))
        wanted = () if any(parse_channels(opened.labels)) else tuple(opened.labels)
    else:
        opened = open_recording(recording, rate)
        wanted = channel_names(channels)
    protect_labels([out, report], [annotations, opened.name if opened.is_file else None])
    given = None if report is None else _events_to_draw(opened, annotations, annotator)
    prepared = trained.prepare(opened, wanted)
    detection = run_detection(trained, prepared, "Detecting")
    if out is not None:
        write_detection(out, trained, opened, detection)
    if report is not None:
        from bnnood.eeg.report.pages import write_eeg_report  # matplotlib is slow to import.

        write_eeg_report(report, trained, prepared, detection, given)
    for caution in detection.cautions:
        warn(f"{opened.name}: {caution}")
    return detection


def detect_folder(
    model: SeizureModel | PathLike,
    data: PathLike,
    out: PathLike,
    *,
    threshold: float | None = None,
    skip_unreadable: bool = False,
    channels: Sequence[str] | None = None,
) -> dict[str, list[Event]]:
    """Write a TSV for each recording below `data` to its place below `out`, for `evaluate`."""
    trained = _with_threshold(model, threshold)
    paths = find_recordings(data)
    if real_path(out).is_file() or real_path(out) == real_path(data):
        raise BnnoodError(f"Cannot write the events into {out}. Give a folder of their own.")
    targets = {name: Path(out, events_name(name)) for name in paths}
    protect_labels(targets.values())
    with progress_bar("Detecting", len(paths), "recording") as bar:

        def events_of(name: str) -> tuple[str, list[Event]]:
            bar.update()
            return name, detect(trained, paths[name], targets[name], channels=channels).events

        return dict(for_each(events_of, paths, skip_unreadable))


def write_detection(
    out: PathLike, model: SeizureModel, recording: Recording, detection: Detection
) -> None:
    write_event_table(out, detection.events, recording.duration, recording.start)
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
