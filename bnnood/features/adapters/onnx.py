"""A user's ONNX file, run by ONNX Runtime on the CPU, in evaluation mode with only dropout on."""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.features.adapters.adapter import (
    ForeignAdapter,
    ImageNeeds,
    Wanted,
    channels_last,
    dropout_mask,
    shared_by_batch,
)
from bnnood.features.adapters.layers import HEADS, RETURNED, Layer, Role, Trace, input_of, numbered
from bnnood.runtime.checks import sizes_apart
from bnnood.runtime.errors import BnnoodError, import_extra
from bnnood.runtime.storage import PathLike
from bnnood.runtime.tiles import padded_tiles

MAX_MODEL_BYTES = 2**31
"""What a protocol buffer can hold."""
_ERRORS_ONLY = 4
"""ONNX Runtime's quietest level. Its errors reach us as exceptions too."""


class Dropout(NamedTuple):
    source: str
    """The tensor that it thins."""
    mask: str
    """The input of the graph that it is now multiplied by."""
    rate: float


class OnnxAdapter(ForeignAdapter):
    def __init__(self, path: PathLike) -> None:
        self.given = self.path = str(Path(path).expanduser().absolute())
        self.proto = _read_model(Path(self.path))
        self.runtime = import_extra("onnxruntime", "onnx")
        self.input_name, self.dtype, self.shape = _only_input(self.proto.graph, self.path)
        self.dropouts = _evaluation_mode(self.proto)
        self.layers, self.tensors = _find_layers(self.proto.graph)
        self.image_needs = _image_needs(self.shape, self.dtype)
        self.mask_shapes: list[tuple[int, ...]] = []
        self._session = lru_cache(maxsize=1)(self._new_session)

    def run(self, key: np.ndarray, batch: np.ndarray, wants: Wanted) -> Trace:
        """A graph that was exported for one size of batch gets the inputs in pieces of that."""
        tensors = {name: x for name, x in self.tensors.items() if wants(name, x.role)}
        wanted = sorted({tensor.name for tensor in tensors.values()})
        session = self._session(*wanted, *(dropout.source for dropout in self.dropouts))
        size = (self.shape[0] if self.shape else None) or len(batch)
        pieces = []
        for piece in padded_tiles(self._as_input(batch), size):
            feed = {self.input_name: piece} | self._masks(session, key, piece)
            pieces.append(dict(zip(wanted, session.run(wanted, feed), strict=True)))
        values = {}
        for name, tensor in tensors.items():
            parts = [piece[tensor.name] for piece in pieces]
            if isinstance(parts[0], np.ndarray) and parts[0].dtype.kind in "biuf":
                joined = np.concatenate([np.atleast_1d(part) for part in parts])
                kept = len(joined) * len(batch) // (size * len(pieces))
                values[name] = channels_last(joined[:kept], tensor.role)
        return Trace(self.layers, values)

    def _new_session(self, *wanted: str) -> Any:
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

    def _masks(self, session: Any, key: np.ndarray, piece: np.ndarray) -> dict[str, Any]:
        if self.dropouts and not self.mask_shapes:
            masks = {dropout.mask: np.ones(1, np.float32) for dropout in self.dropouts}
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


def _read_model(path: Path) -> Any:
    if path.suffix.lower() != ".onnx":
        raise BnnoodError(
            f"{path} is not an .onnx file, and a checkpoint is never unpickled. Export the model "
            "with torch.onnx.export. Or, in Python: Pass an nnx module, a linen (module, "
            "variables) pair, or a torch.nn.Module."
        )
    if not path.is_file():
        raise BnnoodError(f"There is no ONNX file at {path}. Give its path as --model (model=).")
    onnx = import_extra("onnx", "onnx")
    _require_size(path, path.stat().st_size)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
        numbers = sum(math.prod(weight.dims) for weight in model.graph.initializer)
        _require_size(path, 4 * numbers)
        onnx.load_external_data_for_model(model, str(path.parent))
    except BnnoodError:
        raise
    except Exception as error:  # Protobuf and onnx each have errors of their own.
        raise BnnoodError(
            f"{path} is damaged, is not ONNX, or lacks its .data file ({error}). Export it again."
        ) from error
    if not model.graph.node:
        raise BnnoodError(f"{path} holds no ONNX graph. Export it again.")
    return model


