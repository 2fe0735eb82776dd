"""The `bnnood eeg` commands."""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bnnood
from bnnood.cli.messages import printable
from bnnood.cli.preparation import prepare
from bnnood.runtime.errors import BnnoodError

app = typer.Typer(
    help="Seizure detectors from noisy labels. Research software, not a medical device.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

ModelFile = Annotated[Path, Argument(metavar="FILE", help="A model saved by `bnnood eeg train`.")]
Corpus = Annotated[
    Path, Argument(metavar="DIR", help="EDF or BDF files, with their annotations beside them.")
]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Name unusable recordings and go on, not stop.")
]
_LISTED = 10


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
    network: Annotated[
        str, Option(help="cnn-blstm, tgcn, band-power, or deepsoz (also finds the onset zone).")
    ] = "cnn-blstm",
    loss: Annotated[
        str, Option(help="bundl, ce, weighted-ce, pretrain, self-adaptive or noise-adaptation.")
    ] = "bundl",
    noise: Annotated[
        str, Option(help="The labels to doubt: over (seizure), under (background) or both.")
    ] = "over",
    epochs: Annotated[int | None, Option(help="In each stage. By default, from the size.")] = None,
    margins: Annotated[
        tuple[int, int],
        Option(metavar="IN OUT", help="Seconds around each boundary that pretraining leaves out."),
    ] = (30, 30),
    seed: Annotated[int, Option(help="Fixes the split and the training.")] = 0,
    checkpoint: Annotated[
        Path | None, Option(help="A folder to save each epoch in, and resume from after a kill.")
    ] = None,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Train a seizure detector, and save it."""
    prepare([out, checkpoint and checkpoint / "pretrain.safetensors"], [data])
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
    )
    model.save(out)
    print(f"Saved {out}. It takes the channels {' '.join(model.channels)}.")


@app.command()
def detect(
    file: ModelFile,
    recording: Annotated[
        Path, Argument(metavar="RECORDING", help="An EDF or BDF file, or a folder of them.")
    ],
    out: Annotated[Path, Option(help="The SzCORE TSV to write; for a folder, a folder.")],
    report: Annotated[Path | None, Option(help="An HTML report to write.")] = None,
    annotations: Annotated[
        Path | None, Option(help="Given seizures for the report. By default, those beside it.")
    ] = None,
    threshold: Annotated[float | None, Option(help="Replaces the model's own.")] = None,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Find the seizures in recordings of any length."""
    if recording.is_dir():
        if report or annotations:
            raise BnnoodError("A report is for one recording. Give a file, not a folder.")
        prepare([], [])
        found = bnnood.eeg.detect_folder(
            file, recording, out, threshold=threshold, skip_unreadable=skip_unreadable
        )
        print(f"Events: {sum(map(len, found.values()))}, in {len(found)} recordings.")
        print(f"Wrote a TSV for each to the folder {out}.")
        return
    prepare([out, report], [file, recording, annotations])
    events = bnnood.eeg.detect(
        file, recording, out, report=report, annotations=annotations, threshold=threshold
    ).events
    print(f"Events: {len(events)}.")
    for onset, offset, channels, confidence in events[:_LISTED]:
        zone = f", onset near {channels[0]}" if channels else ""
        print(f"  {onset:,} to {offset:,} s, mean probability {confidence:.2f}{zone}")
    print(f"Wrote {out}" + (f" and {report}." if report else "."))


@app.command()
def review(
    file: ModelFile,
    data: Corpus,
    out: Annotated[Path, Option(help="The TSV to write.")],
    top: Annotated[int, Option(help="The most stretches to list.")] = 200,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """List the given labels that the model doubts most."""
    prepare([out], [file, data])
    doubts = bnnood.eeg.review(file, data, out, top=top, skip_unreadable=skip_unreadable)
    for name, onset, duration, given, probability, *_ in doubts[:_LISTED]:
        span = f"{onset:,} to {onset + duration:,} s"
        print(f"  {span:20} labelled {given:4}  P(seizure) {probability:.2f}  {printable(name)}")
    print(f"Wrote {len(doubts)} doubtful stretches to {out}.")


@app.command()
def evaluate(
    reference: Annotated[Path, Argument(metavar="REFERENCE_DIR", help="The true events.")],
    hypothesis: Annotated[Path, Argument(metavar="HYPOTHESIS_DIR", help="The detected events.")],
    out: Annotated[Path | None, Option(help="A JSON file to write the scores to.")] = None,
) -> None:
    """Give SzCORE's sample and event scores, and the latency."""
    from bnnood.runtime.storage import write_text

    prepare([out], [reference, hypothesis])
    scores = bnnood.eeg.evaluate(reference, hypothesis)
    print(f"Recordings: {scores['recordings']}. Means over patients: {scores['patients']}.")
    print(f"{'':8}{'sensitivity':>12}{'precision':>11}{'F1':>8}{'false alarms a day':>22}")
    for kind, unit in (("sample", "seconds"), ("event", "events")):
        row = "{sensitivity:12.3f}{precision:11.3f}{f1:8.3f}{false_alarms_per_day:14.1f}"
        print(f"{kind:8}{row.format(**scores[kind])} {unit}".replace("nan", "n/a"))
    print("A mean leaves out patients with no such score: precision, those with no detection.")
    print(f"Median latency: {scores['latency']:g} s.".replace("nan s", "n/a"))
    if out is not None:
        write_text(out, json.dumps(_with_nulls(scores), indent=2) + "\n")


def _with_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_nulls(entry) for name, entry in value.items()}
    return None if math.isnan(value) else value
