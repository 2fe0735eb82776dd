"""The `bnnood eeg` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import bnnood
from bnnood.cli import eeg_scores
from bnnood.cli.messages import printable
from bnnood.cli.preparation import Outputs, Overwrite, prepare
from bnnood.runtime.errors import BnnoodError

app = typer.Typer(
    help="Seizure detectors from noisy labels. Research software, not a medical device.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

ModelFile = Annotated[Path, Argument(metavar="FILE", help="A model saved by `bnnood eeg train`.")]
Corpus = Annotated[
    Path,
    Argument(metavar="DIR", help="EDF, BDF, FIF, BrainVision or EEGLAB files, with annotations."),
]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Name unusable recordings and go on, not stop.")
]
Network = Annotated[
    str | None,
    Option(
        help="pooled-v2, the default, takes any montage. So does pooled, in which long seizures "
        "fade. The others take fixed channels: cnn-blstm, tgcn, band-power or deepsoz."
    ),
]
Loss = Annotated[
    str | None,
    Option(
        help="refit-ce (the default for any montage, or pretrain with --noise under), refit-bundl, "
        "bundl (the default for the others), ce, weighted-ce, pretrain, self-adaptive or "
        "noise-adaptation."
    ),
]
Noise = Annotated[
    str, Option(help="The labels to doubt: over (seizure), under (background) or both.")
]
Epochs = Annotated[int | None, Option(help="In each stage. By default, from the size.")]
Margins = Annotated[
    tuple[int, int],
    Option(metavar="IN OUT", help="Seconds around each boundary that pretraining leaves out."),
]
Seed = Annotated[int, Option(help="Fixes the split and the training.")]
Channels = Annotated[
    str | None,
    Option(metavar="NAME,...", help="Four or more electrodes or pairs to use. By default, all."),
]
FalseAlarms = Annotated[
    float, Option(metavar="PER_DAY", help="The most false alarms that the threshold may give.")
]
Annotator = Annotated[
    str | None, Option(help="Whose marks to read, where a table has several raters.")
]
NoDate = Annotated[bool, Option("--no-date", help="Leave the date out of the tables of events.")]
_LISTED = 10
_CLIP_SECONDS = 600
"""A shorter recording may be one seizure from end to end."""


@app.command()
def simulate(
    out: Annotated[Path, Option(help="A new or empty folder.")],
    patients: Annotated[int, Option(help="Each has an onset zone of their own.")] = 24,
    recordings: Annotated[int, Option(help="For each patient, with one seizure each.")] = 2,
    seconds: Annotated[int, Option(help="The length of a recording.")] = 300,
    noise_level: Annotated[int, Option(help="Background and artefacts, from 1 to 4.")] = 2,
    label_noise: Annotated[
        str, Option(help="none, over, under, mixed, missed or spurious.")
    ] = "over",
    severity: Annotated[float, Option(help="How wrong the labels are, from 0 to 1.")] = 0.4,
    seed: Annotated[int, Option(help="Fixes the signals and the labels.")] = 0,
) -> None:
    """Write a BIDS folder of simulated EEG with noisy labels."""
    truth = bnnood.eeg.simulate(
        out,
        patients=patients,
        recordings=recordings,
        seconds=seconds,
        noise_level=noise_level,
        label_noise=label_noise,
        severity=severity,
        seed=seed,
    )
    print(f"Wrote {patients * recordings} recordings to {out}. The true events are in {truth}.")


@app.command()
def train(
    data: Corpus,
    out: Annotated[Path, Option(help="The model file to write.")],
    channels: Channels = None,
    false_alarms: FalseAlarms = 12,
    validation: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Other patients, for the threshold. By default, DIR's take turns."
        ),
    ] = None,
    annotator: Annotator = None,
    network: Network = None,
    loss: Loss = None,
    noise: Noise = "over",
    epochs: Epochs = None,
    margins: Margins = (30, 30),
    seed: Seed = 0,
    checkpoint: Annotated[
        Path | None, Option(help="A folder to save each epoch in, and resume from after a kill.")
    ] = None,
    skip_unreadable: SkipUnreadable = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a seizure detector, and save it."""
    first_stage = checkpoint and checkpoint / "pretrain.safetensors"
    prepare([(out, "seizure model"), (first_stage, "checkpoint")], [data, validation], overwrite)
    from bnnood.eeg.io.folders import protect_labels

    protect_labels([out])
    model = bnnood.eeg.train(
        data,
        network=network,
        loss=loss,
        noise=noise,
        epochs=epochs,
        margins=margins,
        seed=seed,
        checkpoint=checkpoint,
        skip_unreadable=skip_unreadable,
        channels=channels,
        false_alarms=false_alarms,
        validation=validation,
        annotator=annotator,
    )
    model.save(out)
    takes_any = model.takes_any_montage and not channels
    takes = "any montage" if takes_any else f"the channels {channels or ' '.join(model.channels)}"
    print(f"Saved {out}. It takes {takes}.")


