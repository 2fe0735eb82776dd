"""One small network with the same weights, in Flax and as an ONNX file. Peers add PyTorch's."""

import flax.linen as nn
import numpy as np
import onnx
from onnx import helper, numpy_helper
from synthetic import static, stripes

SIDE = 12
BYTES = [stripes(120, seed=0)[0], stripes(60, seed=1)[0]]
BYTES.append(np.concatenate([stripes(7, seed=2)[0], static(4, seed=0)]))
"""Images to fit, to calibrate and to score. The last four are outliers."""
_rng = np.random.default_rng(0)
WEIGHTS = {
    name: _rng.normal(0, scale, shape).astype(np.float32)
    for name, shape, scale in [
        ("first", (3, 3, 3, 4), 0.3),
        ("second", (3, 3, 4, 6), 0.3),
        ("head", (6, 2), 1),
        ("head_bias", (2,), 1),
        ("shift", (4,), 0.3),
        ("mean", (4,), 0.3),
    ]
}
WEIGHTS |= {"gain": np.float32([1, 2, -1, 0.5]), "variance": np.float32([2, 1, 0.5, 3])}


class Twin(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(4, (3, 3), use_bias=False, name="first")(x)
        x = nn.relu(nn.BatchNorm(use_running_average=True, name="norm")(x))
        x = nn.relu(nn.Conv(6, (3, 3), use_bias=False, name="second")(x))
        return nn.Dense(2, name="head")(x.mean(axis=(1, 2)))


def flax_twin():
    params = {name: {"kernel": WEIGHTS[name]} for name in ("first", "second", "head")}
    params["head"]["bias"] = WEIGHTS["head_bias"]
    params["norm"] = {"scale": WEIGHTS["gain"], "bias": WEIGHTS["shift"]}
    statistics = {"norm": {"mean": WEIGHTS["mean"], "var": WEIGHTS["variance"]}}
    return Twin(), {"params": params, "batch_stats": statistics}


def onnx_twin(path, batch="batch", side=SIDE, last="Identity", dropout=None):
    def node(kind, inputs, name, **attributes):
        return helper.make_node(kind, inputs, [f"{name}_out"], name, **attributes)

    weights = WEIGHTS | {x: WEIGHTS[x].transpose(3, 2, 0, 1) for x in ("first", "second")}
    weights |= {"rate": np.float32(dropout or 0), "training": np.bool_(True)}
    thinning = ["flat_out", "rate", "training"] if dropout else ["flat_out"]
    nodes = [
        node("Conv", ["images", "first"], "conv1", pads=[1] * 4),
        node("BatchNormalization", ["conv1_out", "gain", "shift", "mean", "variance"], "norm"),
        node("Relu", ["norm_out"], "relu1"),
        node("Conv", ["relu1_out", "second"], "conv2", pads=[1] * 4),
        node("Relu", ["conv2_out"], "relu2"),
        node("GlobalAveragePool", ["relu2_out"], "pool"),
        node("Flatten", ["pool_out"], "flat"),
        node("Dropout" if dropout else "Identity", thinning, "thin"),
        node("MatMul", ["thin_out", "head"], "fc"),
        node("Add", ["fc_out", "head_bias"], "bias"),
        node(last, ["bias_out"], "last"),
    ]
    inputs = {"images": (onnx.TensorProto.FLOAT, [batch, 3, side, side])}
    return onnx_model(path, nodes, inputs, ["last_out"], weights)


def onnx_model(path, nodes, inputs, outputs, weights):
    graph = helper.make_graph(
        nodes,
        "twin",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


def channels_first(images):
    return images.transpose(0, 3, 1, 2)
