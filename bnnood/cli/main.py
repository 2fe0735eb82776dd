"""The `bnnood` command. Commands import what they need, so that `--help` is instant."""

import atexit
import gc
import io
import logging
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from bnnood.cli import audit, eeg, guard, monitor
from bnnood.cli.messages import plain_errors
from bnnood.cli.preparation import Overwrite, prepare

app = typer.Typer(
    help="Know when not to trust a model or a label.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(eeg.app, name="eeg")


@app.callback(invoke_without_command=True)
def _options(
    show_version: Annotated[bool, Option("--version", help="Show the version.")] = False,
) -> None:
    if show_version:
        print(f"bnnood {version('bnnood')}")
        raise typer.Exit


@app.command()
def demo(
    out: Annotated[Path, Option(help="The folder for the figure.")] = Path("bnnood-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Run the whole job on bundled handwritten digits, offline."""
    prepare([(out / "flagged.png", "figure")], [], overwrite)
    from bnnood.cli.demo import run_demo

    run_demo(out)


for command in (guard.fit, guard.score, guard.evaluate, guard.add, guard.recalibrate, audit.audit):
    app.command()(command)
app.command()(monitor.monitor)


def main() -> None:
    gc.set_threshold(50_000)  # Importing JAX makes many objects, and none is garbage.
    atexit.register(gc.freeze)  # Nor need the exit search them.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # For names that the terminal cannot show.
    logger = logging.getLogger("bnnood")
    logger.setLevel(logging.INFO)
    logger.addHandler(logging.StreamHandler(sys.stdout))
    logger.propagate = False
    with plain_errors():
        app(prog_name="bnnood")
