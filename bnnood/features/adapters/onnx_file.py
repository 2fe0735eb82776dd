"""Reading an ONNX file, and giving it to ONNX Runtime."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bnnood.runtime.checks import sizes_apart
from bnnood.runtime.errors import BnnoodError, import_extra

MAX_MODEL_BYTES = 2**31
"""What a protocol buffer can hold."""
_ERRORS_ONLY = 4
"""ONNX Runtime's quietest level. Its errors reach us as exceptions too."""


class Input(NamedTuple):
    dtype: np.dtype
    shape: tuple[int | None, ...]
    """With None for an axis of any length."""

    @property
    def batch_size(self) -> int | None:
        return self.shape[0] if self.shape else None


def read_model(path: Path) -> Any:
    if path.suffix.lower() != ".onnx":
        raise BnnoodError(
            f"{path} is not an .onnx file, and a checkpoint is never unpickled. Export the model "
            "with torch.onnx.export. Or, in Python: Pass an nnx module, a linen (module, "
            "variables) pair, a torch.nn.Module, or a scikit-learn classifier."
        )
    if not path.is_file():
        raise BnnoodError(f"There is no ONNX file at {path}. Give its path as --model (model=).")
    onnx = import_extra("onnx", "onnx")
    import_extra("onnxruntime", "onnx")
    _require_size(path, path.stat().st_size)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # Protobuf and onnx each have errors of their own.
        raise BnnoodError(
            f"{path} is damaged, or is not ONNX ({error}). Export it again."
        ) from error
    if not model.graph.node:
        raise BnnoodError(f"{path} holds no ONNX graph. Export it again.")
    dtype_of = onnx.helper.tensor_dtype_to_np_dtype
    weights = model.graph.initializer
    _require_size(path, sum(math.prod(x.dims) * dtype_of(x.data_type).itemsize for x in weights))
    try:
        _load_external_data(model, path)
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise BnnoodError(
            f"The weights of {path} are in another file, which cannot be read ({error}). Put a "
            "whole copy of it beside the model: a link may lead only to the model's own folder."
        ) from error
    return model


def inputs_of(graph: Any, path: str) -> dict[str, Input]:
    dtype_of = import_extra("onnx", "onnx").helper.tensor_dtype_to_np_dtype
    weights = {weight.name for weight in graph.initializer}
    kinds = {x.name: x.type.tensor_type for x in graph.input if x.name not in weights}
    if not kinds or not all(kind.elem_type for kind in kinds.values()):
        raise BnnoodError(
            f"{path} takes something other than arrays. Export it again, or give its outputs as "
            "an .npz."
        )
    return {
        name: Input(
            dtype_of(kind.elem_type), tuple(max(x.dim_value, 0) or None for x in kind.shape.dim)
        )
        for name, kind in kinds.items()
    }


def new_session(model: Any, path: str, *outputs: str) -> Any:
    """`outputs` may be any of the graph's tensors, and replace its own."""
    runtime = import_extra("onnxruntime", "onnx")
    del model.graph.output[:]
    for name in dict.fromkeys(outputs):
        model.graph.output.add(name=name)
    options = runtime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    # Idle threads would spin, and take the cores from the work between two batches.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return runtime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
    except Exception as error:  # ONNX Runtime's errors share no other class.
        raise BnnoodError(
            f"ONNX Runtime cannot load {path} ({error}). Upgrade it, or export again."
        ) from error


def _load_external_data(model: Any, path: Path) -> None:
    """onnx follows no link, lest a model read other files. But a hub's cache is made of links.

    So one is followed if it leads to the folder that the model itself really lies in.
    """
    real_folder = path.resolve().parent
    tensors = [*model.graph.initializer, *(x.t for n in model.graph.node for x in n.attribute)]
    locations = [x for tensor in tensors for x in tensor.external_data if x.key == "location"]
    files = [(path.parent / location.value).resolve() for location in locations]
    folder = path.parent.resolve()
    if all(file.parent == real_folder for file in files):
        folder = real_folder
        for location, file in zip(locations, files, strict=True):
            location.value = file.name
    elif not any(file.exists() for file in files):
        folder = real_folder  # Only the model was linked to.
    import_extra("onnx", "onnx").load_external_data_for_model(model, str(folder))


def _require_size(path: Path, size: int) -> None:
    if size >= MAX_MODEL_BYTES:
        found, limit = sizes_apart(size + 1, MAX_MODEL_BYTES)
        raise BnnoodError(
            f"{path} takes {found}, over the limit of {limit}. Compute its outputs yourself, and "
            "give them as a bnnood.Output or an .npz."
        )
