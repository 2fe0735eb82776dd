"""Detection on files: recordings in, SzCORE tables and reports out."""

from dataclasses import replace
from pathlib import Path

from bnnood.eeg.events import Event
from bnnood.eeg.io.corpus import events_name, find_recordings, for_each, given_events
from bnnood.eeg.io.event_tables import write_event_table
from bnnood.eeg.io.recording import Recording, open_recording
from bnnood.eeg.model import SeizureModel, as_model
from bnnood.eeg.prediction import Detection, run_detection
from bnnood.eeg.signal import Signal
from bnnood.runtime.errors import BnnoodError, warn
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.storage import PathLike


def detect(
    model: SeizureModel | PathLike,
    recording: PathLike,
    out: PathLike | None = None,
    *,
    report: PathLike | None = None,
    annotations: PathLike | None = None,
    threshold: float | None = None,
) -> Detection:
    """Find the seizures in one EDF or BDF file of any length.

    Args:
        model: A `SeizureModel`, or the path of one.
        recording: The file.
        out: A SzCORE TSV to write.
        report: An HTML report to write.
        annotations: The given seizures to draw in the report. By default, those beside the file.
        threshold: Replaces the one chosen in training.
    """
    trained = _with_threshold(model, threshold)
    opened = open_recording(recording)
    if out is not None and Path(out).exists():
        _protect_labels(Path(out), opened, annotations)
    given = None if report is None else _events_to_draw(opened, annotations)
    detection = run_detection(trained, Signal(opened, trained.preprocessing), "Detecting")
    if out is not None:
        write_event_table(out, detection.events, opened.duration, opened.start)
    if report is not None:
        from bnnood.eeg.report.html import write_eeg_report  # matplotlib is slow to import.

        write_eeg_report(report, Path(opened.name).name, trained, detection, given)
    return detection


def detect_folder(
    model: SeizureModel | PathLike,
    data: PathLike,
    out: PathLike,
    *,
    threshold: float | None = None,
    skip_unreadable: bool = False,
) -> dict[str, list[Event]]:
    """Write a TSV for each recording below `data` to its place below `out`, for `evaluate`."""
    trained = _with_threshold(model, threshold)
    paths = find_recordings(data)
    if Path(out).is_file() or Path(out).resolve() == Path(data).expanduser().resolve():
        raise BnnoodError(f"Cannot write the events into {out}. Give a folder of their own.")
    with progress_bar("Detecting", len(paths), "recording") as bar:

        def events_of(name: str) -> tuple[str, list[Event]]:
            bar.update()
            return name, detect(trained, paths[name], Path(out, events_name(name))).events

        return dict(for_each(events_of, paths, skip_unreadable))


def _with_threshold(model: SeizureModel | PathLike, threshold: float | None) -> SeizureModel:
    if threshold is not None and not 0 < threshold < 1:
        raise BnnoodError(f"The threshold is {threshold}. Give a number between 0 and 1.")
    trained = as_model(model)
    return replace(trained, rule=trained.rule._replace(threshold=threshold or trained.threshold))


def _protect_labels(out: Path, recording: Recording, annotations: PathLike | None) -> None:
    path = Path(recording.name)
    own = (path, path.with_name(events_name(path.name)), path.with_suffix(".tsv"), annotations)
    if out.resolve() in [Path(other).resolve() for other in own if other]:
        raise BnnoodError(
            f"Writing {out} would overwrite the recording or its annotations. Choose another path."
        )


def _events_to_draw(recording: Recording, annotations: PathLike | None) -> list[Event] | None:
    try:
        return given_events(recording, annotations)
    except BnnoodError as error:
        if annotations is not None:
            raise
        warn(f"The report shows no given seizures: {error}")
        return None
