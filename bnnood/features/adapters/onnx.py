"""A user's ONNX file, run by ONNX Runtime on the CPU, in evaluation mode with only dropout on."""

import math
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.features.adapters.adapter import (
    Arguments,
    Batch,
    ForeignAdapter,
    ImageNeeds,
    Parameters,
    Wanted,
    channels_last,
    dropout_mask,
    shared_by_batch,
)
from bnnood.features.adapters.layers import HEADS, RETURNED, Layer, Role, Trace, input_of, numbered
from bnnood.features.adapters.onnx_file import Input, inputs_of, new_session, read_model
from bnnood.runtime.errors import BnnoodError, import_extra
from bnnood.runtime.storage import PathLike
from bnnood.runtime.tiles import padded_tiles, row_count

_CONVOLUTIONS = ("Conv", "ConvInteger", "FusedConv")
_INTEGER_PRODUCTS = ("ConvInteger", "MatMulInteger")
_PRODUCTS = ("MatMul", "MatMulInteger", "DynamicQuantizeMatMul", "MatMulNBits")
_COPIES = ("Identity", "Transpose", "Reshape", "DequantizeLinear")


class Dropout(NamedTuple):
    source: str
    """The tensor that it thins."""
    mask: str
    """The input of the graph that it is now multiplied by."""
    rate: float


class OnnxAdapter(ForeignAdapter):
    def __init__(self, path: PathLike) -> None:
        self.given = self.path = str(Path(path).expanduser().absolute())
        self.proto = read_model(Path(self.path))
        self.inputs = inputs_of(self.proto.graph, self.path)
        self.parameters = Parameters(tuple(self.inputs), tuple(self.inputs))
        self.dropouts = _evaluation_mode(self.proto)
        self.layers, self.tensors = _find_layers(self.proto.graph)
        self.first_input = next(iter(self.inputs.values()))
        self.image_needs = _image_needs(self.first_input.shape, self.first_input.dtype)
        self.mask_shapes: dict[Any, list[tuple[int, ...]]] = {}
        self._session = lru_cache(maxsize=1)(partial(new_session, self.proto, self.path))

    def run(self, key: np.ndarray | None, batch: Batch, wants: Wanted) -> Trace:
        """A graph that was exported for one size of batch gets the inputs in pieces of that."""
        tensors = {name: x for name, x in self.tensors.items() if wants(name, x.role)}
        wanted = sorted({tensor.name for tensor in tensors.values()})
        session = self._session(*wanted, *(dropout.source for dropout in self.dropouts))
        count = row_count(batch)
        size = self.first_input.batch_size or count
        pieces = []
        for piece in padded_tiles(self._feed(batch), size):
            feed = piece | self._masks(session, key, piece)
            pieces.append(dict(zip(wanted, session.run(wanted, feed), strict=True)))
        values = {}
        for name, tensor in tensors.items():
            parts = [piece[tensor.name] for piece in pieces]
            if isinstance(parts[0], np.ndarray) and parts[0].dtype.kind in "biuf":
                joined = np.concatenate([np.atleast_1d(part) for part in parts])
                kept = len(joined) * count // (size * len(pieces))
                values[name] = channels_last(joined[:kept], tensor.role)
        return Trace(self.layers, values)

    def _masks(self, session: Any, key: np.ndarray | None, piece: dict[str, Any]) -> dict[str, Any]:
        shapes = tuple(array.shape[1:] for array in piece.values())
        if self.dropouts and shapes not in self.mask_shapes:
            masks = {dropout.mask: np.ones(1, np.float32) for dropout in self.dropouts}
            thinned = session.run([dropout.source for dropout in self.dropouts], piece | masks)
            self.mask_shapes[shapes] = [shared_by_batch(x.shape, row_count(piece)) for x in thinned]
        return {
            dropout.mask: dropout_mask(key, number, self.mask_shapes[shapes][number], dropout.rate)
            for number, dropout in enumerate(self.dropouts)
        }

    def _feed(self, batch: Batch) -> dict[str, np.ndarray]:
        args, kwargs = Arguments.of(batch)
        arrays = dict(zip(self.inputs, args, strict=False)) | kwargs
        if arrays.keys() != self.inputs.keys():
            raise BnnoodError(
                f"{self.path} takes the inputs {', '.join(self.inputs)}. Give them all, as a "
                "dictionary or an .npz with those names, or as a tuple."
            )
        return {name: _as_input(array, self.inputs[name]) for name, array in arrays.items()}


