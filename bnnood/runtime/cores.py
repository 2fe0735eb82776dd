"""What the processor is, and how much of it this process may use."""

import os
from functools import cache
from pathlib import Path


def usable_cores() -> int:
    """A batch job or a container may have fewer than the machine."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def processor_listing() -> str:
    """Linux's description of the cores, with their name and flags. It is empty elsewhere."""
    listing = Path("/proc/cpuinfo")
    return listing.read_text(encoding="utf-8") if listing.exists() else ""
