"""Any electrode of the 10-10 system, and roughly where it sits."""

import re

import numpy as np

from bnnood.eeg.electrodes import ELECTRODES

_ROWS = {"FP": 4, "AF": 3, "F": 2, "FC": 1, "FT": 1, "C": 0, "T": 0}
_ROWS |= {"CP": -1, "TP": -1, "P": -2, "PO": -3, "O": -4, "I": -5}
"""Steps of 10% of the head, forwards from the vertex."""
_OLD_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8", "T1": "FT9", "T2": "FT10"}
_TYPED_WITH_ZERO = {"01": "O1", "02": "O2"}
_NAME = re.compile(f"({'|'.join(_ROWS)})(Z|[1-9]|10)")
_USUAL_NAMES = {_OLD_NAMES.get(name.upper(), name.upper()): name for name in ELECTRODES}
_STEP = np.pi / 8


def electrode_named(word: str) -> str | None:
    """One spelling for each place: that of `ELECTRODES`, if it is among them."""
    name = _modern(_TYPED_WITH_ZERO.get(word, word))
    return _USUAL_NAMES.get(name, name) if _NAME.fullmatch(name) else None


def parse_signal(label: str) -> tuple[str, str] | None:
    """An electrode, and what it is measured against: another, a named reference, or ""."""
    words = re.findall(r"[A-Z0-9]+", re.sub(r"^\s*EEG", "", label.upper()))
    electrode = electrode_named(words[0]) if words else None
    if electrode is None:
        return None
    reference = "".join(words[1:2])
    return electrode, electrode_named(reference) or reference


def place(electrode: str) -> np.ndarray:
    """On the unit sphere, with the axes right, front and up."""
    match = _NAME.fullmatch(_modern(electrode))
    assert match is not None
    row, number = _ROWS[match[1]], 0 if match[2] == "Z" else int(match[2])
    column = (number + 1) // 2 * (-1 if number % 2 else 1)
    if abs(row) >= 4:  # These rows follow the circumference.
        return np.array(
            [np.sin(column * np.pi / 10), np.sign(row) * np.cos(column * np.pi / 10), 0]
        )
    forwards, sideways = 0.85 * row * _STEP, column * _STEP
    ring = np.cos(forwards)
    return np.array([ring * np.sin(sideways), np.sin(forwards), ring * np.cos(sideways)])


def _modern(name: str) -> str:
    return _OLD_NAMES.get(name.upper(), name.upper())
