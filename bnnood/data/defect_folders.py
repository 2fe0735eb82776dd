"""Known outliers among the data to fit, as in `bad/` beside `good/`. They must not be ordinary."""

import re
from dataclasses import replace
from pathlib import PurePosixPath

import numpy as np

from bnnood.data.inputs import Inputs
from bnnood.runtime.errors import listed, warn

_GOOD = re.compile(r"good|ok|normal|nominal|pass(ed)?|intact")
_BAD = re.compile(
    r"bad|ng|nok|defect(s|ive)?|fail(s|ed|ures?)?|reject(s|ed)?|anomal(y|ies|ous)|abnormal|"
    r"outliers?|fault(s|y)?|damaged?|broken"
)
_NEGATIONS = frozenset({"no", "non", "not", "without", "free"})
_ALL_ORDINARY = "If they are ordinary, give --no-outliers (outliers=False)."


def without_defect_folders(inputs: Inputs, can_learn: bool) -> tuple[Inputs, list[Inputs]]:
    """The images to fit on, and any that their folders' names mark as outliers.

    That takes a folder named as good too. Where the names leave doubt, the user is told.
    """
    if inputs.folder is None or not inputs.are_images:
        return inputs, []
    folders = [_telling_folder(PurePosixPath(name).parent) for name in inputs.ids]
    good, bad, unnamed = (
        sorted({folder for folder, own in folders if own is verdict})
        for verdict in (True, False, None)
    )
    takes_them_out = can_learn and bool(good) and bool(bad)
    doubtful = ([] if takes_them_out else bad) + (unnamed if good else [])
    if doubtful:
        warn(
            f"The images in {listed(doubtful)} are fitted as ordinary, so their like will pass. If "
            "they are defects, move them out and give them as --outliers (outliers=). "
            + _ALL_ORDINARY
        )
    if not takes_them_out:
        return inputs, []
    ids = np.array(inputs.ids, object)
    is_bad = np.array([verdict is False for _, verdict in folders])
    warn(
        f"The {is_bad.sum():,} images in {listed(bad)} are taken as known outliers, and are not "
        f"fitted as ordinary. {_ALL_ORDINARY}"
    )
    return replace(inputs, ids=ids[~is_bad].tolist()), [replace(inputs, ids=ids[is_bad].tolist())]


def check_no_defect_folders(inputs: Inputs, classes: np.ndarray | None) -> None:
    """For inputs that are given as ordinary later. One of the fitted `classes` is ordinary."""
    names = inputs.ids if inputs.folder is not None and inputs.are_images else ()
    folders = {_telling_folder(PurePosixPath(name).parent) for name in names}
    fitted = {f"{name}/" for name in (() if classes is None else classes)}
    bad = sorted({folder for folder, verdict in folders if verdict is False} - fitted)
    if bad:
        warn(f"The images in {listed(bad)} count as ordinary. If they are defects, move them out.")


def _telling_folder(path: PurePosixPath) -> tuple[str, bool | None]:
    """The innermost that is named as good or as bad, and which. If none is, the whole path."""
    for own in (path, *path.parents):
        words = re.findall(r"[a-z]+", own.name.lower())
        is_good, is_bad = (any(map(names.fullmatch, words)) for names in (_GOOD, _BAD))
        if is_good != is_bad:
            return f"{own}/", is_good == _NEGATIONS.isdisjoint(words)
    return f"{path}/", None
