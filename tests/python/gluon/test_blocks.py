import copy
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.gluon import nn
from seeds import SEED

from .helpers import array, assert_close, random, ready, small_network


def test_names_paths_and_repr():
    network = small_network("net_")
    statistics = ["gamma", "beta", "running_mean", "running_var"]
    assert list(network.collect_params(".*batchnorm")) == [
        f"net_batchnorm0_{s}" for s in statistics
    ]
    assert list(network._collect_params_with_prefix())[-2:] == ["3.weight", "3.bias"]
    internals = network(mx.sym.var("x")).get_internals().list_outputs()
    assert [name for name in internals if name.endswith("_output")] == [
        "net_conv0_fwd_output",
        "net_conv0_relu_fwd_output",
        "net_batchnorm0_fwd_output",
        "net_flatten0_flatten0_output",
        "net_dense0_fwd_output",
    ]
    assert (
        repr(network[2:]) == "HybridSequential(\n  (0): Flatten\n  (1): Dense(None -> 3, linear)\n)"
    )


def test_blocks_share_parameters_that_they_are_given():
    first = nn.Dense(2)
    assert nn.Dense(2, params=first.params).weight is first.weight


def test_blocks_hidden_in_a_list_are_reported():
    block = gluon.Block()
    block.layers = [nn.Dense(1)]
    with pytest.warns(UserWarning, match="not its children"):
        block.collect_params()


def test_eager_and_hybridized_training_agree():
    def gradients(hybridized):
        mx.random.seed(SEED + 1)
        network = ready(small_network(), hybridized)
        with mx.autograd.record():
            y = network(array(2, 3, 5, 5))
        y.backward(array(2, 3))
        parameters = network.collect_params().values()
        return [y, *(p.data() if p.grad_req == "null" else p.grad() for p in parameters)]

    for eager, compiled in zip(gradients(False), gradients(True), strict=True):
        assert_close(compiled, eager)


def test_a_hybridized_block_is_traced_once_and_reads_no_parameters_again(monkeypatch):
    traces = []
    network = nn.HybridSequential()
    network.add(nn.Dense(2), nn.HybridLambda(lambda F, x: traces.append(F) or x))
    expected = ready(network, hybridized=True)(array(1, 3))
    monkeypatch.setattr(gluon.Parameter, "data", None)
    network(array(4, 3))
    assert_close(network(array(1, 3)), expected)
    assert traces == [mx.sym]


@pytest.mark.parametrize(
    "change",
    [
        lambda p: p.set_data(mx.nd.ones((1, 2))),
        lambda p: p.data().__setitem__(slice(None), 1),
        lambda p: p.initialize(mx.init.One(), force_reinit=True),
        lambda p: (p.reset_ctx(mx.cpu()), p.set_data(np.ones((1, 2)))),
        lambda p: (setattr(p, "grad_req", "null"), p.set_data(np.ones((1, 2)))),
        lambda p: p._load_init(mx.nd.ones((1, 2)), None),
    ],
)
def test_a_changed_weight_reaches_the_next_call(change):
    layer, x = ready(nn.Dense(1), hybridized=True), mx.nd.array([[1, 2]])
    layer(x)
    change(layer.weight)
    assert_close(layer(x), [[3]])


def test_a_parameter_that_computes_its_value_is_asked_each_time(hybridized):
    class Growing(gluon.Parameter):
        calls = 0

        def data(self, ctx=None):
            self.calls += 1
            return super().data(ctx) * self.calls

    shared = gluon.ParameterDict("layer_")
    shared.update({"layer_weight": Growing("layer_weight", shape=(1, 1), init="ones")})
    layer = ready(nn.Dense(1, params=shared), hybridized)
    assert [layer(mx.nd.ones((1, 1))).asscalar() for _ in range(3)] == [1, 2, 3]


def test_a_new_child_is_traced():
    network = nn.HybridSequential()
    network.add(nn.Activation("relu"))
    ready(network, hybridized=True)(array(2, 3, 4))
    network.add(nn.Flatten())
    assert network(array(2, 3, 4)).shape == (2, 12)


