"""A small part of a photograph that is unlike any part of an ordinary one.

The score is the mean cosine distance of an image's worst 1% of patches from their nearest
ordinary patches, as in AnomalyDINO (arXiv 2405.14529).
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bnnood.data.dependence import Dependence
from bnnood.ood.views.view import Finding, Folds, OddParts, View
from bnnood.runtime.backend import on_cpu, top_k
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import join_rows
from bnnood.stats.precision import Array, exact_matmul

_POOL_SIZE = 400
"""The most images that a bank is chosen from."""
_ROUNDS = 4
_ROUND_SIZE = 4000
_WORST_SHARE = 0.01
_REFINED_AT_ONCE = 32
_DONORS = 48
_DONOR_DEPTH = 4
_PATCHES_AT_ONCE = 1280
_WORTH_ADDING = 0.8
"""In units of `usual`. An added image's patches that are nearer to the bank are left out."""
_MOST_ADDED = 32_000
_ADDED_STEP = 500


class Whitening(NamedTuple):
    centre: Array
    matrix: Array

    def __call__(self, patches: Array) -> Array:
        return exact_matmul(patches - self.centre, self.matrix)


class PatchBank(NamedTuple):
    patches: Array
    """`(rounds, patches in a round, width)`, of unit length and in half precision."""
    worst: Array
    """Weights for an image's worst patch, its second worst, and so on."""
    usual: Array = np.ones((), np.float32)
    """The median score of ordinary images. A heat map is in units of it."""
    whitening: Whitening | None = None
    """With it, a distance is half the squared Euclidean one in its space, and not the cosine's."""
    added: Array | None = None
    """`(patches, width)`, of ordinary images that the user added later."""


class Search(NamedTuple):
    """A bank on the device, in single precision."""

    screen: Array
    """`(patches, width)`: the first round, which every patch is compared with."""
    others: Array
    """The other rounds, joined, and any added patches."""
    worst: Array
    whitening: Whitening | None = None


class _Bounds(NamedTuple):
    distances: jax.Array
    """For each of an image's patches, at least its distance from the bank."""
    is_exact: jax.Array


class Choice(NamedTuple):
    bank: PatchBank
    donors: np.ndarray
    """`(rounds, patches in a round)`: the image that each patch is from."""
    found: Finding
    """Of each image in the pool, against the patches of images that it is not related to."""


def cross_fit(images: Any, folds: Folds) -> tuple[PatchBank, Finding]:
    """No fold needs a bank of its own: each image meets this one, less its relatives' patches."""
    are_related = folds.dependence.are_related
    every_row = np.arange(len(folds.dependence.groups))
    pool_rows = folds.reference[:_POOL_SIZE]
    later_rows = np.setdiff1d(every_row, pool_rows)
    pool = np.stack([images[row] for row in pool_rows])
    choice = choose_bank(pool, are_related(pool_rows, pool_rows), folds.seed)
    found = [choice.found]
    search = prepare(choice.bank)
    with progress_bar("Calibrating", len(later_rows), "image") as bar:
        for row in later_rows:
            is_hidden = are_related(row, pool_rows[choice.donors])
            found.append(jax.device_get(held_out(search, is_hidden, images[row])))
            bar.update()
    place_of = np.argsort(np.r_[pool_rows, later_rows])
    return with_usual(choice.bank, jax.tree.map(lambda leaf: leaf[place_of], join_rows(found)))


def with_usual(bank: PatchBank, found: Finding) -> tuple[PatchBank, Finding]:
    usual = np.asarray(max(np.median(found.score), 1e-6), np.float32)
    return bank._replace(usual=usual), found


def remoteness(images: Any, order: np.ndarray, dependence: Dependence) -> np.ndarray:
    """As the score, but from the few images that come closest, so that like defects cannot hide."""
    donors = order[:_DONORS]
    pool = jax.device_put(np.stack([images[row] for row in donors]).astype(np.float32))
    distances = np.empty(len(order))
    with progress_bar("Surveying", len(order), "image") as bar:
        for row in order:
            distances[row] = _from_donors(pool, dependence.are_related(row, donors), images[row])
            bar.update()
    return distances


