"""The command that watches a stream, a batch at a time."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import bnnood
from bnnood.cli import options
from bnnood.cli.messages import announce_written, printable
from bnnood.cli.preparation import Overwrite, prepare
from bnnood.runtime.errors import BnnoodError


def monitor(
    file: options.DetectorFile,
    history: Annotated[Path, Option(help="The file that keeps the evidence from run to run.")],
    data: Annotated[
        Path | None,
        Argument(metavar="DATA", help="The new batch, as for `score`. Without it, none is added."),
    ] = None,
    level: Annotated[
        float | None,
        Option(help="The chance of any false alarm, ever. By default the history's, or 0.01."),
    ] = None,
    name: Annotated[
        str | None, Option(help="The batch's name, such as its date. By default, DATA's.")
    ] = None,
    report: options.Report = None,
    json_file: options.JsonFile = None,
    reset: Annotated[
        bool, Option("--reset", help="First drop the evidence and any alarm. The record stays.")
    ] = False,
    thumbnails: Annotated[
        bool,
        Option(
            "--thumbnails", help="Keep the oddest inputs' pictures or texts, for later reports."
        ),
    ] = False,
    encoder: options.EncoderFolder = None,
    model: options.ModelFile = None,
    skip_unreadable: options.SkipUnreadable = False,
    encoding: options.Encoding = None,
    overwrite: Overwrite = False,
) -> None:
    """Add a batch to a history, and exit with status 3 once the inputs have changed."""
    inputs = [file, data, model]
    # A file that is no history of this detector is refused when it is read, and never replaced.
    prepare([(history, "history")], inputs, overwrite=True)
    outputs = [(report, "report"), (json_file, "summary of a monitor")]
    prepare(outputs, [*inputs, history], overwrite)
    from bnnood.monitoring.monitor import holds_anything
    from bnnood.runtime.storage import write_json

    detector = bnnood.load(file, model=model, encoder=encoder)
    if data is None or holds_anything(history):
        watcher = bnnood.Monitor.load(history, detector)
        if reset:
            watcher.reset(level)
        elif level not in (None, watcher.level):
            raise BnnoodError(
                f"{history} is at the level {watcher.level:g}, which holds for its whole life. "
                "Leave out --level, or add --reset to start anew."
            )
    else:
        watcher = bnnood.Monitor(detector) if level is None else bnnood.Monitor(detector, level)

    is_changed = reset
    if data is not None:
        status = watcher.update(data, name, skip_unreadable=skip_unreadable, encoding=encoding)
        is_changed |= not status.is_repeat
        if status.is_repeat:
            print(f"{printable(data)} is a batch that has been counted, so it changes nothing.")
    if is_changed:
        watcher.save(history, thumbnails=thumbnails)

    trend = watcher.trend()
    print(*map(printable, trend.lines()), sep="\n")
    if json_file is not None:
        write_json(json_file, trend.to_dict())
    if report is not None:
        watcher.write_report(report)
    written = [history if is_changed else None, report, json_file]
    if any(written):
        announce_written(written)
    if trend.alarm:
        raise typer.Exit(options.ALARM_STATUS)
