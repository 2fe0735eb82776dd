"""Variational linen layers and the sampler. See docs/building-blocks.md."""

from bnnood.nn.layers import VariationalConv, VariationalDense
from bnnood.nn.posterior import draw_weights, posterior_kl
from bnnood.nn.sampler import sample

__all__ = ["VariationalConv", "VariationalDense", "draw_weights", "posterior_kl", "sample"]