def _evaluation_mode(model: Any) -> list[Dropout]:
    """Change the graph, so that a result depends on one input and on the masks alone."""
    helper = import_extra("onnx", "onnx").helper
    constants = _constants(model.graph)
    used = {name for node in model.graph.node for name in node.input}
    dropouts: list[Dropout] = []
    nodes = []
    for node in model.graph.node:
        if node.op_type == "BatchNormalization":
            kept = [x for x in node.attribute if x.name != "training_mode"]
            node = helper.make_node(node.op_type, node.input, node.output[:1], node.name)
            node.attribute.extend(kept)
        elif node.op_type == "Dropout" and not used & set(node.output[1:]):
            dropout = Dropout(node.input[0], f"bnnood mask {len(dropouts)}", _rate(node, constants))
            dropouts.append(dropout)
            model.graph.input.append(helper.make_tensor_value_info(dropout.mask, 1, None))
            node = helper.make_node("Mul", dropout[:2], node.output[:1], node.name)
        nodes.append(type(node).FromString(node.SerializeToString()))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return dropouts


def _find_layers(graph: Any) -> tuple[list[Layer], dict[str, Layer]]:
    """The layers, each named after its node, and the graph's tensor for each name in a trace."""
    constants = _constants(graph)
    biased = {
        source: node.output[0]
        for node in graph.node
        if node.op_type == "Add" and constants.keys() & set(node.input)
        for source in node.input
    }
    layers = []
    tensors: dict[str, Layer] = {}
    for node in (node for node in graph.node if node.output[0] not in constants):
        layer = Layer(numbered(node.name or node.output[0], tensors), _role(node, constants))
        layers.append(layer)
        output = node.output[0]
        is_unfinished = node.op_type == "MatMul" and layer.role == "dense"
        tensors[layer.name] = Layer(
            biased.get(output, output) if is_unfinished else output, layer.role
        )
        if layer.role in HEADS:
            tensors[input_of(layer.name)] = Layer(node.input[0], layer.role)
    for node in graph.node:
        tensors.setdefault(node.output[0], Layer(node.output[0], "other"))
    for output in graph.output:
        is_alone = len(graph.output) == 1 and output.name != "logits"
        name = RETURNED if is_alone else f"{RETURNED}.{output.name}"
        tensors[name] = Layer(output.name, "other")
    return layers, tensors


def _constants(graph: Any) -> dict[str, Any]:
    """By name. Exporters pass a weight that is shared or transposed through a node of its own."""
    constants = {weight.name: weight for weight in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            constants[node.output[0]] = node.attribute[0].t
        elif node.op_type in ("Identity", "Transpose") and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    return constants


def _role(node: Any, constants: dict[str, Any]) -> Role:
    if node.op_type == "Conv":
        kernel = constants.get(node.input[1])
        is_pointwise = kernel is not None and math.prod(kernel.dims[2:]) == 1
        return "pointwise" if is_pointwise else "convolution"
    if node.op_type == "Gemm" or (node.op_type == "MatMul" and node.input[1] in constants):
        return "dense"
    return "normalisation" if node.op_type == "BatchNormalization" else "other"


def _rate(node: Any, constants: dict[str, Any]) -> float:
    if len(node.input) > 1 and node.input[1] in constants:
        return import_extra("onnx", "onnx").numpy_helper.to_array(constants[node.input[1]]).item()
    return next((x.f for x in node.attribute if x.name == "ratio"), 0.5)


def _require_size(path: Path, size: int) -> None:
    if size >= MAX_MODEL_BYTES:
        found, limit = sizes_apart(size + 1, MAX_MODEL_BYTES)
        raise BnnoodError(
            f"{path} takes {found}, over the limit of {limit}. Compute its outputs yourself, and "
            "give them as a bnnood.Output or an .npz."
        )
