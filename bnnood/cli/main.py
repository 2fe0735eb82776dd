"""The `bnnood` command. Commands import what they need, so that `--help` is instant."""

import gc
import io
import logging
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import bnnood
from bnnood.cli import eeg
from bnnood.cli.messages import plain_errors, printable
from bnnood.cli.preparation import prepare

app = typer.Typer(
    help="Know when not to trust a model or a label.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(eeg.app, name="eeg")

_DATA_FORMS = "a folder of images, one image, an .npz, an .npy or a CSV."
DetectorFile = Annotated[Path, Argument(metavar="FILE", help="A detector saved by `bnnood fit`.")]
EncoderFolder = Annotated[
    Path | None, Option("--encoder", help="The pretrained encoder's folder, if it has moved.")
]
SkipUnreadable = Annotated[
    bool, Option("--skip-unreadable", help="Name broken image files and go on, not stop.")
]
_LISTED = 10


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"bnnood {version('bnnood')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Options that come before any command."""


@app.command()
def demo(
    out: Annotated[Path, Option(help="The folder for the figure.")] = Path("bnnood-demo"),
) -> None:
    """Run the whole job on bundled handwritten digits, offline."""
    prepare([out / "flagged.png"], [])
    from bnnood.cli.demo import run_demo

    run_demo(out)


@app.command()
def fit(
    data: Annotated[Path, Argument(metavar="DATA", help=f"Ordinary inputs: {_DATA_FORMS}")],
    out: Annotated[Path, Option(help="The detector file to write.")],
    encoder: Annotated[
        str | None,
        Option(
            help="cnn, lenet, resnet18, dinov2 or a DINOv2 folder; for rows, linear or mlp. "
            "By default, dinov2 for images over 64 px and cnn for smaller ones."
        ),
    ] = None,
    method: Annotated[
        str,
        Option(
            help="default, arht-paper, or a baseline: entropy, max-probability, "
            "mutual-information, energy, mahalanobis, relative-mahalanobis, knn, vim, ensemble, "
            "mc-dropout, kendall-gal, evidential, prior-network or postnet."
        ),
    ] = "default",
    calibration: Annotated[
        Path | None, Option(help="Held-out ordinary inputs. By default, DATA serves for both.")
    ] = None,
    groups: Annotated[
        str | None,
        Option(help="Keep related inputs together: `folder`, or a CSV with columns id and group."),
    ] = None,
    no_labels: Annotated[
        bool, Option("--no-labels", help="Ignore class subfolders and label columns.")
    ] = False,
    epochs: Annotated[int | None, Option(help="By default, chosen from the data's size.")] = None,
    seed: Annotated[int, Option(help="Fixes the splits, the training and the draws.")] = 0,
    checkpoint: Annotated[
        Path | None, Option(help="Save each epoch here, and resume from it after a kill.")
    ] = None,
    skip_unreadable: SkipUnreadable = False,
    per_class: Annotated[
        bool, Option("--per-class", help="Hold the error rate within each class, rare ones too.")
    ] = False,
) -> None:
    """Learn what is ordinary, and save a detector."""
    prepare([out, checkpoint], [data, calibration, Path(groups) if groups else None])
    detector = bnnood.fit(
        data,
        False if no_labels else None,
        encoder=encoder,
        method=method,
        calibration=calibration,
        groups=groups,
        epochs=epochs,
        seed=seed,
        checkpoint=checkpoint,
        skip_unreadable=skip_unreadable,
        per_class=per_class,
    )
    _save(detector, out)


@app.command()
def score(
    file: DetectorFile,
    data: Annotated[Path, Argument(metavar="DATA", help=f"New inputs: {_DATA_FORMS}")],
    fdr: Annotated[
        float | None, Option(help="The share of flags that may be false. The default: 0.05.")
    ] = None,
    fwer: Annotated[float | None, Option(help="Or: the chance of any false flag.")] = None,
    alpha: Annotated[float | None, Option(help="Or: the chance for each ordinary input.")] = None,
    procedure: Annotated[str | None, Option(help="For --fdr: bh, by or storey.")] = None,
    out: Annotated[Path, Option(help="The table to write.")] = Path("scores.csv"),
    report: Annotated[Path | None, Option(help="An HTML report to write.")] = None,
    encoder: EncoderFolder = None,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Score new inputs, and flag the unfamiliar ones."""
    from bnnood.stats.flags import make_rule

    rule = make_rule(0.05 if (fdr, fwer, alpha) == (None,) * 3 else fdr, fwer, alpha, procedure)
    prepare([out, report], [file, data])
    from bnnood.ood.report.scores_csv import write_scores
    from bnnood.ood.report.summary import most_unusual, reason, summarise, verdict

    result = bnnood.load(file, encoder=encoder).score(data, skip_unreadable=skip_unreadable)
    summary = summarise(result, rule)
    write_scores(out, result, summary.flags)
    print(f"{summary.headline}.\n{summary.promise}")
    if summary.suspects:
        print(summary.suspects)
    for row in most_unusual(result)[:_LISTED]:
        figures = f"p = {result.p_value[row]:<8.2g} score {result.score[row]:<9.4g}"
        print(f"  {verdict(result, summary.flags, row):12} {figures} {printable(result.id[row])}")
        if summary.flags[row] or result.suspect[row]:
            print(f"  {'':12} {printable(reason(result, summary.flags, row))}")
    print(summary.shift)
    for caution in summary.cautions:
        print(f"Warning: {caution}", file=sys.stderr)
    if report is not None:
        bnnood.write_report(result, report, **{rule.rate: rule.level}, procedure=rule.procedure)
    print(f"Wrote {out}" + (f" and {report}." if report else "."))


@app.command()
def recalibrate(
    file: DetectorFile,
    data: Annotated[Path, Argument(metavar="DATA", help=f"New ordinary inputs: {_DATA_FORMS}")],
    out: Annotated[Path, Option(help="The detector file to write. It may be FILE itself.")],
    encoder: EncoderFolder = None,
    skip_unreadable: SkipUnreadable = False,
) -> None:
    """Replace the calibration data, without retraining."""
    prepare([out], [data])
    detector = bnnood.load(file, encoder=encoder)
    _save(detector.recalibrate(data, skip_unreadable=skip_unreadable), out)


def main() -> None:
    gc.set_threshold(50_000)  # Importing JAX makes many objects, and none is garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # For names that the terminal cannot show.
    logger = logging.getLogger("bnnood")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler(sys.stdout))
    logger.propagate = False
    with plain_errors():
        app(prog_name="bnnood")


def _save(detector: "bnnood.Detector", out: Path) -> None:
    detector.save(out)
    size = len(detector.calibration_scores)
    print(
        f"Saved {out}. With {size:,} calibration inputs, the least p-value is {1 / (size + 1):.2g}."
    )
