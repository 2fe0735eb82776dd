"""Errors and warnings as plain lines on standard error."""

import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bnnood.runtime.errors import BnnoodError, BnnoodWarning


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn what the user can fix into one line and exit status 1. Bugs keep their traceback."""

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        program = sys.modules.get("bnnood.runtime.program")  # It is loaded if it set a cache up.
        if not (program and program.heal_compiled_code(str(message))):
            print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("default", BnnoodWarning)
        warnings.filterwarnings("always", "Error reading persistent compilation cache")
        warnings.showwarning = show
        try:
            yield
        except (BnnoodError, OSError) as error:
            print(f"Error: {error}", file=sys.stderr)
            raise SystemExit(1) from None
        except MemoryError:
            print("Error: out of memory. Fit on fewer or smaller inputs.", file=sys.stderr)
            raise SystemExit(1) from None


def printable(name: object) -> str:
    """A file name must not be able to steer the terminal."""
    return "".join(c if c.isprintable() else "?" for c in str(name))


def announce_written(paths: Iterable[Path | None]) -> None:
    print(f"Wrote {' and '.join(str(path) for path in paths if path)}.")
