"""The commands that fit a detector and use it."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bnnood
from bnnood.cli.messages import announce_written, printable
from bnnood.cli.options import (
    ALARM_STATUS,
    Columns,
    DetectorFile,
    EmbeddingLayer,
    EncoderFolder,
    Encoding,
    Groups,
    JsonFile,
    Mean,
    ModelFile,
    NoHead,
    Report,
    SkipUnreadable,
    Std,
    Table,
    image_options,
    layers_of,
    roles_of,
)
from bnnood.cli.preparation import Overwrite, prepare, prepare_together
from bnnood.runtime.errors import BnnoodError

_DATA_FORMS = "a folder of images or texts, one image, an .npz, an .npy, a table or lines of text."
Thumbnails = Annotated[
    bool,
    Option(
        "--thumbnails", help="Save the fitted inputs' pictures or texts, for reports elsewhere."
    ),
]
Outliers = Annotated[
    Path | None,
    Option(metavar="DATA", help="Known defects or anomalies. Their like then scores higher."),
]


class Alarm(StrEnum):
    flag = "flag"
    shift = "shift"


def fit(
    data: Annotated[Path, Argument(metavar="DATA", help=f"Ordinary inputs: {_DATA_FORMS}")],
    out: Annotated[Path, Option(help="The detector file to write.")],
    encoder: Annotated[
        str | None,
        Option(
            help="cnn, lenet, resnet18, dinov2 or a DINOv2 folder; for rows, linear or mlp; "
            "for text, a sentence encoder's name or folder. "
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
    outliers: Outliers = None,
    no_outliers: Annotated[
        bool, Option("--no-outliers", help="Take a subfolder such as bad/ for ordinary too.")
    ] = False,
    groups: Groups = None,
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
    noisy_labels: Annotated[
        bool, Option("--noisy-labels", help="Some labels are wrong: find them, and correct them.")
    ] = False,
    model: Annotated[
        Path | None, Option(help="Your own model, as an ONNX file. It needs --calibration.")
    ] = None,
    image_size: Annotated[
        str | None,
        Option(
            help="SIDE or HEIGHT,WIDTH: the detail in which dinov2 sees images, or what --model "
            "takes. By default, chosen from the images or the file."
        ),
    ] = None,
    mean: Mean = None,
    std: Std = None,
    embedding_layer: EmbeddingLayer = None,
    logits_layer: Annotated[str | None, Option(help="For --model: by default, its head.")] = None,
    feature_layers: Annotated[
        str | None, Option(help="For --model: NAME,... By default, its first six convolutions.")
    ] = None,
    no_head: NoHead = False,
    column: Columns = None,
    report: Annotated[
        Path | None, Option(help="An HTML report to write, with the strangers among DATA.")
    ] = None,
    encoding: Encoding = None,
    thumbnails: Thumbnails = False,
    overwrite: Overwrite = False,
) -> None:
    """Learn what is ordinary, and save a detector."""
    prepare_together(
        [(out, "detector"), (checkpoint, "checkpoint"), (report, "report")],
        [data, calibration, outliers, model, Path(groups) if groups else None],
        overwrite,
    )
    if outliers and no_outliers:
        raise BnnoodError("Give --outliers or --no-outliers, not both.")
    features = feature_layers and [name.strip() for name in feature_layers.split(",")]
    detector = bnnood.fit(
        data,
        False if no_labels else None,
        encoder=encoder,
        method=method,
        calibration=calibration,
        outliers=False if no_outliers else outliers,
        groups=groups,
        epochs=epochs,
        seed=seed,
        checkpoint=checkpoint,
        skip_unreadable=skip_unreadable,
        per_class=per_class,
        noisy_labels=noisy_labels,
        model=model,
        layers=layers_of(
            no_head, embedding=embedding_layer, logits=logits_layer, features=features
        ),
        **image_options(image_size, mean, std),
        columns=roles_of(column),
        encoding=encoding,
        report=report,
    )
    _save(detector, out, thumbnails)
    if report is not None:
        announce_written([report])


def score(
    file: DetectorFile,
    data: Annotated[Path, Argument(metavar="DATA", help=f"New inputs: {_DATA_FORMS}")],
    fdr: Annotated[float | None, Option(help="The share of flags that may be false.")] = None,
    fwer: Annotated[float | None, Option(help="Or: the chance of any false flag.")] = None,
    alpha: Annotated[float | None, Option(help="Or: the chance for each ordinary input.")] = None,
    procedure: Annotated[str | None, Option(help="For --fdr: bh, by or storey.")] = None,
    out: Table = Path("scores.csv"),
    report: Report = None,
    masks: Annotated[
        Path | None,
        Option(metavar="DIR", help="A folder for each image's mask, at --alpha or else at 0.05."),
    ] = None,
    encoder: EncoderFolder = None,
    skip_unreadable: SkipUnreadable = False,
    model: ModelFile = None,
    json_file: JsonFile = None,
    fail_on: Annotated[
        list[Alarm] | None,
        Option(help="Exit with status 3 if an input is flagged, or if the batch has shifted."),
    ] = None,
    shift_level: Annotated[
        float,
        Option(min=0.001, max=0.05, help="An ordinary batch's chance of counting as shifted."),
    ] = 0.01,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Score new inputs, and flag the unfamiliar ones: with no level, those that are clearly so."""
    from bnnood.ood.detector import open_for
    from bnnood.ood.report.masks import write_masks
    from bnnood.ood.report.summary import Summary
    from bnnood.runtime.storage import write_json
    from bnnood.stats.flags import rule_or_default

    rule = rule_or_default(fdr, fwer, alpha, procedure)
    outputs = [(out, "table of scores"), (report, "report"), (json_file, "summary of scores")]
    prepare_together(outputs, [file, data, model], overwrite)
    detector = bnnood.load(file, model=model, encoder=encoder)
    inputs = open_for(detector, data, skip_unreadable, encoding)
    if masks is not None:
        mask_files = _prepare_masks(detector, inputs, masks, overwrite)
    result = detector.score(inputs)
    summary = Summary(result, rule, shift_level)
    summary.write_csv(out)
    print(*map(printable, summary.lines()), sep="\n")
    for caution in summary.cautions:
        print(f"Warning: {caution}", file=sys.stderr)
    if json_file is not None:
        write_json(json_file, summary.to_dict())
    if report is not None:
        from bnnood.ood.report.html import write_summary

        write_summary(summary, report)
    if masks is not None and summary.mask_level is not None:
        write_masks(result, mask_files, summary.mask_level)
    announce_written([out, report, json_file, masks])
    raised = {Alarm.flag: summary.flags.any(), Alarm.shift: summary.is_shifted}
    if any(raised[alarm] for alarm in fail_on or ()):
        raise typer.Exit(ALARM_STATUS)


