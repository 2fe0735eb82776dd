"""Progress bars on standard error. `TQDM_DISABLE=1` turns them off."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(
    description: str | None, total: int | None, unit: str = "input", initial: int = 0
) -> Any:
    """A bar that appears only once the work proves slow, and writes to a log file sparingly.

    With no description there is no bar.
    """
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        unit=unit,
        delay=2,
        mininterval=0.2 if sys.stderr.isatty() else 15,
        leave=False,
        dynamic_ncols=True,
        **({} if description else {"disable": True}),
    )
