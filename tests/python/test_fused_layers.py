"""The `_sg_mkldnn_*` nodes of MXNet's files, against float32 layers on rounded numbers."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import nd
from mxnet.contrib.quantization import quantize_model
from seeds import SEED

S = mx.sym
LEVELS = {"int8": 127.5, "uint8": 255.5, "int32": 2**31 - 1}


def fused(op, inside, ranges=(), outputs=1, **settings):
    """A node that holds `inside`, and whose last inputs are the ends of `ranges`."""
    names = inside.list_inputs() + [f"{name}_{end}" for name in ranges for end in ("min", "max")]
    node = {
        "op": f"_sg_mkldnn_{op}",
        "name": "fused",
        "attrs": {key: str(value) for key, value in settings.items()},
        "inputs": [[i, 0, 0] for i in range(len(names))],
        "subgraphs": [json.loads(inside.tojson())],
    }
    graph = {
        "nodes": [*({"op": "null", "name": name, "inputs": []} for name in names), node],
        "heads": [[len(names), i, 0] for i in range(outputs)],
        "attrs": {"mxnet_version": ["int", 10901]},
    }
    return S.load_json(S.load_json(json.dumps(graph)).tojson())


def run(symbol, values):
    arrays = {name: nd.array(x, dtype=x.dtype) for name, x in values.items()}
    states = {name: arrays[name] for name in symbol.list_auxiliary_states()}
    arguments = {name: arrays[name] for name in symbol.list_arguments()}
    return [x.asnumpy() for x in symbol.bind(mx.cpu(), arguments, aux_states=states).forward()]


def drawn(symbol, **shapes):
    rng = np.random.default_rng(SEED)
    arguments, _, states = symbol.infer_shape(**shapes)
    names = symbol.list_arguments() + symbol.list_auxiliary_states()
    values = {name: rng.uniform(-1, 1, shape) for name, shape in zip(names, arguments + states)}
    return {name: np.float32(abs(x) + 0.5 if "var" in name else x) for name, x in values.items()}


def encode(values, **dtypes):
    """The values with codes and ranges for those named, and with what the codes stand for."""
    coded, real = dict(values), dict(values)
    for name, dtype in dtypes.items():
        limits = np.iinfo(dtype)
        coded[name] = (
            np.round(values[name] * LEVELS[dtype]).clip(limits.min, limits.max).astype(dtype)
        )
        coded |= {
            f"{name}_min": np.float32([-(dtype == "int8") * 1]),
            f"{name}_max": np.float32([1]),
        }
        real[name] = np.float32(coded[name] / LEVELS[dtype])
    return coded, real


def with_rounded_rows(weight):
    step = abs(weight).max(tuple(range(1, weight.ndim)), keepdims=True) / 127.5
    return np.float32(np.round(weight / step).clip(-128, 127) * step)


def decode(codes, low, high):
    return codes * (max(-low[0], high[0]) / LEVELS[codes.dtype.name])


def residual_unit():
    x = S.Convolution(S.var("data"), kernel=(3, 3), pad=(1, 1), num_filter=4, name="conv")
    x = S.BatchNorm(x, fix_gamma=False, name="norm")
    return S.Activation(x + S.var("other"), act_type="relu")


UNIT = {"with_bn": "true", "with_sum": "true", "with_postsum_relu": "true"}


def test_a_float32_node_is_the_graph_that_it_holds():
    inside = residual_unit()
    node, values = fused("conv", inside, **UNIT), drawn(inside, data=(2, 3, 5, 5))
    assert node.list_auxiliary_states() == inside.list_auxiliary_states()
    assert node.infer_shape(data=(2, 3, 5, 5)) == inside.infer_shape(data=(2, 3, 5, 5))
    assert_allclose(run(node, values)[0], run(inside, values)[0], atol=1e-6)

    weights = {name: nd.array(x) for name, x in values.items() if name not in ("data", "other")}
    graph, rounded, _ = quantize_model(node, weights, {}, calib_mode="none")
    assert graph.list_outputs() == ["fused_output"] and "conv_weight" not in rounded


@pytest.mark.parametrize("is_calibrated", [True, False])
def test_a_quantized_convolution_with_a_residual(is_calibrated):
    inside = residual_unit()
    values = drawn(inside, data=(2, 3, 5, 5))
    values["norm_gamma"][0] = 0
    coded, real = encode(values, data="uint8", other="int8")
    calibration = {"min_calib_range": 0, "max_calib_range": 5} if is_calibrated else {}
    node = fused("conv", inside, ["data", "other"], 3, quantized="true", **UNIT, **calibration)
    result = run(node, coded)
    assert result[0].dtype == ("uint8" if is_calibrated else "int32")
    assert node.infer_type(data="uint8", other="int8")[1][0] == result[0].dtype
    assert_allclose(decode(*result), run(inside, real)[0], atol=0.04)


def test_a_dense_layer_with_int8_weight_and_bias():
    inside = S.FullyConnected(S.var("data"), num_hidden=3, name="fc")
    coded, real = encode(drawn(inside, data=(2, 40)), data="int8", fc_weight="int8", fc_bias="int8")
    ranges = ["data", "fc_weight", "fc_bias"]
    node = fused("fully_connected", inside, ranges, quantized=True, enable_float_output=True)
    assert node.infer_type(data="int8")[0][:4] == [np.int8, np.int8, np.int8, np.float32]
    assert_allclose(run(node, coded)[0], run(inside, real)[0], atol=1e-5)


def test_a_dense_layer_rounds_each_row_of_a_float32_weight():
    inside = S.FullyConnected(S.var("data"), num_hidden=3, name="fc")
    values = drawn(inside, data=(2, 40))
    values["fc_weight"][1] /= 1000
    values["fc_weight"][:, 0] = abs(values["fc_weight"]).max(1) * 1.5  # no tie at -127.5
    coded, real = encode(values, data="int8")
    real["fc_weight"] = with_rounded_rows(real["fc_weight"])
    settings = {"quantized": True, "channel_wise_quantize": True, "enable_float_output": True}
    node = fused("fully_connected", inside, ["data"], **settings)
    assert_allclose(run(node, coded)[0], run(inside, real)[0], atol=1e-5)


def test_attention_on_codes():
    qkv, settings = S.var("qkv"), {"heads": 2, "quantized": True}
    scores = S.contrib.interleaved_matmul_selfatt_qk(qkv, heads=2)
    mixed = S.contrib.interleaved_matmul_selfatt_valatt(qkv, S.var("weights"), heads=2)
    coded, real = encode(
        drawn(mixed, qkv=(3, 1, 24), weights=(2, 3, 3)), qkv="int8", weights="uint8"
    )
    node = fused("selfatt_qk", scores, ["qkv"], enable_float_output=True, **settings)
    assert_allclose(run(node, coded)[0], run(scores, real)[0], atol=1e-5)
    settings |= {"min_calib_range": -2.55, "max_calib_range": 2.55}
    result = run(fused("selfatt_valatt", mixed, ["qkv", "weights"], 3, **settings), coded)
    assert_array_equal(result[0], np.round(run(mixed, real)[0] * 50).astype("int8"), strict=True)


def test_a_node_that_does_not_fit_its_graph_is_refused():
    inside = S.FullyConnected(S.var("data"), num_hidden=3)
    with pytest.raises(mx.MXNetError, match="takes 9 inputs"):
        fused("fully_connected", inside, ["data"], quantized=True)
    with pytest.raises(mx.MXNetError, match="no attribute 'with_magic'"):
        fused("fully_connected", inside, with_magic=True)
    with pytest.raises(mx.MXNetError, match="subgraph"):
        fused("conv", S.var("data"))
