import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn

from .helpers import array, assert_close, ready, small_network


@pytest.fixture
def trained():
    network, x = ready(small_network("net_"), hybridized=True), array(2, 3, 5, 5)
    with mx.autograd.record():
        y = network(x)
    y.backward()
    return network, x, network(x)


@pytest.mark.parametrize(
    ("save", "key", "prefix"),
    [
        (lambda net, path: net.save_parameters(f"{path}-0000.params"), "3.bias", "other_"),
        (
            lambda net, path: net.collect_params().save(f"{path}-0000.params", "net_"),
            "dense0_bias",
            "other_",
        ),
        (lambda net, path: net.export(path), "aux:net_batchnorm0_running_var", "net_"),
    ],
)
def test_each_style_of_key_loads(trained, tmp_path, save, key, prefix):
    network, x, expected = trained
    save(network, tmp_path / "m")
    assert key in mx.nd.load(tmp_path / "m-0000.params")
    fresh = small_network(prefix)
    fresh.load_parameters(tmp_path / "m-0000.params")
    assert_close(fresh(x), expected)


def test_a_lone_layer_loads_under_another_prefix(tmp_path):
    ready(nn.Dense(2, in_units=3, prefix="a_")).save_parameters(tmp_path / "p")
    layer = nn.Dense(2, prefix="b_")
    layer.load_parameters(tmp_path / "p")
    assert layer.weight.shape == (2, 3)


def test_a_shared_parameter_can_be_saved_once(tmp_path):
    network = nn.HybridSequential()
    network.add(nn.Dense(2, in_units=2, use_bias=False))
    network.add(nn.Dense(2, use_bias=False, params=network[0].params))
    ready(network).save_parameters(tmp_path / "p", deduplicate=True)
    (saved,) = mx.nd.load(tmp_path / "p").values()
    network[0].weight.set_data(mx.nd.zeros((2, 2)))
    network.load_parameters(tmp_path / "p")
    assert_close(network[1].weight.data(), saved)


def test_an_exported_network_imports_casts_and_nests(trained, tmp_path):
    network, x, expected = trained
    network.export(tmp_path / "m", epoch=7)
    imported = gluon.SymbolBlock.imports(
        tmp_path / "m-symbol.json", "data", tmp_path / "m-0007.params"
    )
    assert_close(imported(x), expected)

    outer = nn.HybridLambda(lambda F, x: imported(x) + imported(x))
    outer.register_child(imported)
    outer.hybridize()
    outer.cast("float64")
    with mx.autograd.record(train_mode=False):
        y = outer(x.astype("float64"))
    y.backward()
    assert_close(y, 2 * expected)
    assert_close(imported.params["net_dense0_bias"].grad(), np.full(3, 4.0))
    outer.export(tmp_path / "twice")
    again = gluon.SymbolBlock.imports(
        tmp_path / "twice-symbol.json", "data", tmp_path / "twice-0000.params"
    )
    assert_close(again(x.astype("float64")), y)


def test_a_symbol_block_exposes_inner_results(trained):
    network, x, expected = trained
    data = mx.sym.var("data")
    internals = network(data).get_internals()
    picked = [internals["net_conv0_relu_fwd_output"], internals["net_dense0_fwd_output"]]
    features, scores = gluon.SymbolBlock(picked, data, network.collect_params())(x)
    assert_close(features, network[0](x))
    assert_close(scores, expected)


def test_export_needs_a_graph(tmp_path):
    with pytest.raises(RuntimeError, match="hybridize"):
        small_network().export(tmp_path / "m")


def test_save_and_load_restore_values_and_hybridizing(trained, tmp_path):
    network, x, expected = trained
    network.save(tmp_path / "m")
    fresh = small_network()
    fresh.load(tmp_path / "m")
    assert fresh._active
    assert_close(fresh(x), expected)
    with pytest.raises(ValueError, match="another network"):
        nn.Dense(1).load(tmp_path / "m")


def test_save_and_load_a_recurrent_layer(tmp_path):
    layer, x = ready(gluon.rnn.GRU(3)), array(4, 2, 5)
    expected = layer(x)
    layer.save(tmp_path / "m")
    fresh = gluon.rnn.GRU(3)
    fresh.load(tmp_path / "m")
    assert_close(fresh(x), expected)
