"""A user's ONNX file, run by ONNX Runtime on the CPU."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from bnnood.features.adapters import onnx_graph
from bnnood.features.adapters.adapter import (
    RETURNED,
    Adapter,
    ImageNeeds,
    Layers,
    Trace,
    channels_last,
    dropout_mask,
    shared_by_batch,
)
from bnnood.features.adapters.reading import foreign_failure, foreign_model
from bnnood.nn.sampler import Model
from bnnood.runtime.errors import BnnoodError, import_extra
from bnnood.runtime.storage import PathLike
from bnnood.runtime.tiles import padded_tiles

_ERRORS_ONLY = 4
"""ONNX Runtime's quietest level. Its errors reach us as exceptions too."""


class OnnxAdapter(Adapter):
    def __init__(self, path: PathLike) -> None:
        self.given = self.path = str(Path(path).expanduser().absolute())
        self.proto = onnx_graph.read_model(Path(self.path))
        self.runtime = import_extra("onnxruntime", "onnx")
        self.input_name, self.dtype, self.shape = _only_input(self.proto.graph, self.path)
        self.dropouts = onnx_graph.evaluation_mode(self.proto)
        self.layers, self.tensors = onnx_graph.find_layers(self.proto.graph)
        self.image_needs = _image_needs(self.shape, self.dtype)
        self.mask_shapes: list[tuple[int, ...]] | None = None

    def trace(self, batch: np.ndarray, also: Collection[str]) -> Trace:
        names = [
            name
            for name, tensor in self.tensors.items()
            if tensor.role != "other" or name in also or name.split(".")[0] == RETURNED
        ]
        with foreign_failure(batch):
            session = self._session([self.tensors[name].name for name in names])
            return Trace(self.layers, self._values(session, None, batch, names))

    def model(self, layers: Layers) -> Model:
        names = sorted(layers.names() & self.tensors.keys())
        wanted = [self.tensors[name].name for name in names]
        session = self._session(wanted + [dropout.source for dropout in self.dropouts])
        return foreign_model(lambda key, batch, _: self._values(session, key, batch, names), layers)

    def _session(self, wanted: list[str]) -> Any:
        graph = self.proto.graph
        del graph.output[:]
        for name in dict.fromkeys(wanted):
            graph.output.add(name=name)
        options = self.runtime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        # Idle threads would spin, and take the cores from the work between two batches.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            data = self.proto.SerializeToString()
            return self.runtime.InferenceSession(data, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no other class.
            raise BnnoodError(
                f"ONNX Runtime cannot load {self.path} ({error}). Upgrade it, or export again."
            ) from error

    def _values(
        self, session: Any, key: np.ndarray | None, batch: np.ndarray, names: list[str]
    ) -> dict[str, np.ndarray]:
        """A graph that was exported for one size of batch gets the inputs in pieces of that."""
        tensors = [self.tensors[name] for name in names]
        wanted = list(dict.fromkeys(tensor.name for tensor in tensors))
        size = (self.shape[0] if self.shape else None) or len(batch)
        pieces = []
        for piece in padded_tiles(self._as_input(batch), size):
            feed = {self.input_name: piece} | self._masks(session, key, piece)
            pieces.append(dict(zip(wanted, session.run(wanted, feed), strict=True)))
        values = {}
        for name, tensor in zip(names, tensors, strict=True):
            parts = [piece[tensor.name] for piece in pieces]
            if isinstance(parts[0], np.ndarray) and parts[0].dtype.kind in "biuf":
                joined = np.concatenate([np.atleast_1d(part) for part in parts])
                kept = len(joined) * len(batch) // (size * len(pieces))
                values[name] = channels_last(joined[:kept], tensor.role)
        return values

    def _masks(self, session: Any, key: np.ndarray | None, piece: np.ndarray) -> dict[str, Any]:
        masks = {dropout.mask: np.ones(1, np.float32) for dropout in self.dropouts}
        if key is None or not masks:
            return masks
        if self.mask_shapes is None:
            sources = [dropout.source for dropout in self.dropouts]
            thinned = session.run(sources, {self.input_name: piece} | masks)
            self.mask_shapes = [shared_by_batch(x.shape, len(piece)) for x in thinned]
        return {
            dropout.mask: dropout_mask(key, number, self.mask_shapes[number], dropout.rate)
            for number, dropout in enumerate(self.dropouts)
        }

    def _as_input(self, batch: np.ndarray) -> np.ndarray:
        """Bytes stay bytes, so that a model that wants them normalised fails and is not misled."""
        expected = self.shape[1:]
        is_fitting = len(expected) == batch.ndim - 1 and all(
            wanted in (None, found) for wanted, found in zip(expected, batch.shape[1:], strict=True)
        )
        if self.shape and not is_fitting:
            raise ValueError(f"it takes the shape {expected}".replace("None", "any"))
        if self.dtype.kind in "iu" and batch.dtype.kind == "f":
            if not np.allclose(batch, np.rint(batch), atol=1e-3):
                raise ValueError(f"it takes whole numbers, as {self.dtype}")
            return np.rint(batch).astype(self.dtype)
        return batch if batch.dtype == np.uint8 else batch.astype(self.dtype)


def _only_input(graph: Any, path: str) -> tuple[str, np.dtype, tuple[int | None, ...]]:
    """Its name, its type, and its shape with None for an axis of any length."""
    weights = {weight.name for weight in graph.initializer}
    inputs = [given for given in graph.input if given.name not in weights]
    if len(inputs) != 1 or not inputs[0].type.tensor_type.elem_type:
        raise BnnoodError(
            f"{path} takes the inputs {', '.join(given.name for given in inputs)}, and bnnood "
            "gives it one array. Export it with one, or give its outputs as an .npz."
        )
    kind = inputs[0].type.tensor_type
    dtype = import_extra("onnx", "onnx").helper.tensor_dtype_to_np_dtype(kind.elem_type)
    shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in kind.shape.dim)
    return inputs[0].name, dtype, shape


def _image_needs(shape: tuple[int | None, ...], dtype: np.dtype) -> ImageNeeds:
    if len(shape) != 4:
        return ImageNeeds(channels_first=True)
    channels_first = shape[3] not in (1, 3)
    channels, height, width = shape[1:] if channels_first else (shape[3], *shape[1:3])
    size = (height, width) if height and width else None
    return ImageNeeds(channels_first, channels, size, takes_bytes=dtype == np.uint8)
