import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from mxnet import gluon, nd
from mxnet.contrib.quantization import quantize_model, quantize_net, quantize_net_v2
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
    expected = rounded(x, x.max() / 255, 0, 255) @ rounded(weight, step, -127, 127).T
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
