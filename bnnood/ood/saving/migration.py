"""Detector files of earlier versions, brought to the current one as they are read.

The numbers here are those that the code of the time held. They must never change.
"""

import numpy as np

from bnnood.runtime.randomness import VERSION_1_STREAMS
from bnnood.runtime.storage import Saved, Tree


def from_version_1(saved: Saved) -> Saved:
    header = dict(saved.header)
    header["conversion"] = header.pop("preprocessing")
    header["source"] = _source_kind(header)
    header["streams"] = VERSION_1_STREAMS
    header["patch_blocks"] = ()
    arrays = dict(saved.arrays)
    arrays["state"] = _complete_state(header["method"], arrays["state"])
    arrays["calibration"] = {"scores": arrays["calibration"]}
    return saved._replace(version=2, header=header, arrays=arrays)


def from_version_3(saved: Saved) -> Saved:
    """Until then, a column of free text was no feature."""
    conversion = saved.header["conversion"]
    schema = conversion.get("schema") and [
        spec | {"role": "ignore"} if spec["role"] == "text" else spec
        for spec in conversion["schema"]
    ]
    header = saved.header | {"conversion": conversion | {"schema": schema}}
    return saved._replace(version=4, header=header)


def _source_kind(header: dict) -> str:
    if header["backbone"]:
        return "pretrained"
    return "network" if header["network"] else "own model"


def _complete_state(method: str, state: Tree) -> Tree:
    if method == "default":
        views = {name: _complete_view(name, view) for name, view in state["views"].items()}
        return state | {"views": views}
    if method == "knn":
        return {"keys": state.pop("keys"), "neighbours": state}
    if method == "postnet":
        return state | {"epsilon": np.float32(1e-5)}
    if method == "kendall-gal":
        return state | {"most_log_scale": np.float32(20)}
    return state


def _complete_view(name: str, view: Tree) -> Tree:
    ordinary = view.pop("ordinary").astype(np.float64)
    weight = view.pop("weight")
    floor = np.float64(1.5 if name == "channels" else 0.0)
    return {"learned": view, "scale": _surprise_scale(ordinary), "weight": weight, "floor": floor}


def _surprise_scale(ordinary: np.ndarray) -> Tree:
    """Version 1 saved the sorted validation scores, and derived this at each use."""
    body = len(ordinary) - max(2, len(ordinary) // 20)
    knots, ties = np.unique(ordinary[:body], return_counts=True)
    levels = -np.log1p(-np.cumsum(ties) / (len(ordinary) + 1))
    tail_scale = max(np.mean(ordinary[body:] - knots[-1]), 1e-3 * np.ptp(ordinary), 1e-12)
    return {"knots": knots, "levels": levels, "tail_scale": np.float64(tail_scale)}