@app.command()
def cross_validate(
    data: Corpus,
    out: Annotated[
        Path, Option(metavar="FOLDS", help="A new folder. The same command resumes in it.")
    ],
    folds: Annotated[int, Option(help="Groups of patients, each held out once.")] = 5,
    channels: Channels = None,
    false_alarms: FalseAlarms = 12,
    annotator: Annotator = None,
    network: Network = None,
    loss: Loss = None,
    noise: Noise = "over",
    epochs: Epochs = None,
    margins: Margins = (30, 30),
    seed: Seed = 0,
    skip_unreadable: SkipUnreadable = False,
    no_date: NoDate = False,
) -> None:
    """Score each patient by a model that never saw them."""
    prepare([(out / "folds.json", "list of folds")], [data])
    scores = bnnood.eeg.cross_validate(
        data,
        out,
        folds=folds,
        network=network,
        loss=loss,
        noise=noise,
        epochs=epochs,
        margins=margins,
        seed=seed,
        skip_unreadable=skip_unreadable,
        channels=channels,
        false_alarms=false_alarms,
        annotator=annotator,
        date=not no_date,
    )
    eeg_scores.print_by_patient(scores)
    print(f"Wrote the models, events and scores to {out}. `bnnood eeg review` takes that folder.")


@app.command()
def detect(
    file: ModelFile,
    recording: Annotated[
        Path, Argument(metavar="RECORDING", help="A recording, or a folder of them.")
    ],
    out: Annotated[Path, Option(help="The SzCORE TSV to write; for a folder, a folder.")],
    report: Annotated[
        Path | None, Option(help="An HTML report to write; for a folder, an index of reports.")
    ] = None,
    baseline: Annotated[
        Path | None,
        Option(
            metavar="RECORDING",
            help="Other EEG of this patient, without a seizure. By default, its quiet stretches.",
        ),
    ] = None,
    annotations: Annotated[
        Path | None, Option(help="Given seizures for the report. By default, those beside it.")
    ] = None,
    threshold: Annotated[float | None, Option(help="Replaces the model's own.")] = None,
    no_date: NoDate = False,
    channels: Channels = None,
    annotator: Annotator = None,
    skip_unreadable: SkipUnreadable = False,
    overwrite: Overwrite = False,
) -> None:
    """Find the seizures in recordings of any length."""
    if recording.expanduser().is_dir():
        if annotations:
            raise BnnoodError(
                "--annotations is for one recording. In a folder, put them beside it."
            )
        prepare(_detected_in_folder(recording, out, report), [file, baseline], overwrite)
        found = bnnood.eeg.detect_folder(
            file,
            recording,
            out,
            threshold=threshold,
            skip_unreadable=skip_unreadable,
            channels=channels,
            report=report,
            annotator=annotator,
            baseline=baseline,
            date=not no_date,
        )
        print(f"Events: {sum(map(len, found.values()))}, in {len(found)} recordings.")
        print(f"Wrote a TSV for each to the folder {out}" + (f", and {report}." if report else "."))
        return
    inputs = [file, recording, annotations, baseline]
    prepare([*_detected(out), (report, "report")], inputs, overwrite)
    detection = bnnood.eeg.detect(
        file,
        recording,
        out,
        report=report,
        annotations=annotations,
        threshold=threshold,
        channels=channels,
        annotator=annotator,
        baseline=baseline,
        date=not no_date,
    )
    _print_detection(detection, out)
    if not (detection.events or baseline) and len(detection.probability) <= _CLIP_SECONDS:
        print("A faint seizure that fills so short a recording can pass for its background.")
    print(f"Wrote {out}" + (f" and {report}." if report else "."))


