import ctypes
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import gluon, nd
from mxnet.contrib.quantization import (
    calib_graph,
    quantize_graph,
    quantize_model,
    quantize_net,
    quantize_net_v2,
)
from seeds import SEED


@pytest.fixture
def images():
    return nd.array(np.random.default_rng(SEED).normal(size=(64, 3, 8, 8)))


@pytest.fixture
def network(images):
    mx.random.seed(SEED)
    net = gluon.nn.HybridSequential(prefix="")
    net.add(
        gluon.nn.Conv2D(8, 3, prefix="conv_"),
        gluon.nn.BatchNorm(prefix="norm_"),
        gluon.nn.Activation("relu", prefix="relu_"),
        gluon.nn.Dense(5, prefix="dense_"),
    )
    net.initialize(mx.init.Xavier())
    net(images)
    return net


def loader(images):
    return gluon.data.DataLoader(gluon.data.ArrayDataset(images, nd.zeros(64)), batch_size=16)


def rounded(x, step, low, high):
    return np.clip(np.round(x / step), low, high) * step


def codes_of(block):
    return sorted(name for name, p in block.collect_params().items() if p.data().dtype == np.int8)


def calibrated(block):
    settings = block._cached_graph[1].attr_dict()
    return {
        name: (float(each["min_calib_range"]), float(each["max_calib_range"]))
        for name, each in settings.items()
        if "min_calib_range" in each
    }


@pytest.mark.parametrize("granularity", ["tensor-wise", "channel-wise"])
def test_a_layer_computes_with_rounded_inputs_and_weights(granularity):
    rng = np.random.default_rng(SEED + 1)
    x, weight = rng.uniform(0, 3, (6, 7)), rng.normal(size=(4, 7))
    graph = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=4, no_bias=True, name="fc")
    graph, args, _ = quantize_model(
        graph,
        {"fc_weight": nd.array(weight)},
        {},
        calib_mode="naive",
        calib_data=mx.io.NDArrayIter(x, batch_size=3),
        quantized_dtype="auto",
        quantize_granularity=granularity,
    )
    step = abs(weight).max(1 if granularity == "channel-wise" else None, keepdims=True) / 127
    expected = rounded(x, x.max() / 255.5, 0, 255) @ rounded(weight, step, -127, 127).T
    assert_allclose(graph.eval(data=nd.array(x), **args)[0].asnumpy(), expected, atol=1e-5)


@pytest.mark.parametrize("mode", ["none", "naive", "entropy"])
def test_a_network_stays_close_and_survives_export(network, images, mode, tmp_path):
    block = quantize_net(network, calib_data=loader(images), calib_mode=mode)
    assert codes_of(block) == ["conv_weight_quantize", "dense_weight_quantize"]
    assert len(calibrated(block)) == (0 if mode == "none" else 2)
    exact, result = network(images).asnumpy(), block(images).asnumpy()
    assert 0 < np.linalg.norm(result - exact) < 0.05 * np.linalg.norm(exact)
    block.export(tmp_path / "q")
    loaded = gluon.SymbolBlock.imports(
        tmp_path / "q-symbol.json", "data", tmp_path / "q-0000.params"
    )
    assert_array_equal(loaded(images).asnumpy(), result)


def test_entropy_calibration_clips_an_outlier(network, images):
    images[0, 0, 0, 0] = 60
    naive, entropy = (
        calibrated(quantize_net(network, calib_data=loader(images), calib_mode=mode))[
            "data_quantize"
        ]
        for mode in ("naive", "entropy")
    )
    assert naive[1] == 60 and 2 < entropy[1] < 6


@pytest.mark.parametrize(
    "exclusion",
    [
        {"exclude_layers": ["conv_fwd"]},
        {"exclude_layers_match": ["^con"]},
        {"exclude_operators": ["Convolution"]},
    ],
)
def test_layers_can_be_excluded(network, exclusion):
    shapes = [mx.io.DataDesc("data", (1, 3, 8, 8))]
    assert codes_of(quantize_net(network, data_shapes=shapes, **exclusion)) == [
        "dense_weight_quantize"
    ]


@pytest.mark.parametrize("limit", [{"num_calib_examples": 20}, {"num_calib_batches": 2}])
def test_a_collector_chooses_the_ranges(network, images, limit):
    class Collector:
        def __init__(self):
            self.min_max_dict, self.rows = {}, 0

        def collect(self, name, handle):
            array = nd.NDArray(ctypes.cast(handle, mx.base.NDArrayHandle), writable=False)
            if name == b"data":
                self.rows += len(array)
                self.min_max_dict["data"] = (-1, 2)

    collector = Collector()
    block = quantize_net_v2(
        network,
        calib_data=loader(images),
        calib_mode="customize",
        LayerOutputCollector=collector,
        **limit,
    )
    assert collector.rows == 32 and calibrated(block) == {"data_quantize": (-1, 2)}


