"""The most memory that a process has held. As a script, it prints that of a Python command."""

import subprocess
import sys


def peak_bytes(of_children: bool = False) -> int:
    """On Windows, which does not count it in this way, 0."""
    if sys.platform == "win32":
        return 0
    import resource

    peak = resource.getrusage(resource.RUSAGE_CHILDREN if of_children else resource.RUSAGE_SELF)
    return peak.ru_maxrss if sys.platform == "darwin" else 1024 * peak.ru_maxrss


if __name__ == "__main__":
    subprocess.run([sys.executable, *sys.argv[1:]], check=True)
    print(peak_bytes(of_children=True))
