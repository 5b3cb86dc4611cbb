"""What came before a call, be it other shapes, modes or an error, does not change its result."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from seeds import SEED

from .test_memory import usage


class Twice(gluon.HybridBlock):
    """Uses each of its layers on both inputs."""

    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(4, in_units=4)
        self.norm = nn.BatchNorm(in_channels=4)

    def hybrid_forward(self, F, x, y):
        return F.tanh(self.norm(self.dense(x))) * self.norm(self.dense(y))


def leaf(rows, dtype="float32"):
    x = nd.random.normal(shape=(rows, 4), dtype=dtype)
    x.attach_grad("add")
    return x


def recorded(net, *inputs, **mode):
    with autograd.record(**mode):
        return net(*inputs)


def one_array_for_both_inputs(net):
    x = leaf(3)
    recorded(net, x, x).backward()
    return [x.grad]


def weight_as_an_input(net):
    recorded(net, net.dense.weight.data(), leaf(4)).backward()
    return []


def block_on_its_own_result(net):
    x = leaf(3)
    recorded(lambda: net(net(x, x), x)).backward()
    return [x.grad]


def many_calls_before_any_backward(net):
    inputs = [leaf(rows) for rows in (3, 9, 3, 5)]
    outputs = [recorded(net, x, -x, train_mode=len(x) == 3) for x in inputs]
    between = net(leaf(20), leaf(20))
    for i in (1, 0, 3, 2):
        outputs[i].backward(train_mode=i < 2)
    return [between, *outputs, *(x.grad for x in inputs)]


def changes_between_forward_and_backward(net):
    x = leaf(3)
    y = recorded(net, x, -x)
    net.dense.weight.set_data(nd.ones((4, 4)))
    net.hybridize(False)
    y.backward()
    return [x.grad]


def changes_of_request_and_dtype(net):
    results = []
    for request, dtype in [("null", "float32"), ("write", "float32"), ("add", "float64")]:
        net.dense.weight.grad_req = request
        if dtype != net.dense.weight.dtype:
            net.cast(dtype)
        x = leaf(3, dtype)
        recorded(net, x, -x).backward()
        results.append(x.grad)
    return results


def second_derivative(net):
    x = leaf(5)
    with autograd.record():
        (slope,) = autograd.grad(net(x, -x), [x], create_graph=True)
        penalty = (slope * slope).sum()
    penalty.backward()
    return [slope, x.grad]


def errors_in_between(net):
    x = leaf(3)
    with pytest.raises(mx.MXNetError):
        recorded(net, x, leaf(2))
    y = recorded(net, x, -x)
    with pytest.raises(mx.MXNetError):
        y.backward(nd.ones(5))
    y.backward()
    return [x.grad]


@pytest.mark.parametrize("grad_req", ["write", "add"])
@pytest.mark.parametrize(
    "calls",
    [
        one_array_for_both_inputs,
        weight_as_an_input,
        block_on_its_own_result,
        many_calls_before_any_backward,
        changes_between_forward_and_backward,
        changes_of_request_and_dtype,
        second_derivative,
        errors_in_between,
    ],
)
def test_a_hybridized_block_follows_an_eager_one(calls, grad_req):
    def outcome(hybridize):
        mx.random.seed(SEED)
        net = Twice()
        net.initialize(mx.init.Xavier())
        net.collect_params().setattr("grad_req", grad_req)
        net.hybridize(hybridize)
        results = calls(net)
        parameters = net.collect_params().values()
        results += [each.data() if each.grad_req == "null" else each.grad() for each in parameters]
        return [each.asnumpy() for each in results]

    eager = outcome(False)
    scale = max(abs(each).max() for each in eager)
    for planned, expected in zip(outcome(True), eager, strict=True):
        np.testing.assert_allclose(planned, expected, atol=1e-3 * scale)


@pytest.mark.parametrize("hybridize", [False, True])
def test_a_block_works_after_a_first_call_that_failed(hybridize):
    net = nn.Conv2D(2, 3, weight_initializer="ones")
    net.initialize()
    net.hybridize(hybridize)
    with pytest.raises((mx.MXNetError, ValueError)):
        net(nd.ones((1, 5)))
    assert net(nd.ones((1, 2, 3, 3))).asnumpy().ravel().tolist() == [18, 18]


def test_an_error_in_the_middle_of_a_plan_spoils_no_later_call():
    net = nn.HybridLambda(lambda F, x, rows: F.take(F.square(x), rows, mode="raise") + 1)
    net.hybridize()
    x = nd.arange(100_000)
    x.attach_grad()
    for _ in range(2):
        with pytest.raises(IndexError):
            recorded(net, x, nd.array([1e6]))
        y = recorded(net, x, nd.array([3]))
        y.backward()
        assert (y.asscalar(), x.grad.sum().asscalar()) == (10, 6)


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize(
    "make_layer",
    [
        lambda: nn.Dropout(0.5),
        lambda: nn.HybridLambda(lambda F, x: F.LeakyReLU(-x, act_type="rrelu")[0]),
        lambda: gluon.rnn.GRU(4, 2, dropout=0.5, input_size=4),
    ],
)
def test_inference_draws_no_random_numbers(make_layer, hybridize):
    layer, x = make_layer(), nd.ones((3, 5, 4))
    layer.initialize()
    layer.hybridize(hybridize)

    def trained_after(inferences):
        mx.random.seed(SEED)
        for _ in range(inferences):
            layer(x)
        return recorded(layer, x).asnumpy()

    np.testing.assert_array_equal(trained_after(2), trained_after(0))


def test_the_constants_of_many_shapes_are_not_all_kept():
    """Each length has a table of its own, which depends on no input and so is computed once."""

    def with_table(F, x):
        return F.broadcast_add(x, F.sin(F.cumsum(F.ones_like(x))).reshape_like(x))

    net = nn.HybridLambda(with_table)
    net.hybridize()
    before = usage()[0]
    for length in range(2**20, 2**20 + 30):  # 4 MB each
        net(nd.ones(length))
    assert usage()[0] - before < 80 * 2**20


def test_executors_of_many_lengths_are_freed():
    graph = mx.sym.FullyConnected(mx.sym.tanh(mx.sym.var("data")), num_hidden=64, flatten=False)
    first = graph.simple_bind(mx.cpu(), data=(200, 64))

    def use(lengths):
        for length in lengths:
            executor = first.reshape(data=(length, 64))
            executor.forward(is_train=True, data=nd.ones((length, 64)))
            executor.backward()
        del executor
        return usage()[0]

    assert use([200]) >= use(range(100, 200))