def evaluate(
    file: DetectorFile,
    ordinary: Annotated[
        Path, Argument(metavar="ORDINARY", help=f"New inputs that should pass: {_DATA_FORMS}")
    ],
    outliers: Annotated[Path, Argument(metavar="OUTLIERS", help="Inputs that should be flagged.")],
    alpha: Annotated[float, Option(help="Each ordinary input's chance of a flag.")] = 0.05,
    json_file: JsonFile = None,
    encoder: EncoderFolder = None,
    model: ModelFile = None,
    skip_unreadable: SkipUnreadable = False,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure a detector on your own ordinary inputs and known outliers."""
    from bnnood.runtime.storage import write_json

    prepare_together([(json_file, "evaluation")], [file, ordinary, outliers, model], overwrite)
    detector = bnnood.load(file, model=model, encoder=encoder)
    found = bnnood.evaluate(
        detector,
        ordinary,
        outliers,
        alpha=alpha,
        skip_unreadable=skip_unreadable,
        encoding=encoding,
    )
    print(found)
    if json_file is not None:
        write_json(json_file, found.to_dict())


def add(
    file: DetectorFile,
    out: Annotated[Path, Option(help="The detector file to write. It may be FILE itself.")],
    ordinary: Annotated[
        Path | None, Option(metavar="DATA", help="Inputs that should pass, such as false alarms.")
    ] = None,
    outliers: Outliers = None,
    encoder: EncoderFolder = None,
    skip_unreadable: SkipUnreadable = False,
    model: ModelFile = None,
    encoding: Encoding = None,
    thumbnails: Thumbnails = False,
    overwrite: Overwrite = False,
) -> None:
    """Teach a detector from its mistakes, without the data that it was fitted on."""
    prepare_together([(out, "detector")], [ordinary, outliers, model], overwrite)
    detector = bnnood.load(file, model=model, encoder=encoder)
    detector = detector.add(ordinary, outliers, skip_unreadable=skip_unreadable, encoding=encoding)
    _save(detector, out, thumbnails)


def recalibrate(
    file: DetectorFile,
    data: Annotated[Path, Argument(metavar="DATA", help=f"New ordinary inputs: {_DATA_FORMS}")],
    out: Annotated[Path, Option(help="The detector file to write. It may be FILE itself.")],
    encoder: EncoderFolder = None,
    skip_unreadable: SkipUnreadable = False,
    model: ModelFile = None,
    encoding: Encoding = None,
    thumbnails: Thumbnails = False,
    overwrite: Overwrite = False,
) -> None:
    """Replace the calibration data, without retraining."""
    prepare_together([(out, "detector")], [data, model], overwrite)
    detector = bnnood.load(file, model=model, encoder=encoder)
    detector = detector.recalibrate(data, skip_unreadable=skip_unreadable, encoding=encoding)
    _save(detector, out, thumbnails)


def _prepare_masks(
    detector: "bnnood.Detector", inputs: Any, folder: Path, overwrite: bool
) -> list[Path]:
    """The file for each image. Whatever would stop the writing is refused before the scoring."""
    from bnnood.ood.report.masks import mask_paths
    from bnnood.ood.scoring.heat_maps import require_heat_maps

    require_heat_maps(detector.source)
    detector.calibration.require_peaks()
    paths = mask_paths(inputs.ids, folder)
    images = [inputs.folder / name for name in inputs.ids] if inputs.folder else []
    prepare([(path, "mask") for path in paths], [*images], overwrite)
    return paths


def _save(detector: "bnnood.Detector", out: Path, thumbnails: bool) -> None:
    detector.save(out, thumbnails=thumbnails)
    size = len(detector.calibration_scores)
    print(
        f"Saved {out}. With {size:,} calibration inputs, the least p-value is {1 / (size + 1):.2g}."
    )
    print(f"Of your data, it holds {_contents(detector, thumbnails)}.")


def _contents(detector: "bnnood.Detector", thumbnails: bool) -> str:
    conversion = detector.source.conversion
    are_rows = conversion.kind in ("table", "embedding") and not conversion.table.is_one_text
    held = ["rows" if are_rows else "embeddings"]
    held += ["ids"] if detector.reference_index.id_ends is not None else []
    has_names = detector.classes is not None or any(conversion.levels or ())
    held += ["the names of classes and categories"] if has_names else []
    if conversion.kind == "image":
        held.append("thumbnails" if thumbnails else "no thumbnails")
    if conversion.table.text_columns:
        held.append("the start of each text" if thumbnails else "no text")
    return ", ".join(held) + ", and no path"
