"""What every command does before its work."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from bnnood.cli.own_files import may_replace
from bnnood.cli.slurm import join_other_tasks
from bnnood.runtime.errors import BnnoodError

Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace a file even if this command did not write it.")
]
Outputs = list[tuple[Path | None, str]]
"""Each file to write, with its kind among `own_files.BEGINNINGS`."""


def prepare(outputs: Outputs, inputs: list[Path | None], overwrite: bool = False) -> None:
    """Refuse a bad place for the results before the long work, and set JAX up for a command."""
    from bnnood.runtime.storage import real_path

    taken = {real_path(path) for path in inputs if path}
    for path, kind in outputs:
        if path is None:
            continue
        target = real_path(path)
        if target.exists() and not (target.is_file() or target.is_dir()):
            continue  # Such as /dev/null.
        if target in taken:
            raise BnnoodError(f"Writing {path} would overwrite another file of this command.")
        if target.is_dir():
            raise BnnoodError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        folder = next(parent for parent in target.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise BnnoodError(f"Cannot write the file {path}. Choose another path.")
        if target.exists() and not overwrite and not may_replace(target, kind):
            raise BnnoodError(
                f"Writing {path} would overwrite a file that is no {kind} from bnnood. Choose "
                "another path, or give --overwrite."
            )
        taken.add(target)
    from bnnood.runtime.program import configure_program

    configure_program()


def prepare_together(outputs: Outputs, inputs: list[Path | None], overwrite: bool) -> None:
    """For a command whose work several hosts can share."""
    prepare(outputs, inputs, overwrite)
    join_other_tasks()