def test_bad_settings_are_named(network, images):
    with pytest.raises(ValueError, match="calib_data or data_shapes"):
        quantize_net(network)
    with pytest.raises(ValueError, match=r"data goes down to .* uint8"):
        quantize_net(network, "uint8", calib_data=loader(images), calib_mode="naive")
    with pytest.raises(ValueError, match="at least one batch"):
        quantize_net(network, calib_mode="naive")
    with pytest.raises(ValueError, match="calib_mode must be"):
        quantize_net(network, calib_mode="best")


def relative_error(result, exact):
    return float((result - exact).norm() / exact.norm())


def as_block(graph, parameters):
    block = gluon.SymbolBlock(graph, mx.sym.var("data"))
    block.collect_params().load_dict(parameters, cast_dtype=True, dtype_source="saved")
    return block


def readers_of_roundings(graph):
    """The names of the nodes that read each rounded value."""
    nodes, readers = json.loads(graph.tojson())["nodes"], {}
    for node in nodes:
        for source in (nodes[entry[0]] for entry in node["inputs"]):
            if source["op"] == "_contrib_dequantize":
                name = source["name"].removesuffix("_dequantize").removesuffix("_output")
                readers.setdefault(name, set()).add(node["name"])
    return readers


def branched_model(images):
    S = mx.sym

    def unit(x, name):
        return S.Convolution(x, kernel=(1, 1), num_filter=8, name=name)

    stem = unit(S.var("data"), "stem").relu(name="x")
    total = S.elemwise_add(unit(stem, "body"), stem, name="add").relu(name="sum")
    joined = S.concat(unit(total, "left"), unit(total, "right"), name="join")
    pooled = S.Pooling(joined, kernel=(2, 2), stride=(2, 2), name="pool")
    graph = S.FullyConnected(S.Flatten(pooled, name="flat"), num_hidden=5, name="fc")
    rng, shapes = np.random.default_rng(SEED), graph.infer_shape(data=images.shape)[0]
    named = list(zip(graph.list_arguments(), shapes))[1:]
    return graph, {name: nd.array(rng.normal(size=shape)) for name, shape in named}


def test_values_stay_8_bit_through_sums_joins_and_pooling(images):
    graph, weights = branched_model(images)
    options = {"calib_mode": "naive", "calib_data": [images], "quantized_dtype": "auto"}
    rounded_graph, codes, _ = quantize_model(graph, weights, {}, **options)
    assert readers_of_roundings(rounded_graph) == {
        "data": {"stem"},
        "x": {"body", "add"},
        "sum": {"left", "right"},
        "join": {"pool"},
        "pool": {"flat"},
    }
    result, exact = rounded_graph.eval(data=images, **codes), graph.eval(data=images, **weights)
    assert relative_error(result[0], exact[0]) < 0.05

    block = as_block(rounded_graph, codes)
    block(images)
    *inner, last = block._cached_op.function.describe().splitlines()
    assert "integer_matmul" in last and not any("float32" in x or "requantize" in x for x in inner)

    kept = quantize_model(graph, weights, {}, excluded_sym_names=["add", "fc"], **options)[0]
    assert readers_of_roundings(kept) == {"data": {"stem"}, "x": {"body"}, "sum": {"left", "right"}}


@pytest.mark.parametrize("mode", ["naive", "entropy"])
def test_a_monitor_calibrates_as_quantize_model_does(images, mode):
    graph, weights = branched_model(images)
    options = {"calib_mode": mode, "quantized_dtype": "auto"}
    waiting, _, _, collector = quantize_graph(graph, weights, {}, **options)
    with pytest.raises(ValueError, match="has not seen"):
        calib_graph(waiting, weights, {}, collector, **options)
    executor = graph.bind(mx.cpu(), weights | {"data": images})
    executor.set_monitor_callback(collector.collect, monitor_all=True)
    executor.forward()
    by_steps, codes, _ = calib_graph(waiting, weights, {}, collector, **options)
    at_once, same_codes, _ = quantize_model(graph, weights, {}, calib_data=[images], **options)
    assert by_steps.tojson() == at_once.tojson() and codes.keys() == same_codes.keys()


def test_entropy_calibration_follows_batches_that_grow(network, images):
    batches = [images / 9, images / 3, images]
    growing, shrinking = (
        calibrated(quantize_net(network, calib_data=each, calib_mode="entropy"))["data_quantize"][1]
        for each in (batches, batches[::-1])
    )
    assert 2 < growing < 5 and 2 < shrinking < 5


def test_uint8_without_calibration_loses_no_negative_numbers(network, images):
    block = quantize_net(network, "uint8", calib_data=[images])
    assert relative_error(block(images), network(images)) < 0.05


