"""How well one image is a crop of another, mirrored or not."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import map_tiles
from bnnood.stats.precision import exact_matmul

SIDE = 64
"""Of the grey thumbnails that are compared."""
_SEARCHED_CELLS = 12
_COMPARED_CELLS = 24
_WIDTHS = (1.0, 0.9, 0.8, 0.7, 0.6)
_STEP = 0.05
"""Between the starts that are tried. Like the widths, it is a share of a side."""
_ROUNDS = 5
_LEAST_CONTRAST = 0.5
"""Of 255. Blank images match nothing."""
_PAIRS_AT_ONCE = 16
_PAIRS_IN_A_STEP = 1024


def misfits(thumbnails: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """For `(pairs, 2)` rows: 1 less the correlation of their edges, where they fit best."""
    parts = [np.empty(0)]
    with progress_bar("Aligning", len(pairs), "pair") as bar:
        for start in range(0, len(pairs), _PAIRS_IN_A_STEP):
            own = thumbnails[pairs[start : start + _PAIRS_IN_A_STEP]]
            parts.append(map_tiles(_either_way, own, _PAIRS_AT_ONCE))
            bar.update(len(own))
    return np.concatenate(parts)


@jax.jit
def _either_way(pairs: jax.Array) -> jax.Array:
    def of(pair: jax.Array) -> jax.Array:
        return jax.vmap(_misfit)(pair, pair[::-1]).min()

    return jax.lax.map(of, pairs.astype(jnp.float32))


def _misfit(whole: jax.Array, part: jax.Array) -> jax.Array:
    box, is_mirrored = _best_on_a_grid(whole, part)
    part = jnp.where(is_mirrored, part[:, ::-1], part)
    wanted = _cells(part, jnp.array([[0.0, 1.0], [0.0, 1.0]]), _COMPARED_CELLS)

    def gaps(box: jax.Array) -> jax.Array:
        return (_unit(_cells(whole, box, _COMPARED_CELLS)) - _unit(wanted)).ravel()

    def gauss_newton(_: int, box: jax.Array) -> jax.Array:
        slopes = jax.jacfwd(gaps)(box).reshape(-1, 4)
        curvature = exact_matmul(slopes.T, slopes) + 1e-3 * jnp.eye(4)
        step = jnp.linalg.solve(curvature, exact_matmul(slopes.T, gaps(box)))
        return (box - step.reshape(2, 2).clip(-_STEP, _STEP)).clip(0, 1)

    box = jax.lax.fori_loop(0, _ROUNDS, gauss_newton, box)
    found = _cells(whole, box, _COMPARED_CELLS)
    # Edges, since any two pictures of a sky above a field have like shades.
    return 1 - jnp.sum(_unit(_edges(found)) * _unit(_edges(wanted)))


def _best_on_a_grid(whole: jax.Array, part: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The start and the stop of the crop on each axis, and whether it is mirrored."""
    spans = jnp.asarray(_spans())
    samplers = jax.vmap(_sampler, (0, None))(spans, _SEARCHED_CELLS)
    stacked = jax.lax.collapse(samplers, 0, 2)
    crops = exact_matmul(exact_matmul(stacked, whole - whole.mean()), stacked.T)
    crops = crops.reshape(2 * samplers.shape[:2]).swapaxes(1, 2)
    wanted = _unit(exact_matmul(exact_matmul(samplers[0], part), samplers[0].T))
    likeness = jnp.einsum("abij,mij->abm", _unit(crops), jnp.stack([wanted, wanted[:, ::-1]]))
    down, across, is_mirrored = jnp.unravel_index(likeness.argmax(), likeness.shape)
    return jnp.stack([spans[down], spans[across]]), is_mirrored == 1


@cache
def _spans() -> np.ndarray:
    """The first is the whole side."""
    starts = ((x, width) for width in _WIDTHS for x in np.arange(0, 1.001 - width, _STEP))
    return np.array([(start, start + width) for start, width in starts], np.float32)


def _sampler(span: ArrayLike, cells: int) -> jax.Array:
    """`(cells, SIDE)` weights, which blur and resample that span of a side."""
    start, stop = SIDE * jnp.asarray(span)
    cell = jnp.maximum((stop - start) / cells, 1)
    centres = start + cell * (jnp.arange(cells) + 0.5)
    return jax.nn.softmax(-2 * ((jnp.arange(SIDE) + 0.5 - centres[:, None]) / cell) ** 2)


def _cells(image: jax.Array, box: jax.Array, cells: int) -> jax.Array:
    down, across = _sampler(box[0], cells), _sampler(box[1], cells)
    return exact_matmul(exact_matmul(down, image), across.T)


def _edges(image: jax.Array) -> jax.Array:
    return jnp.concatenate([jnp.diff(image, axis=0), jnp.diff(image, axis=1).T])


def _unit(images: jax.Array) -> jax.Array:
    centred = images - images.mean(axis=(-2, -1), keepdims=True)
    floor = _LEAST_CONTRAST**2 * images.shape[-2] * images.shape[-1]
    return centred / jnp.sqrt(jnp.maximum(jnp.sum(centred**2, (-2, -1), keepdims=True), floor))
