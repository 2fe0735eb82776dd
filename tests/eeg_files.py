"""EDF files for tests, in the layouts of public data sets."""

import numpy as np
import pytest

from bnnood.eeg.channels.electrodes import ELECTRODES

edfio = pytest.importorskip("edfio")

NEW_NAMES = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
CHB_MIT = (
    "FP1-F7 F7-T7 T7-P7 P7-O1 - FP1-F3 F3-C3 C3-P3 P3-O1 - FZ-CZ CZ-PZ - FP2-F4 F4-C4 C4-P4 P4-O2 "
    "- FP2-F8 F8-T8 T8-P8 P8-O2 - P7-T7 T7-FT9 FT9-FT10 FT10-T8 T8-P8"
)


def waves(rate=256, seconds=20):
    """For each electrode, a sine of its own frequency, in microvolts."""
    time = np.arange(round(rate * seconds)) / rate
    return {name: 50 * np.sin(2 * np.pi * (5 + i / 2) * time) for i, name in enumerate(ELECTRODES)}


def chb_mit(traces):
    named = {NEW_NAMES.get(name, name).upper(): trace for name, trace in traces.items()}
    nothing = 0 * traces["Cz"]
    pairs = [(label, label.split("-")) for label in CHB_MIT.split()]
    return [(label, named.get(a, nothing) - named.get(b, nothing)) for label, (a, b) in pairs]


def write_edf(path, traces, rate=256, unit="uV", **options):
    """`traces` maps labels to signals, or is a list of such pairs."""
    kinds = (edfio.Bdf, edfio.BdfSignal) if path.suffix == ".bdf" else (edfio.Edf, edfio.EdfSignal)
    signals = [
        kinds[1](
            trace, rate, label=label, physical_dimension=unit(label) if callable(unit) else unit
        )
        for label, trace in (traces.items() if isinstance(traces, dict) else traces)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    kinds[0](signals, **options).write(path)
    return path
