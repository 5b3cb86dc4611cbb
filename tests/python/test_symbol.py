"""Building graphs, and inferring their shapes and dtypes."""

import copy
import json
import pickle
import threading

import numpy as np
import pytest

import mxnet as mx
from mxnet import sym


def network():
    net = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, no_bias=True, name="conv")
    net = sym.FullyConnected(sym.BatchNorm(net, name="bn"), num_hidden=3, name="fc")
    return sym.SoftmaxOutput(net, name="softmax")


def test_missing_inputs_become_variables():
    net = network()
    assert net.list_arguments() == [
        *("data", "conv_weight", "bn_gamma", "bn_beta", "fc_weight", "fc_bias", "softmax_label")
    ]
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert net.list_outputs() == ["softmax_output"]
    assert net.attr_dict()["bn_moving_var"]["__init__"] == '["one", {}]'


def test_automatic_names_follow_the_scopes():
    x = sym.var("x")
    with mx.name.NameManager():
        made = [x + x, x + 1, x + x, sym.Flatten(x), sym.split(x, 2), x.reshape((1, -1))]
        with mx.name.Prefix("p_"):
            made += [sym.relu(x), sym.relu(x, name="own")]
    names = ["_plus0", "_plusscalar0", "_plus1", "flatten0", "split0", "reshape0"]
    assert [each.name for each in made] == [*names, "p_relu0", "p_own"]


def test_scopes_belong_to_their_thread():
    seen = []
    with mx.AttrScope(ctx_group="main"), mx.name.Prefix("main_"):
        thread = threading.Thread(target=lambda: seen.append(sym.relu(sym.var("x"))))
        thread.start()
        thread.join()
    assert (seen[0].name, seen[0].list_attr()) == ("relu0", {})


def test_attributes_reach_nodes_and_their_variables():
    with mx.AttrScope(ctx_group="outer", __kind__="a"), mx.AttrScope(ctx_group="inner"):
        net = sym.FullyConnected(sym.var("x", attr={"mood": "calm"}), num_hidden=2, lr_mult=3)
    weight = net.get_children()[1]
    for key, value in {"ctx_group": "inner", "__kind__": "a", "__lr_mult__": "3"}.items():
        assert net.attr(key) == weight.attr(key) == value
    assert net.attr_dict()["x"]["mood"] == "calm"
    net._set_attr(num_hidden="5")
    assert net.infer_shape(x=(1, 4))[1] == [(1, 5)]
    with pytest.raises(mx.MXNetError, match="change the inputs"):
        sym.split(net, 2)._set_attr(num_outputs="3")


def test_outputs_are_picked_by_position_slice_and_name():
    parts = sym.split(sym.var("x"), 3, name="s")
    assert [parts[key].list_outputs() for key in (-1, "s_output1", slice(0, 3, 2))] == [
        ["s_output2"],
        ["s_output1"],
        ["s_output0", "s_output2"],
    ]
    assert network().get_internals()["bn_output"].list_arguments()[-1] == "bn_beta"
    assert sym.Group([parts, sym.var("y")]).name is None
    assert sym.var("y").get_children() is None
    with pytest.raises(IndexError):
        parts[3]
    with pytest.raises(ValueError, match="0 outputs named"):
        parts["s_output"]


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda x: sym.relu(sym.split(x, 2)), "one output"),
        (lambda x: sym.FullyConnected(x, x, x, num_hidden=1, no_bias=True), "takes 2 inputs"),
        (lambda x: sym.FullyConnected(x, num_hidden=1, flaten=False), "no attribute 'flaten'"),
        (lambda x: sym.relu(x)(y=x), "no input 'y'"),
        (bool, "needs an NDArray"),
    ],
)
def test_bad_composition_is_refused(build, message):
    with pytest.raises(mx.MXNetError, match=message):
        build(sym.var("x"))


def test_calling_a_symbol_replaces_inputs_in_a_copy():
    x, y = sym.var("x"), sym.var("y")
    difference = x - y
    swapped = difference(x=y * 2, y=x, name="swapped")
    values = {"x": mx.nd.array([1]), "y": mx.nd.array([10])}
    assert (difference.eval(**values)[0].asscalar(), swapped.eval(**values)[0].asscalar()) == (
        -9,
        19,
    )
    assert swapped.name == "swapped"


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_copies_are_equal_and_independent(duplicate):
    net = network()
    twin = duplicate(net)
    assert twin.tojson() == net.tojson()
    twin.get_internals()["data"]._set_attr(lr_mult="0")
    assert "data" not in net.attr_dict()


def test_json_has_what_mxnet_needs():
    x = sym.var("x")
    written = json.loads(sym.concat(sym.BatchNorm(sym.amp_cast(x, "float16")), x).tojson())
    *_, norm, concat = written["nodes"]
    assert [entry[2] for entry in norm["inputs"]] == [0, 0, 0, 1, 1]
    assert concat["attrs"] == {"num_args": "2"}
    assert written["arg_nodes"] == [0, 1, 2, 3, 4]
    assert written["node_row_ptr"] == [0, 1, 2, 3, 4, 5, 8, 9]


def test_arithmetic_matches_numpy():
    def formula(x, y):
        return [(2 - x) * y / 3 + 1 / y, -x % y, abs(x) ** y + 2**y, x > y, x >= 1, x != y]

    x, y = np.array([-2, 1, 3], "float32"), np.array([3, 1, 2], "float32")
    group = sym.Group([*formula(sym.var("x"), sym.var("y")), np.float32(2) * sym.var("x")])
    results = group.eval(x=mx.nd.array(x), y=mx.nd.array(y))
    for got, want in zip(results, [*formula(x, y), 2 * x], strict=True):
        np.testing.assert_allclose(got.asnumpy(), want, rtol=1e-6)


