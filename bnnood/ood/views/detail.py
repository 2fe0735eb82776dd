"""A small part of a photograph that is unlike any part of an ordinary one, at a finer scale.

The search is that of `patches`. Two things differ. The bank is a plain random sample: at this
scale the rare ordinary patches are dust and scratches, which would vouch for cracks. And the few
directions in which patches differ most, by light and by place, are damped.
"""

from typing import Any

import jax
import numpy as np

from bnnood.ood.views import patches
from bnnood.ood.views.patches import PatchBank, Whitening
from bnnood.ood.views.view import Finding, Folds
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import join_rows

_POOL_SIZE = 400
_BANK_SIZE = 16_000
_SCREENS_IN_A_BANK = 8
_WORST_SHARE = 0.01
_MOST_WORST = 10
"""A defect covers no more patches because the image around it is larger."""
_RIDGE = 10.0
"""In units of the mean variance. Only directions that vary more than this are damped much."""


def cross_fit(images: Any, folds: Folds) -> tuple[PatchBank, Finding]:
    """Each image meets the one bank, less its relatives' patches."""
    sample, donors = _random_patches(images, folds.reference[:_POOL_SIZE], folds.seed)
    count = int(np.clip(round(_WORST_SHARE * len(images[0])), 1, _MOST_WORST))
    bank = PatchBank(
        patches=sample.reshape(_SCREENS_IN_A_BANK, -1, sample.shape[-1]),
        worst=np.full(count, 1 / count, np.float32),
        whitening=_whitening(sample.astype(np.float64)),
    )
    search = patches.prepare(bank)
    donors = donors.reshape(_SCREENS_IN_A_BANK, -1)
    found = []
    every_row: Any = np.arange(len(folds.dependence.groups))
    with progress_bar("Calibrating", len(every_row), "image") as bar:
        for row in every_row:
            is_hidden = folds.dependence.are_related(row, donors)
            found.append(jax.device_get(patches.held_out(search, is_hidden, images[row])))
            bar.update()
    return patches.with_usual(bank, join_rows(found))


def _random_patches(images: Any, pool: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """And the row of each one's image. The images are on disk, so each is read once."""
    first = images[0]
    total = len(pool) * len(first)
    size = min(_BANK_SIZE, total - total % _SCREENS_IN_A_BANK)
    members, places = np.divmod(np.random.default_rng(seed).choice(total, size, False), len(first))
    sample = np.empty((size, first.shape[1]), first.dtype)
    for member, row in enumerate(pool):
        sample[members == member] = images[row][places[members == member]]
    return sample, pool[members]


def _whitening(sample: np.ndarray) -> Whitening:
    variances, directions = np.linalg.eigh(np.cov(sample, rowvar=False))
    relative = np.maximum(variances, 0) / max(variances.mean(), 1e-12)
    matrix = directions / np.sqrt(1 + relative / _RIDGE)
    return Whitening(sample.mean(axis=0).astype(np.float32), matrix.astype(np.float32))


DETAIL = patches.PATCHES._replace(
    reason="a small part of it is unlike any part of an ordinary image",
    vectors=lambda mean: mean.features.detail,
    cross_fit=cross_fit,
    remoteness=None,
)