def test_a_tied_table_and_a_joined_weight_are_stored_as_int8():
    S, rng = mx.sym, np.random.default_rng(SEED)
    x = S.Embedding(S.var("data"), S.var("table"), 20, 8)
    x = S.FullyConnected(x, S.concat(S.var("a"), S.var("b"), dim=0), num_hidden=8, no_bias=True)
    graph = S.FullyConnected(x, S.var("table"), num_hidden=20, no_bias=True)
    shapes = {"table": (20, 8), "a": (4, 8), "b": (4, 8)}
    weights = {name: nd.array(rng.normal(size=shape)) for name, shape in shapes.items()}
    rounded_graph, codes, _ = quantize_model(
        graph, weights, {}, calib_mode="none", quantize_mode="full"
    )
    assert sorted((x.shape, np.dtype(x.dtype).name) for x in codes.values()) == [
        ((8, 1), "float32"),
        ((8, 8), "int8"),
        ((20, 1), "float32"),
        ((20, 8), "int8"),
    ]
    data = nd.arange(20)
    result, exact = rounded_graph.eval(data=data, **codes), graph.eval(data=data, **weights)
    assert relative_error(result[0], exact[0]) < 0.03


def test_numbers_that_are_not_finite_are_refused(network, images):
    images[0, 0, 0, 0] = np.inf
    with pytest.raises(ValueError, match="data has numbers that are not finite"):
        quantize_net(network, calib_data=[images], calib_mode="naive")
    network[0].weight.data()[0] = np.nan
    with pytest.raises(mx.MXNetError, match="conv_weight has numbers that are not finite"):
        quantize_net(network)


@pytest.mark.parametrize(
    ("settings", "step"),
    [
        ({"out_type": "auto", "min_calib_range": -1, "max_calib_range": 2.54}, 0.02),
        ({"out_type": "uint8"}, None),
    ],
)
def test_the_roundings_of_0_1_0_keep_their_meaning(settings, step):
    codes = mx.sym.contrib.quantize_v2(mx.sym.var("data"), name="data_quantize", **settings)
    old = mx.sym.contrib.dequantize(*codes, out_type="float32", name="data_dequantize")
    x = np.float32([-2.503, -0.333, 0.005, 2.003])
    for graph in (once := mx.sym.load_json(old.tojson()), mx.sym.load_json(once.tojson())):
        result = graph.eval(data=nd.array(x))[0].asnumpy()
        assert_allclose(
            result, np.round(x / step) * step if step else x, atol=1e-6 if step else 0.01
        )


def test_a_huge_channel_is_balanced_against_the_weights():
    rng = np.random.default_rng(SEED)
    x, weight = rng.normal(size=(2, 4, 32, 64)), rng.normal(size=(16, 64))
    x[..., 5] *= 60
    weight[:, 5] /= 60
    graph = mx.sym.FullyConnected(
        mx.sym.var("data"), num_hidden=16, flatten=False, no_bias=True, name="fc"
    )
    seen, unseen, weights = nd.array(x[0]), nd.array(x[1]), {"fc_weight": nd.array(weight)}
    errors = {}
    for granularity in ("channel-wise", "tensor-wise"):
        rounded_graph, codes, _ = quantize_model(
            graph,
            weights,
            {},
            calib_mode="naive",
            calib_data=[seen],
            quantize_granularity=granularity,
        )
        block = as_block(rounded_graph, codes)
        errors[granularity] = relative_error(block(unseen), nd.array(x[1] @ weight.T))
        assert len(block._cached_op.function.describe().splitlines()) == 2
    assert errors["channel-wise"] < 0.04 and errors["tensor-wise"] > 0.25

    waiting, rounded_weights, _, collector = quantize_graph(graph, weights, {}, calib_mode="naive")
    executor = graph.bind(mx.cpu(), weights | {"data": seen})
    executor.set_monitor_callback(collector.collect, monitor_all=True)
    executor.forward()
    for given in (weights, rounded_weights):
        block = as_block(*calib_graph(waiting, given, {}, collector, "naive")[:2])
        assert relative_error(block(unseen), nd.array(x[1] @ weight.T)) < 0.04
    # Weights that were replaced after `quantize_graph` are the ones to use.
    block = as_block(
        *calib_graph(waiting, {"fc_weight": weights["fc_weight"] * 0}, {}, collector)[:2]
    )
    assert not block(unseen).asnumpy().any()
    assert_array_equal(weights["fc_weight"].asnumpy(), np.float32(weight))


def test_the_steps_for_mxnets_fusion_change_nothing(images):
    graph, weights = branched_model(images)
    options = {"calib_mode": "naive", "calib_data": [images]}
    fused = quantize_model(graph.get_backend_symbol("MKLDNN_QUANTIZE"), weights, {}, **options)[0]
    plain = quantize_model(graph, weights, {}, **options)[0]
    assert fused.get_backend_symbol("MKLDNN_QUANTIZE").tojson() == plain.tojson()
