"""Graphs and parameters as MXNet 2.0 spells them."""

import json

import numpy as np
import pytest

import mxnet as mx

X = np.random.default_rng(0).normal(size=(1, 2, 4, 4)).astype("float32")


def graph(op, attributes, inputs=1, version=20000):
    nodes = [
        {"op": "null", "name": "data", "inputs": []},
        {"op": op, "name": "node", "attrs": attributes, "inputs": [[0, 0, 0]] * inputs},
    ]
    stamp = {"mxnet_version": ["int", version], "is_np_shape": ["int", 1]}
    return json.dumps({"nodes": nodes, "heads": [[1, 0, 0]], "attrs": stamp})


def numbers(value_type, **given):
    return {"value_type": str(value_type)} | {name: str(value) for name, value in given.items()}


POOLING = {"kernel": "[4,4]", "pool_type": "max", "output_size": "None"}
FULL = numbers(0, int_value=2**53 + 1, uint_value=0, double_value=0, dtype="int64", shape=[2])
LINE = numbers(2, start_double=0.5, stop_double=2, start_int=0, stop_int=0, num=4)
PAD = {"pad_width": "[[0,0],[0,0],[1,1],[0,2]]", "constant_values": "3"}


@pytest.mark.parametrize(
    "op, attributes, inputs, expected",
    [
        ("Pooling", POOLING, 1, X.max((2, 3), keepdims=True)),
        ("_npi_sum", {"axis": "[1]", "initial": "None", "keepdims": "0"}, 1, X.sum(1)),
        ("_npi_mean", {"axis": "[2]", "initial": "None"}, 1, X.mean(2)),
        ("_npi_transpose", {"axes": "None"}, 1, X.T),
        ("_npi_around", {"decimal": "1"}, 1, X.round(1)),
        ("_npi_pad", PAD, 1, np.pad(X, ((0, 0), (0, 0), (1, 1), (0, 2)), constant_values=3)),
        ("_npi_full", FULL, 0, np.full(2, 2**53 + 1)),
        ("_npi_linspace", LINE, 0, np.linspace(0.5, 2, 4, dtype="float32")),
        ("sort", {"axis": "-1", "is_ascend_s": "0"}, 1, -np.sort(-X)),
        ("Concat", {"dim": "None", "num_args": "2"}, 2, np.concatenate([X, X], None)),
        ("_split_v2", {"axis": "3", "indices": "[]", "sections": "3"}, 1, X[..., :2]),
    ],
)
def test_a_node_loads(op, attributes, inputs, expected):
    with mx.np_shape():
        symbol = mx.sym.load_json(graph(op, attributes, inputs))
        again = mx.sym.load_json(symbol.tojson())
        [result] = again.eval(mx.cpu(), **({"data": mx.nd.array(X)} if inputs else {}))
    assert result.dtype == expected.dtype
    tolerance = 1e-5 if expected.dtype.kind == "f" else 0
    assert np.abs(result.asnumpy() - expected).max() <= tolerance


def test_a_setting_that_would_matter_is_refused():
    with pytest.raises(mx.MXNetError, match="output_size"):
        mx.sym.load_json(graph("Pooling", POOLING | {"output_size": "[2,2]"}))


@pytest.mark.parametrize("version, length", [(10901, 2), (20000, 6)])
def test_the_version_decides_the_length_of_gamma(version, length):
    document = json.loads(mx.sym.GroupNorm(mx.sym.var("data"), num_groups=2).tojson())
    document["attrs"]["mxnet_version"] = ["int", version]
    shapes = mx.sym.load_json(json.dumps(document)).infer_shape(data=(1, 6, 3))[0]
    assert shapes[1:] == [(length,), (length,)]


def test_a_recurrent_layer_loads_from_one_vector(tmp_path):
    vector = mx.nd.random.normal(shape=2 * 12 * (5 + 3 + 2) + 2 * 12 * (6 + 3 + 2))
    mx.npx.savez(tmp_path / "net.params", **{"0.rnn_param": vector})
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.rnn.LSTM(3, 2, bidirectional=True))
    net.load_parameters(tmp_path / "net.params")
    x, state = mx.nd.random.normal(shape=(4, 2, 5)), mx.nd.zeros((4, 2, 3))
    settings = {"mode": "lstm", "state_size": 3, "num_layers": 2, "bidirectional": True}
    expected = mx.nd.RNN(x, vector, state, state, **settings)
    np.testing.assert_allclose(net(x).asnumpy(), expected.asnumpy(), atol=1e-6)
    with pytest.raises(AssertionError, match="rnn_param"):
        net.load_dict({"0.rnn_param": vector[1:]})


def test_a_symbol_binds_under_the_names_of_2_0():
    doubled = mx.sym.var("x") * 2
    assert doubled._bind(mx.cpu(), {"x": mx.nd.ones(1)}).forward()[0].asscalar() == 2
    assert doubled._simple_bind(mx.cpu(), x=(3,)).forward()[0].shape == (3,)
