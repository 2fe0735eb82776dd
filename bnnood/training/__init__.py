"""The ELBO, and the loop that minimises any loss on all devices. See docs/building-blocks.md."""

from typing import TYPE_CHECKING

from bnnood.runtime.exports import lazy_exports

if TYPE_CHECKING:
    from bnnood.training.loop import train
    from bnnood.training.variational import elbo

__all__ = ["elbo", "train"]

# Scoring imports this package too, and need not wait for optax.
__getattr__ = lazy_exports(__name__, {"elbo": "variational", "train": "loop"})


def __dir__() -> list[str]:
    return __all__