def test_numpy_symbols_broadcast_and_index():
    def formula(x):
        return [x[-1] + x[:, 1:2] * x, x.T[::-1, 0], x.reshape(3, 2).sum(), -x.flatten()]

    values = np.arange(6, dtype="float32").reshape(2, 3)
    with mx.np_shape():
        results = sym.Group(formula(sym.var("x").as_np_ndarray())).eval(x=mx.nd.array(values))
    for got, want in zip(results, formula(values), strict=True):
        np.testing.assert_array_equal(got.asnumpy(), want, strict=True)


def test_shapes_of_weights_follow_from_the_data():
    arguments, outputs, states = network().infer_shape((2, 3, 8, 8))
    assert arguments == [(2, 3, 8, 8), (4, 3, 3, 3), (4,), (4,), (3, 144), (3,), (2,)]
    assert (outputs, states) == ([(2, 3)], [(4,), (4,)])


def test_shapes_flow_backwards_and_merge():
    hidden = sym.FullyConnected(sym.var("a", shape=(0, 10)), num_hidden=7, no_bias=True)
    assert (hidden + sym.var("b", shape=(5, 0))).infer_shape()[0] == [(5, 10), (7, 10), (5, 7)]


def test_partial_shapes():
    product = sym.dot(sym.var("a"), sym.var("b"))
    assert product.infer_shape_partial(a=(0, 4), b=(4, 5))[1] == [(0, 5)]
    assert product.infer_shape_partial(a=(3, 4))[:2] == ([(3, 4), ()], [()])
    with mx.np_shape():
        assert product.infer_shape_partial(a=(-1, 4), b=(4, 5))[1] == [(-1, 5)]
        assert product.infer_shape(a=(0, 4), b=(4, 5))[1] == [(0, 5)]
    # An extent that a slice might cut short is not known either.
    assert sym.slice(sym.var("a"), begin=0, end=9).infer_shape_partial(a=(0, 4))[1] == [(0, 4)]
    with pytest.warns(UserWarning, match="Cannot decide these shapes: b"):
        assert product.infer_shape(a=(3, 4)) == (None, None, None)


def test_contradictions_name_the_node():
    with pytest.raises(mx.MXNetError, match=r"operator fc: .*\(3, 100\)"):
        network().infer_shape(data=(2, 3, 8, 8), fc_weight=(3, 100))
    with pytest.raises(mx.MXNetError, match=r"no input \['dta'\]"):
        network().infer_shape(dta=(2, 3, 8, 8))


def test_dtypes_flow_both_ways():
    net = sym.FullyConnected(sym.var("x").astype("float64"), num_hidden=2)
    assert net.infer_type_partial() == ([None, np.float64, np.float64], [np.float64], [])
    assert net.infer_type() == (None, None, None)
    assert (sym.var("a") + sym.var("b", dtype="int32")).infer_type()[0] == [np.int32, np.int32]


def test_creation_operators_take_their_shape_from_their_users():
    state = sym.FullyConnected(sym.ones((0, 3)), sym.ones((2, 3)), no_bias=True, num_hidden=2)
    (result,) = (sym.var("x") + state).eval(x=mx.nd.zeros((4, 2)))
    np.testing.assert_array_equal(result.asnumpy(), np.full((4, 2), 3))
    (steps,) = (sym.var("x") + sym.arange(1, step=0.1, infer_range=True)).eval(x=mx.nd.zeros(3))
    np.testing.assert_allclose(steps.asnumpy(), [1, 1.1, 1.2])
    with pytest.raises(mx.MXNetError, match="nothing in the graph decides"):
        sym.zeros((0, 2)).eval()


def test_summary_counts_parameters(capsys):
    mx.viz.print_summary(network(), shape={"data": (1, 3, 8, 8)}, line_length=80)
    lines = capsys.readouterr().out.splitlines()
    assert ["conv(Convolution)", "4x6x6", "108", "data"] in [line.split() for line in lines]
    assert f"Total params: {108 + 8 + 435}" in lines


def test_drawing_shows_shapes_and_hides_weights():
    source = mx.viz.plot_network(network(), shape={"data": (1, 3, 8, 8)}).source
    assert 'bn -> conv [label="4x6x6"' in source
    assert "3x3/1, 4" in source
    assert "conv_weight" not in source


def test_outputs_are_numbered_where_mxnet_has_hidden_ones():
    x = sym.var("x")
    assert sym.sort(x, name="n").list_outputs() == ["n_output0"]
    assert sym.linalg.det(x, name="n").list_outputs() == ["n_output0"]
    assert sym.contrib.hawkesll(name="n").list_outputs() == ["n_output", "n_out_state"]


def test_top_values_are_named_as_the_first_of_two_outputs():
    kinds = ("value", "indices")
    outputs = [mx.sym.topk(mx.sym.var("x"), ret_typ=kind, name="t") for kind in kinds]
    assert [each.list_outputs() for each in outputs] == [["t_output0"], ["t_output"]]


@pytest.mark.parametrize("name", ["sum", "max", "norm", "argmax"])
def test_a_classic_reduction_keeps_one_axis_in_numpys_shape_mode(name):
    with mx.np_shape():
        assert getattr(mx.nd, name)(mx.nd.ones((2, 3))).shape == (1,)
        assert getattr(mx.sym, name)(mx.sym.var("x")).infer_shape(x=(2, 3))[1] == [(1,)]
