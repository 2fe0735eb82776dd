"""The user's own model, whatever its framework. Each framework is imported on first use."""

import os
import sys
from typing import Any

from bnnood.features.adapters.adapter import Adapter
from bnnood.runtime.errors import BnnoodError


def adapt(model: Any) -> Adapter:
    torch = sys.modules.get("torch")  # Whoever has such a model has imported it.
    if torch is not None and isinstance(model, torch.nn.Module):
        from bnnood.features.adapters.pytorch import TorchAdapter

        return TorchAdapter(model)
    if isinstance(model, str | os.PathLike):
        from bnnood.features.adapters.onnx import OnnxAdapter

        return OnnxAdapter(model)
    if callable(model) or (isinstance(model, tuple) and len(model) == 2 and callable(model[0])):
        from bnnood.features.adapters.flax import adapt_jax

        return adapt_jax(model)
    raise BnnoodError(
        f"model is a {type(model).__name__}. Pass an nnx module, a linen (module, variables) "
        "pair, a torch.nn.Module, a fitted scikit-learn classifier, the path of an ONNX file, "
        "or a function f(key, x)."
    )