@jax.jit
def _from_donors(pool: jax.Array, is_hidden: jax.Array, image: jax.Array) -> jax.Array:
    similarity = exact_matmul(jax.lax.collapse(pool, 0, 2), image.astype(jnp.float32).T)
    best = similarity.reshape(*pool.shape[:2], -1).max(axis=1)
    closest, _ = top_k(jnp.where(is_hidden[:, None], -1, best).T, _DONOR_DEPTH)
    worst, _ = top_k(1 - closest[:, -1], max(1, round(_WORST_SHARE * len(image))))
    return worst.mean()


def choose_bank(pool: np.ndarray, is_related: np.ndarray, seed: int) -> Choice:
    """From `(images, patches, width)`, and `(images, images)` booleans.

    Most patches are plain background. So after a first random round, each round draws a patch with
    the square of its distance from those already chosen, which favours the rare but ordinary.
    """
    rng = np.random.default_rng(seed)
    images, per_image, width = pool.shape
    flat = pool.reshape(-1, width)
    round_size = min(_ROUND_SIZE, len(flat) // _ROUNDS)
    chosen: list[np.ndarray] = []
    chance = np.ones(len(flat))
    # From the nearest chosen patch of any image, and of an unrelated one.
    nearest = np.full((images, 2, per_image), np.inf)
    with progress_bar("Choosing patches", _ROUNDS * images, "image") as bar:
        for _ in range(_ROUNDS):
            chosen.append(rng.choice(len(flat), round_size, False, chance / chance.sum()))
            latest = jax.device_put(flat[chosen[-1]])
            for row, image in enumerate(pool):
                is_hidden = is_related[row, chosen[-1] // per_image]
                nearest[row] = np.minimum(nearest[row], _both_distances(latest, is_hidden, image))
                bar.update()
            chance = np.maximum(nearest[:, 0].ravel(), 1e-6) ** 2
            chance[np.concatenate(chosen)] = 0
    rows = np.stack(chosen)
    count = max(1, round(_WORST_SHARE * per_image))
    bank = PatchBank(flat[rows], np.full(count, 1 / count, np.float32))
    oddest = np.argsort(-nearest[:, 1], axis=-1)[:, :count]
    distances = np.take_along_axis(nearest[:, 1], oddest, axis=-1)
    scores = distances.mean(axis=-1).astype(np.float32)
    found = Finding(scores, patches=oddest, distances=distances.astype(np.float32))
    return Choice(bank, rows // per_image, found)


@jax.jit
def prepare(bank: PatchBank) -> Search:
    screen, others = _screen_and_others(bank.patches)
    if bank.added is not None:
        others = jnp.concatenate([others, bank.added])
    screen, others = (_as_ordinary(bank.whitening, patches) for patches in (screen, others))
    return Search(screen, others, bank.worst, bank.whitening)


@jax.jit
def held_out(search: Search, is_hidden: Array, image: Array) -> Finding:
    """Of one image, as a batch of one, without the bank's patches where `is_hidden`."""
    found = _oddest(search, *_screen_and_others(is_hidden), image)
    return jax.tree.map(lambda leaf: leaf[None], found)


@jax.jit
def score(search: Search, images: jax.Array) -> Finding:
    return jax.lax.map(lambda image: _oddest(search, False, False, image), images)


@jax.jit
def every_distance(bank: PatchBank, image: Array) -> jax.Array:
    search = prepare(bank)
    image = _as_new(search.whitening, image)
    from_screen, from_others = (_distances(x, False, image) for x in (search.screen, search.others))
    return jnp.maximum(jnp.minimum(from_screen, from_others), 0)


def odd_parts(bank: PatchBank, images: Any, rows: np.ndarray, found: Finding) -> OddParts:
    vectors = np.empty((*found.patches.shape, bank.patches.shape[-1]), np.float32)
    for place, row in enumerate(rows.tolist()):
        vectors[place] = images[row][found.patches[place]]
    if bank.whitening is not None:
        vectors = (vectors - bank.whitening.centre) @ bank.whitening.matrix
    return OddParts(vectors.astype(np.float16), np.sqrt(2 * np.maximum(found.distances, 0)))


def with_added(bank: PatchBank, images: np.ndarray) -> PatchBank:
    """The bank grows by each image's patches that are still odd."""
    for image in images:
        distances = np.asarray(every_distance(bank, image))
        new = image[distances > _WORTH_ADDING * bank.usual]
        if not len(new):
            continue
        added = new if bank.added is None else np.unique(np.r_[bank.added, new], axis=0)
        if len(added) > _MOST_ADDED:
            raise BnnoodError(
                f"The added images have over {_MOST_ADDED:,} new patches, the limit. Fit again, "
                "with them among the ordinary ones."
            )
        # Repeats change no distance, and let banks of nearly one size share their compiled code.
        size = _ADDED_STEP * math.ceil(len(added) / _ADDED_STEP)
        bank = bank._replace(added=np.resize(added, (size, added.shape[1])))
    return bank


def _screen_and_others(by_round: Array) -> tuple[Array, Array]:
    return by_round[0], jax.lax.collapse(jnp.asarray(by_round)[1:], 0, 2)


def _as_ordinary(whitening: Whitening | None, patches: Array) -> jax.Array:
    """Two more columns make the product of b and `_as_new(q)` equal 1 - |q - b|^2 / 2."""
    patches = jnp.asarray(patches, jnp.float32)
    if whitening is None:
        return patches
    b = whitening(patches)
    return jnp.c_[b, -jnp.sum(b**2, axis=1) / 2, jnp.ones(len(b))]


def _as_new(whitening: Whitening | None, patches: Array) -> Array:
    if whitening is None:
        return patches
    q = whitening(patches.astype(jnp.float32))
    return jnp.c_[q, jnp.ones(len(q)), 1 - jnp.sum(q**2, axis=1) / 2]


def _oddest(
    search: Search, hidden_in_screen: ArrayLike, hidden_in_others: ArrayLike, image: Array
) -> Finding:
    """It is exact, though only the patches that could be among the worst meet the whole bank."""
    image = _as_new(search.whitening, image)
    count = len(search.worst)
    at_once = min(len(image), _REFINED_AT_ONCE) if on_cpu() else len(image)

    def is_open(bounds: _Bounds) -> jax.Array:
        _, rows = top_k(bounds.distances, count)
        return ~jnp.all(bounds.is_exact[rows])

    def refine(bounds: _Bounds) -> _Bounds:
        urgency = jnp.nan_to_num(bounds.distances)  # So that even a NaN gets its turn.
        _, rows = top_k(jnp.where(bounds.is_exact, -jnp.inf, urgency), at_once)
        found = _distances(search.others, hidden_in_others, image[rows])
        return _Bounds(bounds.distances.at[rows].min(found), bounds.is_exact.at[rows].set(True))

    screened = _distances(search.screen, hidden_in_screen, image)
    bounds = jax.lax.while_loop(is_open, refine, _Bounds(screened, jnp.zeros(len(image), bool)))
    worst, rows = top_k(bounds.distances, count)
    return Finding(jnp.sum(worst * search.worst), patches=rows, distances=worst)


@jax.jit
def _distances(ordinary: Array, is_hidden: ArrayLike, image: Array) -> jax.Array:
    """From the nearest that is not hidden. Under `jit`, the other distance is never computed."""

    def of(patches: Array) -> jax.Array:
        _, from_visible = _both_distances(ordinary, is_hidden, patches)
        return from_visible

    if len(image) <= _PATCHES_AT_ONCE:
        return of(image)
    count = math.ceil(len(image) / _PATCHES_AT_ONCE)
    pieces = jnp.pad(image, ((0, -len(image) % count), (0, 0))).reshape(count, -1, image.shape[1])
    return jax.lax.map(of, pieces).ravel()[: len(image)]


@jax.jit
def _both_distances(
    ordinary: Array, is_hidden: ArrayLike, image: Array
) -> tuple[jax.Array, jax.Array]:
    """Of each patch from the nearest ordinary one, and from the nearest that is not hidden."""
    # The right side of a product is repacked at each call, so the bank goes on the left.
    similarity = exact_matmul(ordinary.astype(jnp.float32), image.astype(jnp.float32).T)
    visible = jnp.where(jnp.reshape(is_hidden, (-1, 1)), -1, similarity)
    return 1 - similarity.max(axis=0), 1 - visible.max(axis=0)


PATCHES = View(
    reason="a part of it is unlike any part of an ordinary image",
    vectors=lambda mean: mean.features.overview,
    cross_fit=cross_fit,
    remoteness=remoteness,
    score=score,
    state_type=PatchBank,
    odd_parts=odd_parts,
    prepare=prepare,
)