@app.command()
def review(
    file: Annotated[
        Path,
        Argument(
            metavar="FOLDS", help="The folder that `cross-validate` wrote, or one model file."
        ),
    ],
    data: Corpus,
    out: Annotated[Path, Option(help="The TSV to write.")],
    report: Annotated[Path | None, Option(help="An HTML report to write, with the EEG.")] = None,
    top: Annotated[int, Option(help="The most stretches to list.")] = 200,
    annotator: Annotator = None,
    skip_unreadable: SkipUnreadable = False,
    overwrite: Overwrite = False,
) -> None:
    """List the given labels that the model doubts most."""
    own_files = [file / "folds.json", *file.glob("fold-*")] if file.is_dir() else [file]
    prepare([(out, "table of doubts"), (report, "report")], [data, *own_files], overwrite)
    doubts = bnnood.eeg.review(
        file,
        data,
        out,
        top=top,
        skip_unreadable=skip_unreadable,
        report=report,
        annotator=annotator,
    )
    for doubt in doubts[:_LISTED]:
        span = f"{doubt.onset:,} to {doubt.onset + doubt.duration:,} s"
        opinion = f"labelled {doubt.given:4}  P(seizure) {doubt.probability:.2f}"
        print(f"  {doubt.kind:9} {span:20} {opinion}  {printable(doubt.recording)}")
    print(
        f"Wrote {len(doubts)} doubtful stretches to {out}" + (f" and {report}." if report else ".")
    )


@app.command()
def evaluate(
    reference: Annotated[Path, Argument(metavar="REFERENCE_DIR", help="The true events.")],
    hypothesis: Annotated[Path, Argument(metavar="HYPOTHESIS_DIR", help="The detected events.")],
    out: Annotated[Path | None, Option(help="A JSON file to write.")] = None,
    annotator: Annotator = None,
    overwrite: Overwrite = False,
) -> None:
    """Give SzCORE's sample and event scores, and the latency."""
    prepare([(out, "seizure evaluation")], [reference, hypothesis], overwrite)
    from bnnood.eeg.evaluation import event_tables, write_scores
    from bnnood.eeg.io.folders import protect_labels

    protect_labels([out], [*event_tables(reference).values(), *event_tables(hypothesis).values()])
    scores = bnnood.eeg.evaluate(reference, hypothesis, annotator=annotator)
    eeg_scores.print_scores(scores)
    if out is not None:
        write_scores(out, scores)


def _detected(events: Path) -> Outputs:
    """What is written for one recording."""
    from bnnood.eeg.detection import quality_path

    is_plain = events.is_file() or not events.exists()  # Nothing goes beside /dev/stdout.
    quality = quality_path(events) if is_plain else None
    return [(events, "table of events"), (quality, "table of quality")]


def _detected_in_folder(data: Path, out: Path, report: Path | None) -> Outputs:
    from bnnood.eeg.io.folders import events_name, find_recordings
    from bnnood.eeg.report.index import report_paths

    names = find_recordings(data)
    tables = sorted({out / events_name(name) for name in names})
    pages = [report, *report_paths(report, names).values()] if report else []
    outputs = [one for table in tables for one in _detected(table)]
    return outputs + [(page, "report") for page in pages]


def _print_detection(detection: "bnnood.eeg.Detection", out: Path) -> None:
    from bnnood.eeg.detection import quality_path

    print(f"Events: {len(detection.events)}.")
    for event, side in zip(detection.events[:_LISTED], detection.side, strict=False):
        words = [
            f"{event.onset:,} to {event.offset:,} s",
            f"mean probability {event.confidence:.2f}",
        ]
        words += [f"side {side}"] if detection.onsets else []
        words += [f"onset near {event.channels[0]}"] if event.channels else []
        print(f"  {', '.join(words)}")
    if detection.stretches:
        print(
            f"Unreadable: {detection.unreadable.sum():,} s. Unfamiliar: "
            f"{detection.unfamiliar.sum():,} s. No baseline: {detection.without_baseline.sum():,} "
            f"s. They are listed in {quality_path(out)}."
        )
