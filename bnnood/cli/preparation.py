"""What every command does before its work."""

import os
from pathlib import Path

from bnnood.cli.slurm import join_other_tasks
from bnnood.runtime.errors import BnnoodError


def prepare(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Refuse a bad place for the results before the long work, and set JAX up for a command."""
    from bnnood.runtime.storage import real_path

    taken = {real_path(path) for path in inputs if path}
    for path in filter(None, outputs):
        target = real_path(path)
        if target.exists() and not (target.is_file() or target.is_dir()):
            continue  # Such as /dev/null.
        if target in taken:
            raise BnnoodError(f"Writing {path} would overwrite another file of this command.")
        if path.is_dir():
            raise BnnoodError(f"Cannot write {path}: it is a folder. Give the name of a file.")
        folder = next(parent for parent in target.parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise BnnoodError(f"Cannot write the file {path}. Choose another path.")
        taken.add(target)
    from bnnood.runtime.program import configure_program

    configure_program()


def prepare_together(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """For a command whose work several hosts can share."""
    prepare(outputs, inputs)
    join_other_tasks()
