"""The `bnnood audit` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import bnnood
from bnnood.cli.guard import Columns, Encoding, Groups, Report, SkipUnreadable, Table, roles_of
from bnnood.cli.messages import announce_written, printable
from bnnood.cli.preparation import Overwrite, prepare

_LISTED = 10
_LISTED_PAIRS = 3


def audit(
    data: Annotated[
        Path,
        Argument(
            metavar="DATA",
            help="A folder of images with a subfolder for each class; or an .npz, a CSV or a "
            "Parquet file with a column `label`.",
        ),
    ],
    out: Table = Path("audit.csv"),
    report: Report = None,
    encoder: Annotated[
        str | None,
        Option(
            help="For images: dinov2, a DINOv2 folder, or pixels. By default, pixels for images "
            "under 32 px and grey ones up to 64 px."
        ),
    ] = None,
    groups: Groups = None,
    seed: Annotated[int, Option(help="Fixes the folds and the training.")] = 0,
    skip_unreadable: SkipUnreadable = False,
    column: Columns = None,
    encoding: Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Find wrong labels, strangers and duplicates. Your files are never changed."""
    prepare(
        [(out, "table of an audit"), (report, "report")],
        [data, Path(groups) if groups else None],
        overwrite,
    )
    found = bnnood.audit(
        data,
        encoder=encoder,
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
