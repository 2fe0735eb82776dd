"""A user's `torch.nn.Module`. A copy of it runs in evaluation mode, with only dropout on."""

import copy
import itertools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from bnnood.features.adapters.adapter import (
    Arguments,
    Batch,
    ForeignAdapter,
    ImageNeeds,
    Parameters,
    Wanted,
    channels_last,
    dropout_mask,
    returned_parts,
    role_of,
    shared_by_batch,
)
from bnnood.features.adapters.layers import HEADS, Layer, Role, Trace, input_of, numbered
from bnnood.runtime.errors import BnnoodError
from bnnood.runtime.tiles import row_count

_ROLES: dict[Role, tuple[type, ...]] = {
    "convolution": (nn.Conv1d, nn.Conv2d, nn.Conv3d),
    "dense": (nn.Linear,),
    "normalisation": (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.SyncBatchNorm),
}
_CHANNEL_DROPOUTS = (functional.dropout1d, functional.dropout2d, functional.dropout3d)
_ONE_AT_A_TIME = threading.Lock()
"""Hooks and PyTorch's generator are shared by all threads. One pass uses every core anyway."""


class TorchAdapter(ForeignAdapter):
    def __init__(self, module: nn.Module) -> None:
        self.given = _evaluation_copy(module)
        self.parameters = Parameters.of(self.given.forward)
        first = next((x for x in self.given.modules() if isinstance(x, nn.Conv2d)), None)
        side = getattr(getattr(self.given, "config", None), "image_size", None)
        self.image_needs = ImageNeeds(
            channels_first=True,
            channels=None if first is None else first.in_channels,
            size=(side, side) if isinstance(side, int) else None,
        )

    def preprocessor(self) -> Any:
        name = getattr(self.given, "name_or_path", None)
        if not name or "pixel_values" not in self.parameters.names:
            return None
        from transformers import AutoImageProcessor

        try:
            return AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
        except (OSError, ValueError):  # None was published, or it cannot be reached.
            return None

    def run(self, key: np.ndarray | None, batch: Batch, wants: Wanted) -> Trace:
        roles: dict[str, Role] = {}
        values = {}

        def record(path: str, layer: nn.Module, args: Any, result: Any) -> None:
            result = result[0] if isinstance(result, tuple) and result else result
            if not isinstance(result, torch.Tensor):
                return
            name = numbered(path, roles)
            role = roles[name] = role_of(layer, _ROLES) if args else "other"
            if wants(name, role):
                values[name] = _copied(result, role)
            if role in HEADS and wants(input_of(name), role):
                values[input_of(name)] = _copied(args[0], role)

        with _ONE_AT_A_TIME, ExitStack() as stack, torch.no_grad():
            for path, layer in itertools.islice(self.given.named_modules(), 1, None):
                stack.enter_context(layer.register_forward_hook(partial(record, path)))
            stack.enter_context(self._seeded(key))
            args, kwargs = self._as_tensors(batch)
            with _DropoutOn(key, row_count(batch)):
                returned = self.given(*args, **kwargs)
        parts = {name: _copied(x, "other") for name, x in returned_parts(returned).items()}
        return Trace([Layer(*layer) for layer in roles.items()], values | parts)

    @contextmanager
    def _seeded(self, key: np.ndarray | None) -> Iterator[None]:
        """A Bayesian layer draws its own weights, on its device, and they must follow the key."""
        seed = 0 if key is None else int(key[0]) << 32 | int(key[1])
        devices = {x.device for x in self.given.parameters() if x.device.type != "cpu"}
        with ExitStack() as stack:
            stack.enter_context(torch.random.fork_rng(devices=[]))
            torch.default_generator.manual_seed(seed)
            for device in devices:
                backend = torch.get_device_module(device)
                stack.callback(backend.set_rng_state, backend.get_rng_state(device), device)
                backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
            yield

    def _as_tensors(self, batch: Batch) -> Arguments:
        weights = (x for x in self.given.parameters() if x.is_floating_point())
        like = next(weights, torch.zeros(()))
        keeps_integers = isinstance(batch, Arguments) or any(
            isinstance(x, nn.Embedding | nn.EmbeddingBag) for x in self.given.modules()
        )

        def as_tensor(array: np.ndarray) -> torch.Tensor:
            tensor = torch.tensor(array, device=like.device)
            # Bytes stay bytes, so that a model that wants them normalised fails and is not misled.
            if array.dtype == np.uint8 or (array.dtype == bool and isinstance(batch, Arguments)):
                return tensor
            is_index = keeps_integers and array.dtype.kind in "iu"
            return tensor.long() if is_index else tensor.to(like.dtype)

        args, kwargs = jax.tree.map(as_tensor, Arguments.of(batch))
        tokens = kwargs.get("input_ids", args[0] if len(args) == 1 else None)
        return Arguments(args, self._attention_mask(tokens) | kwargs)

    def _attention_mask(self, tokens: Any) -> dict[str, torch.Tensor]:
        """A `transformers` model must be told which tokens are padding."""
        padding = getattr(getattr(self.given, "config", None), "pad_token_id", None)
        if padding is None or not torch.is_tensor(tokens) or tokens.is_floating_point():
            return {}
        takes_one = "attention_mask" in self.parameters.names
        return {"attention_mask": (tokens != padding).long()} if takes_one else {}


class _DropoutOn(torch.overrides.TorchFunctionMode):
    """Every input meets the same masks, whether a layer or a plain function drops out."""

    def __init__(self, key: np.ndarray | None, batch_size: int) -> None:
        super().__init__()
        self.key = key
        self.batch_size = batch_size
        self.numbers = itertools.count()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is not functional.dropout and func not in _CHANNEL_DROPOUTS:
            return func(*args, **kwargs)
        x = args[0]
        if not kwargs["p"]:
            return x
        shape = shared_by_batch(x.shape, self.batch_size)
        if func in _CHANNEL_DROPOUTS:
            shape = (x.shape[1],) + (1,) * (x.ndim - 2)
        return x * x.new_tensor(dropout_mask(self.key, next(self.numbers), shape, kwargs["p"]))


def _evaluation_copy(module: Any) -> nn.Module:
    """The user's own keeps its mode, and may go on training."""
    module = getattr(module, "_orig_mod", module)  # What `torch.compile` wraps.
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        module = module.module
    if any(isinstance(layer, torch.jit.ScriptModule) for layer in module.modules()):
        raise BnnoodError(
            "A TorchScript model hides its layers. Pass the module that it was made from, or "
            "export it to ONNX."
        )
    # A tensor with a history, as weight norm keeps, cannot be copied as it is.
    held = (x for layer in module.modules() for x in vars(layer).values())
    copies = {id(x): x.detach().clone() for x in held if torch.is_tensor(x) and not x.is_leaf}
    try:
        return copy.deepcopy(module, copies).eval()
    except (TypeError, RuntimeError, NotImplementedError) as error:
        raise BnnoodError(
            f"The model cannot be copied and put in evaluation mode ({error}). Pass a plain "
            "torch.nn.Module, or export it to ONNX."
        ) from error


def _copied(tensor: torch.Tensor, role: Role) -> np.ndarray:
    """A later layer may work in place."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    return channels_last(tensor.to("cpu", dtype, copy=True).numpy(force=True), role)
