"""The processor's share that this process may use."""

import os


def usable_cores() -> int:
    """A batch job or a container may have fewer than the machine."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
