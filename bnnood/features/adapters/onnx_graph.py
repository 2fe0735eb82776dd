"""An ONNX graph: its layers, and the changes that put it in evaluation mode with dropout on."""

import math
from pathlib import Path
from typing import Any, NamedTuple

from bnnood.features.adapters.adapter import HEADS, RETURNED, Layer, Role, input_of, numbered
from bnnood.runtime.checks import sizes_apart
from bnnood.runtime.errors import BnnoodError, import_extra

MAX_MODEL_BYTES = 2**31
"""What a protocol buffer can hold."""


class Dropout(NamedTuple):
    source: str
    """The tensor that it thins."""
    mask: str
    """The input of the graph that it is now multiplied by."""
    rate: float


class Tensor(NamedTuple):
    name: str
    """In the graph."""
    role: Role


def read_model(path: Path) -> Any:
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


def evaluation_mode(model: Any) -> list[Dropout]:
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


def find_layers(graph: Any) -> tuple[list[Layer], dict[str, Tensor]]:
    """The layers, each named after its node, and the tensor behind each name in a trace."""
    constants = _constants(graph)
    biased = {
        source: node.output[0]
        for node in graph.node
        if node.op_type == "Add" and constants.keys() & set(node.input)
        for source in node.input
    }
    layers = []
    tensors: dict[str, Tensor] = {}
    for node in (node for node in graph.node if node.output[0] not in constants):
        layer = Layer(numbered(node.name or node.output[0], tensors), _role(node, constants))
        layers.append(layer)
        output = node.output[0]
        is_unfinished = node.op_type == "MatMul" and layer.role == "dense"
        tensors[layer.name] = Tensor(
            biased.get(output, output) if is_unfinished else output, layer.role
        )
        if layer.role in HEADS:
            tensors[input_of(layer.name)] = Tensor(node.input[0], layer.role)
    for node in graph.node:
        tensors.setdefault(node.output[0], Tensor(node.output[0], "other"))
    for output in graph.output:
        is_alone = len(graph.output) == 1 and output.name != "logits"
        tensors[RETURNED if is_alone else f"{RETURNED}.{output.name}"] = Tensor(
            output.name, "other"
        )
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
