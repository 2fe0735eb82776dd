"""The one sampler. A stochastic model is a function `f(key, x)` of one example."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from bnnood.runtime import backend, devices
from bnnood.runtime.binding import bind
from bnnood.runtime.progress import progress_bar
from bnnood.runtime.tiles import join_rows, padded_tiles, power_of_two_below

_CHUNK_INPUTS = 1024
_FOREIGN_INPUTS = 256
_FOREIGN_NUMBERS = 2**20
CHUNK_DRAWS = 2**15
"""About how many input-draws a chunk holds. This, not the data, sets the sampler's memory."""
DRAWN_NUMBERS = 2**25
"""The most drawn weights to hold. If all draws fit, they are made once for all chunks."""


class Output(NamedTuple):
    """What a model says about an input."""

    embedding: Any
    logits: Any = None
    features: Any = None
    """A summary of earlier layers, as one vector."""


def _itself(value: Any) -> Any:
    return value


@struct.dataclass
class Model:
    """`f(key, x)` in two stages, so that work on the key alone is not repeated for each input.

    Both are pytrees, as `bind` makes them, so a model is traced once for all values of its weights.
    """

    apply: Callable[[Any, Any], Any]
    """`(draw, x)` to an `Output`."""
    draw: Callable[[jax.Array], Any] = bind(_itself)
    stochastic: bool = struct.field(pytree_node=False, default=True)
    takes_batches: bool = struct.field(pytree_node=False, default=False)
    """Whether `apply` gives a batch what it would give each example. It may then do so faster."""
    is_foreign: bool = struct.field(pytree_node=False, default=False)
    """Whether another framework runs it. `apply` then takes a key's data and a NumPy batch."""
    runs_alone: bool = struct.field(pytree_node=False, default=False)
    """Whether a foreign model gets one input at a time, since others would change its answer."""

    def without(self, *fields: str) -> "Model":
        """XLA then does not compute those parts of the `Output`."""
        return replace(self, apply=bind(_without, self.apply, fields=fields))

    def __call__(self, key: jax.Array, x: jax.Array) -> Output:
        return self.apply(self.draw(key), x)


def sample(f: Callable[[jax.Array, Any], Any], keys: jax.Array, inputs: Any) -> Any:
    """Evaluate a random function for every input and every key, with `vmap`.

        result[i, j] = f(keys[j], inputs[i])

    Every input meets the same weights and dropout masks, so its draws depend on it alone. Work
    that does not depend on the key is done once an input.

    Args:
        f: `f(key, x)` of one example. It may return any pytree of arrays.
        keys: `(draws,)` keys, as `jax.random.split` gives them.
        inputs: An array, or a pytree of arrays, of shape `(inputs, ...)`.

    Returns:
        What `f` returns, with each leaf of shape `(inputs, draws, ...)`.

    >>> def noisy(key, x):
    ...     return {"embedding": x + jax.random.normal(key, x.shape)}
    >>> keys = jax.random.split(jax.random.key(0), 20)
    >>> sample(noisy, keys, jnp.zeros((5, 3)))["embedding"].shape
    (5, 20, 3)
    """
    is_typed = jnp.issubdtype(keys.dtype, jax.dtypes.prng_key)
    chex.assert_rank(keys, 1 if is_typed else 2, custom_message="Split the key, one for a draw.")
    chex.assert_tree_has_only_ndarrays(inputs)
    chex.assert_equal_shape_prefix(jax.tree.leaves(inputs), 1)
    model = f if isinstance(f, Model) else Model(f)
    return _evaluate(model, jax.vmap(model.draw)(keys), inputs)


def sample_chunks(
    model: Model, keys: jax.Array, inputs: np.ndarray, description: str | None = None
) -> Iterator[Output]:
    """What `sample` gives, as NumPy arrays for one chunk of consecutive inputs after another."""
    return Sampler(model, keys).chunks(inputs, description)


class _Placed:
    """A model on some devices, and its draws for each pass."""

    def __init__(self, model: Model, keys: jax.Array) -> None:
        self.model = model
        self._passes = _passes(model, keys)
        self._kept = [_draw_groups(model, self._passes[0])] if len(self._passes) == 1 else None

    def draws(self) -> Iterable[Any]:
        return self._kept or (_draw_groups(self.model, groups) for groups in self._passes)


