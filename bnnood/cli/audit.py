"""The `bnnood audit` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bnnood
from bnnood.cli.messages import announce_written, printable
from bnnood.cli.options import (
    Columns,
    EmbeddingLayer,
    Encoding,
    Groups,
    Mean,
    NoHead,
    Report,
    SkipUnreadable,
    Std,
    Table,
    image_options,
    layers_of,
    roles_of,
)
from bnnood.cli.preparation import Overwrite, prepare

_LISTED = 10
_LISTED_PAIRS = 3


def audit(
    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            help="A folder of images or texts with a subfolder for each class; or an .npz or a "
            "table with a column `label`.",
        ),
    ],
    out: Table = Path("audit.csv"),
    report: Report = None,
    against: Annotated[
        Path | None,
        Option(metavar="DATA", help="A second set, such as the test data, to look for copies in."),
    ] = None,
    encoder: Annotated[
        str | None,
        Option(
            help="For images: dinov2, a DINOv2 folder, or pixels. By default, pixels for images "
            "under 32 px and grey ones up to 64 px. For text: a sentence encoder."
        ),
    ] = None,
    model: Annotated[
        Path | None, Option(help="Your own network, as an ONNX file, in place of an encoder.")
    ] = None,
    image_size: Annotated[str | None, Option(help="For --model: SIDE or HEIGHT,WIDTH.")] = None,
    mean: Mean = None,
    std: Std = None,
    embedding_layer: EmbeddingLayer = None,
    no_head: NoHead = False,
    groups: Groups = None,
    seed: Annotated[int, Option(help="Fixes the folds and the training.")] = 0,
    skip_unreadable: SkipUnreadable = False,
    column: Columns = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Find wrong labels, strangers, duplicates and leaks. Your files are never changed."""
    prepare(
        [(out, "table of an audit"), (report, "report")],
        [data, against, model, Path(groups) if groups else None],
        overwrite,
    )
    found = bnnood.audit(
        data,
        against=against,
        encoder=encoder,
        model=model,
        layers=layers_of(no_head, embedding=embedding_layer),
        **image_options(image_size, mean, std),
        groups=groups,
        seed=seed,
        skip_unreadable=skip_unreadable,
        columns=roles_of(column),
        encoding=encoding,
    )
    found.write_csv(out)
    _print_summary(found)
    if report is not None:
        found.write_report(report)
    announce_written([out, report])


def _print_summary(found: "bnnood.Audit") -> None:
    print(f"{found.headline}.")
    if found.workings.is_judged.any():
        print(f"About {found.wrong_share:.1%} of the labels are estimated to be wrong.")
    for label, suggested, count in found.confused[:_LISTED_PAIRS]:
        print(printable(f"Labelled {label}, but likely {suggested}: {count:,}"))
    for row in found.worst_first[:_LISTED]:
        change = f"{found.label[row]} -> {found.suggested[row]}"
        print(printable(f"  {found.id[row]}: {change} ({found.note[row]})"))
    if found.leaks:
        print(f"Leaks: {len(found.leaks):,} pair{'s' * (len(found.leaks) > 1)}.")
    for own, other in found.leaks[:_LISTED]:
        print(printable(f"  {own} is a copy of {other}"))
