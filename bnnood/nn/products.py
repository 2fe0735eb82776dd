"""Matrix products of factors rounded to bfloat16, which some hardware does twice as fast.

A detector keeps the precision that it was fitted in. Hardware without bfloat16 then rounds the
factors likewise, so that new inputs meet the same noise as the calibration inputs did.
"""

import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from bnnood.runtime import backend
from bnnood.runtime.errors import BnnoodError

PRECISIONS = ("float32", "bfloat16")


class Products(NamedTuple):
    is_rounded: bool = False
    dtype: str = "float32"
    """What the hardware is given. The products are summed in float32 either way."""

    def stored(self, kernel: np.ndarray) -> np.ndarray:
        """With a row for each output, which a CPU multiplies faster."""
        rows = np.ascontiguousarray(kernel.T)
        return rows.astype(jnp.bfloat16).astype(self.dtype) if self.is_rounded else rows

    def multiply(self, left: jax.Array, right: jax.Array) -> jax.Array:
        return self.multiply_by_stored(left, self._factor(right).T)

    def multiply_by_stored(self, left: jax.Array, stored: jax.Array) -> jax.Array:
        return jnp.inner(self._factor(left), stored, preferred_element_type=jnp.float32)

    def _factor(self, x: jax.Array) -> jax.Array:
        if self.is_rounded and self.dtype == "float32":
            # XLA would drop a conversion there and back.
            return jax.lax.reduce_precision(x, exponent_bits=8, mantissa_bits=7)
        return x.astype(self.dtype)


def products_in(precision: str) -> Products:
    if precision == "float32":
        return Products()
    return Products(True, "bfloat16" if backend.multiplies_bfloat16() else "float32")


def precision_to_fit_in() -> str:
    """The faster one here, unless `BNNOOD_PRECISION` names another."""
    named = os.environ.get("BNNOOD_PRECISION", "").strip().lower()
    if named and named not in PRECISIONS:
        raise BnnoodError(f"BNNOOD_PRECISION is {named!r}. Set it to float32 or bfloat16.")
    return named or ("bfloat16" if backend.multiplies_bfloat16() else "float32")