class Sampler:
    """`sample_chunks` for many calls. The model and its draws stay on the devices between them."""

    def __init__(self, model: Model, keys: jax.Array, swelling: int = 1) -> None:
        """An input counts as `swelling` times its size, where its numbers are tokens that grow."""
        self.model = model
        self.keys = keys
        self._swelling = swelling

    def chunks(
        self,
        inputs: np.ndarray,
        description: str | None = None,
        condense: Callable[[Output], Any] | None = None,
    ) -> Iterator[Any]:
        """With `condense`, only what it makes of the draws leaves the devices.

        Its argument and its result have the leading axes `(local devices, inputs)`.
        """
        if self.model.is_foreign:
            assert condense is None
            yield from _foreign_chunks(self.model, self.keys, inputs, description)
            return
        if len(inputs) == 1 and jax.process_count() == 1 and condense is None:
            yield self._lone_input(inputs)
            return
        devices.require_same_on_hosts(jax.random.key_data(self.keys), inputs)
        tile = 1 if len(inputs) == 1 else backend.tile_size(inputs[0].size * self._swelling)
        chunk_size = _chunk_size(tile, len(self.keys))
        with progress_bar(description, len(inputs)) as bar:
            for start in range(0, len(inputs), chunk_size):
                chunk = inputs[start : start + chunk_size]
                results = self._rounds(devices.deal(chunk, tile))
                result = devices.collect(list(map(condense or _itself, results)), len(chunk))
                bar.update(len(chunk))
                yield result

    def _rounds(self, rounds: list[np.ndarray]) -> list[Output]:
        placed = self._on_every_device
        evaluate = devices.on_local_devices(_evaluate_groups)
        by_pass = [
            [evaluate((placed.model, drawn), tiles) for tiles in rounds] for drawn in placed.draws()
        ]
        if len(by_pass) == 1:
            return by_pass[0]
        return list(map(devices.on_each_device(_join_passes), zip(*by_pass, strict=True)))

    def _lone_input(self, inputs: np.ndarray) -> Output:
        """Unpadded, and on one device, which on a CPU may then use every core."""
        placed = self._on_one_device
        parts = [_evaluate_groups((placed.model, drawn), inputs) for drawn in placed.draws()]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=1), *parts)

    @cached_property
    def _on_every_device(self) -> _Placed:
        return _Placed(devices.replicate(self.model), self.keys)

    @cached_property
    def _on_one_device(self) -> _Placed:
        return _Placed(jax.device_put(self.model, jax.local_devices()[0]), self.keys)


def largest_foreign_batch(input_size: int) -> int:
    """A foreign model gets batches of the powers of two, from 2 up to this."""
    return max(2, power_of_two_below(min(_FOREIGN_NUMBERS // input_size, _FOREIGN_INPUTS)))


def _foreign_chunks(
    model: Model, keys: jax.Array, inputs: np.ndarray, description: str | None
) -> Iterator[Output]:
    most = min(largest_foreign_batch(inputs[0].size), CHUNK_DRAWS // len(keys))
    # A lone input is doubled, since a model that squeezes its output would lose the batch axis.
    tile = max(2, power_of_two_below(min(most, 2 * len(inputs) - 1)))
    with progress_bar(description, len(inputs)) as bar:
        for number, batch in enumerate(padded_tiles(inputs, tile)):
            count = min(tile, len(inputs) - number * tile)
            pieces = np.split(batch[:count], count) if model.runs_alone else [batch]
            draws = [
                join_rows(model.apply(key, piece) for piece in pieces)
                for key in np.asarray(jax.random.key_data(keys))
            ]
            bar.update(count)
            stacked = jax.tree.map(lambda *leaves: np.stack(leaves, axis=1), *draws)
            yield jax.tree.map(itemgetter(slice(count)), stacked)


def _chunk_size(tile: int, draws: int) -> int:
    """A whole number of rounds, each of which gives every device a tile."""
    round_size = tile * jax.device_count()
    wanted = min(_CHUNK_INPUTS, CHUNK_DRAWS // draws)
    return round_size * max(1, wanted // round_size)


def _passes(model: Model, keys: jax.Array) -> list[jax.Array]:
    """Keys of shape `(groups, draws)`: a pass is drawn at once, and a group evaluated at once."""
    group_size = _largest_divisor(len(keys), backend.draws_per_tile())
    one_group = _draw_groups.eval_shape(model, jax.ShapeDtypeStruct((1, group_size), keys.dtype))
    numbers_in_group = sum(leaf.size for leaf in jax.tree.leaves(one_group))
    groups_in_pass = _largest_divisor(len(keys) // group_size, DRAWN_NUMBERS // numbers_in_group)
    return list(keys.reshape(-1, groups_in_pass, group_size))


def _largest_divisor(number: int, most: int) -> int:
    candidates = range(1, min(number, most) + 1)
    return max((size for size in candidates if number % size == 0), default=1)


@jax.jit
def _draw_groups(model: Model, keys: jax.Array) -> Any:
    return jax.lax.map(jax.vmap(model.draw), keys)


def _evaluate(model: Model, drawn: Any, inputs: jax.Array) -> Output:
    # vmap leaves whatever precedes the first random layer unbatched, so it is computed once.
    over_inputs = model.apply if model.takes_batches else jax.vmap(model.apply, (None, 0))
    return jax.vmap(over_inputs, in_axes=(0, None), out_axes=1)(drawn, inputs)


def _without(
    apply: Callable[..., Output], drawn: Any, x: Any, *, fields: tuple[str, ...]
) -> Output:
    return apply(drawn, x)._replace(**dict.fromkeys(fields))


def _join_passes(parts: tuple[Output, ...]) -> Output:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves, axis=1), *parts)


@jax.jit
def _evaluate_groups(shared: tuple[Model, Any], inputs: Any) -> Output:
    model, groups = shared
    outputs = jax.lax.map(lambda drawn: _evaluate(model, drawn, inputs), groups)
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf.swapaxes(0, 1), 1, 3), outputs)