def test_nested_arguments_and_results(hybridized):
    class Nested(gluon.HybridBlock):
        def hybrid_forward(self, F, missing, pair, unused=None):
            return pair[0] + pair[1], [F.split(pair[0], 2, axis=0), missing]

    block, a, b = ready(Nested(), hybridized), array(2, 3), array(2, 3, seed=1)
    total, (halves, missing) = block(None, [a, b], b)
    assert_close(total, a + b)
    assert_close(halves[1], a[1:])
    assert missing is None
    with pytest.raises(ValueError, match="arrays or symbols"):
        block(a, [mx.sym.var("b"), b])
    if hybridized:
        with pytest.raises(ValueError, match="was traced with"):
            block(a, [a, b], b)


def test_a_block_runs_on_the_context_of_its_input(hybridized):
    network = nn.HybridSequential()
    network.add(nn.Dense(2), nn.HybridLambda(lambda F, x: x + F.ones((1, 2))))
    contexts = [mx.cpu(0), mx.cpu(1)]
    ready(network, hybridized, ctx=contexts)
    outputs = [network(array(1, 3).as_in_context(ctx)) for ctx in contexts]
    assert [y.context for y in outputs] == contexts
    assert_close(*outputs)


def test_threads_share_a_block_from_its_first_call(hybridized):
    network, start = ready(small_network(), hybridized), threading.Barrier(4)

    def run(seed):
        start.wait(timeout=60)
        return network(array(1 + seed, 3, 5, 5, seed=seed))

    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(run, range(4)))
    for seed, output in enumerate(outputs):
        assert_close(output, network(array(1 + seed, 3, 5, 5, seed=seed)))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda n: pickle.loads(pickle.dumps(n))])
def test_a_copy_has_its_own_parameters(duplicate, hybridized):
    network, x = ready(small_network(), hybridized), array(2, 3, 5, 5)
    expected = network(x)
    twin = duplicate(network)
    network.initialize(mx.init.Zero(), force_reinit=True)
    assert_close(twin(x), expected)


def test_hooks_run_until_they_are_detached():
    layer, seen = nn.Activation("relu"), []
    handle = layer.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].asscalar()))
    with layer.register_forward_hook(lambda _, inputs, output: seen.append(output.asscalar())):
        layer(mx.nd.array([-1]))
    handle.detach()
    layer(mx.nd.array([5]))
    assert seen == [-1, 0]


def test_operator_hooks_see_inside_the_graph():
    layer, seen = ready(nn.Dense(2, "relu", prefix="d_"), hybridized=True), {}
    layer.register_op_hook(lambda name, op, value: seen.update({name.decode(): (op, value)}), True)
    x = array(1, 3)
    assert_close(layer(x), seen["d_relu_fwd_output"][1])
    assert list(seen)[:4] == ["d_fwd_data", "d_fwd_weight", "d_fwd_bias", "d_fwd_output"]
    assert seen["d_fwd_data"][0] == b"FullyConnected"
    assert_close(seen["d_fwd_data"][1], x)


def test_summary_counts_parameters(capsys):
    ready(small_network()).summary(array(2, 3, 5, 5))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[4:6] == ["Activation-1 (2, 4, 3, 3) 0", "Conv2D-2 (2, 4, 3, 3) 112"]
    assert {"Total params: 239", "Non-trainable params: 8"} <= set(lines)


def test_cast(hybridized):
    network, x = ready(small_network(), hybridized), array(2, 3, 5, 5)
    expected = network(x)
    network.cast("float64")
    y = network(x.astype("float64"))
    assert y.dtype == np.float64
    assert_close(y, expected)


def test_numpy_mode(numpy_mode, hybridized):
    class Head(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.np.sum(F.npx.relu(x), axis=1)

    network = small_network()
    network.add(Head())
    x = mx.np.array(random(2, 3, 5, 5))
    with mx.autograd.record():
        loss = gluon.loss.L2Loss()(
            ready(network, hybridized)(x), mx.np.array([1, 2], dtype="int32")
        )
    loss.backward()
    weight = network[0].weight
    assert {type(value) for value in (loss, weight.data(), weight.grad())} == {mx.np.ndarray}
    assert abs(weight.grad()).sum() > 0
    assert_close(network(x), np.maximum(network[:4](x).asnumpy(), 0).sum(axis=1))


@pytest.mark.parametrize("hybridize", [False, True])
def test_each_output_has_the_array_class_that_the_block_gave_it(hybridize):
    net = nn.HybridLambda(lambda F, x: [(x + 1).as_np_ndarray(), x * 2])
    net.hybridize(hybridize)
    assert [type(y) for y in net(mx.nd.ones(2))] == [mx.np.ndarray, mx.nd.NDArray]