def _as_input(batch: np.ndarray, declared: Input) -> np.ndarray:
    """Bytes stay bytes, so that a model that wants them normalised fails and is not misled."""
    expected = declared.shape[1:]
    is_fitting = len(expected) == batch.ndim - 1 and all(
        wanted in (None, found) for wanted, found in zip(expected, batch.shape[1:], strict=True)
    )
    if declared.shape and not is_fitting:
        raise ValueError(f"it takes the shape {expected}".replace("None", "any"))
    if declared.dtype.kind in "iu" and batch.dtype.kind == "f":
        if not np.allclose(batch, np.rint(batch), atol=1e-3):
            raise ValueError(f"it takes whole numbers, as {declared.dtype}")
        return np.rint(batch).astype(declared.dtype)
    is_misleading = batch.dtype == np.uint8 and declared.dtype.kind == "f"
    return batch if is_misleading else batch.astype(declared.dtype)


def _image_needs(shape: tuple[int | None, ...], dtype: np.dtype) -> ImageNeeds:
    if len(shape) != 4:
        return ImageNeeds(channels_first=True)
    channels_first = shape[3] not in (1, 3)
    channels, height, width = shape[1:] if channels_first else (shape[3], *shape[1:3])
    size = (height, width) if height and width else None
    return ImageNeeds(channels_first, channels, size, takes_bytes=dtype == np.uint8)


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
    readers = {(source, node.op_type): node for node in graph.node for source in node.input}
    unquantised = {
        x.output[0]: x.input[0] for x in graph.node if x.op_type == "DynamicQuantizeLinear"
    }
    layers = []
    tensors: dict[str, Layer] = {}
    for node in (node for node in graph.node if node.output[0] not in constants):
        layer = Layer(numbered(node.name or node.output[0], tensors), _role(node, constants))
        layers.append(layer)
        output = node.output[0] if layer.role == "other" else _finished(node, readers, constants)
        tensors[layer.name] = Layer(output, layer.role)
        if layer.role in HEADS:
            source = unquantised.get(node.input[0], node.input[0])
            tensors[input_of(layer.name)] = Layer(source, layer.role)
        if node.output[0] not in tensors:
            layers.append(Layer(node.output[0], "other"))
    for node in graph.node:
        tensors.setdefault(node.output[0], Layer(node.output[0], "other"))
    for output in graph.output:
        is_alone = len(graph.output) == 1 and output.name != "logits"
        name = RETURNED if is_alone else f"{RETURNED}.{output.name}"
        tensors[name] = Layer(output.name, "other")
    return layers, tensors


def _finished(node: Any, readers: dict[tuple[str, str], Any], constants: dict[str, Any]) -> str:
    """A layer's output, after any nodes that scale it back from integers and add its bias."""
    steps = ["Cast", "Mul"] if node.op_type in _INTEGER_PRODUCTS else []
    steps += ["Add"] if node.op_type in (*_PRODUCTS, *_INTEGER_PRODUCTS) else []
    output = node.output[0]
    for step in steps:
        reader = readers.get((output, step))
        if reader is None:
            break
        if step != "Add" or constants.keys() & set(reader.input):
            output = reader.output[0]
    return output


def _constants(graph: Any) -> dict[str, Any]:
    """By name. Exporters pass a weight that is shared or transposed through a node of its own."""
    constants = {weight.name: weight for weight in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            constants[node.output[0]] = node.attribute[0].t
        elif node.op_type in _COPIES and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
    return constants


def _role(node: Any, constants: dict[str, Any]) -> Role:
    if node.op_type in _CONVOLUTIONS:
        kernel = constants.get(node.input[1])
        is_pointwise = kernel is not None and math.prod(kernel.dims[2:]) == 1
        return "pointwise" if is_pointwise else "convolution"
    if node.op_type == "Gemm" or (node.op_type in _PRODUCTS and node.input[1] in constants):
        return "dense"
    return "normalisation" if node.op_type == "BatchNormalization" else "other"


def _rate(node: Any, constants: dict[str, Any]) -> float:
    if len(node.input) > 1 and node.input[1] in constants:
        return import_extra("onnx", "onnx").numpy_helper.to_array(constants[node.input[1]]).item()
    return next((x.f for x in node.attribute if x.name == "ratio"), 0.5)
