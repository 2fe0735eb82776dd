"""Telling bnnood's earlier outputs, which a command may replace, from anybody else's files."""

import re
from pathlib import Path

_START_BYTES = 4096
_SAVED = rb'.{8}\{"__metadata__":\{("sha256":"\w+",)?"bnnood":"\{\\"kind\\": \\"%b\\"'
BEGINNINGS = {
    "detector": _SAVED % b"detector",
    "seizure model": _SAVED % b"seizure model",
    "checkpoint": _SAVED % b"checkpoint",
    # A table to which the user has added a column is theirs.
    "table of scores": rb"id,score,p_value,is_ood,prediction(,suspect,reason)?\r?\n",
    "table of an audit": rb"id,label,suggested,label_doubt,[\w,]+,stranger,note(,leak)?\r?\n",
    "table of events": rb"onset\tduration\teventType\tconfidence\t\w+\t\w+\trecordingDuration\r?\n",
    "table of quality": rb"onset,duration,kind,cause\r?\n",
    "table of doubts": rb"recording\tonset\tduration\tgiven\t[\w\t]+\tdoubt\tkind\r?\n",
    "report": rb"<!doctype html>.* - bnnood</title>",
    "summary of scores": rb'\{\s+"inputs": \d+,\s+"flagged": ',
    "summary of a monitor": rb'\{\s+"alarm": \w+,\s+"evidence": ',
    "evaluation": rb'\{\s+"auroc": \{.*"verdict": ',
    "seizure evaluation": rb'\{\s+"sample": \{\s+"sensitivity": .*"latency": ',
    "list of folds": rb'\{\s+"version": \d+,\s+"held_out": ',
    "mask": rb"\x89PNG.*Software\0bnnood mask",
    "figure": rb"\x89PNG.*Software\0bnnood",
}
"""How each kind of output starts."""


def may_replace(path: Path, kind: str) -> bool:
    """Whether the file is empty, or is an earlier output of this kind."""
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    return not start or re.match(BEGINNINGS[kind], start, re.DOTALL) is not None
