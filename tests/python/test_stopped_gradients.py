"""What lies behind a stopped gradient: losses still send theirs, and statistics still move."""

import numpy
import pytest
from numpy.testing import assert_allclose

import mxnet as mx
from mxnet import autograd, gluon, nd, sym

both_ways = pytest.mark.parametrize("hybridize", [False, True])

# Each takes the value to stop, and another that has a gradient.
STOPS = {
    "BlockGrad": lambda F, x, w: F.BlockGrad(x),
    "comparison": lambda F, x, w: x > 0,
    "round": lambda F, x, w: F.round(x),
    "argmax": lambda F, x, w: F.argmax(x, axis=1),
    "integers": lambda F, x, w: F.cast(F.one_hot(F.cast(x, "int32"), 2), "float32"),
    "shape": lambda F, x, w: F.reshape_like(w, x),
    "condition": lambda F, x, w: F.where(x, w, w * 2),
    "positions": lambda F, x, w: F.take(w, x),
}
every_stop = pytest.mark.parametrize("stop", STOPS.values(), ids=STOPS)


def variable(values):
    x = nd.array(values)
    x.attach_grad()
    return x


def block_of(function, hybridize):
    block = gluon.nn.HybridLambda(function)
    block.hybridize(hybridize)
    return block


def batch_norm(hybridize=False, **options):
    layer = gluon.nn.BatchNorm(momentum=0.5, in_channels=1, **options)
    layer.initialize()
    layer.hybridize(hybridize)
    return layer


def mean_of(layer):
    return layer.running_mean.data().asscalar()


@every_stop
@pytest.mark.parametrize("hybridized", ["nothing", "loss", "all"])
def test_a_loss_behind_a_stop_sends_its_gradient(stop, hybridized):
    loss = block_of(lambda F, x: F.MakeLoss(x * x, grad_scale=3), hybridized != "nothing")
    net = block_of(lambda F, x, w: stop(F, loss(x), w), hybridized == "all")
    x, w = variable([[1], [2]]), variable([[3], [4]])
    with autograd.record():
        y = net(x, w)
    y.backward()
    assert_allclose(x.grad.asnumpy(), [[6], [12]])


@both_ways
@pytest.mark.parametrize(
    "loss, expected",
    [
        (lambda F, x, y: F.make_loss(x), [1, 1]),
        (lambda F, x, y: F.LinearRegressionOutput(x, F.zeros_like(x) + 1), [-0.5, -0.5]),
        (lambda F, x, y: F.SoftmaxOutput(x, y), [0.5, -0.5]),
        (lambda F, x, y: F.SoftmaxOutput(x, y, out_grad=True), [0, 0]),
        (lambda F, x, y: F.SVMOutput(x, y, use_linear=True), [1, -1]),
    ],
)
def test_each_loss_is_heard_through_block_grad(loss, expected, hybridize):
    x = variable([[0, 0]])
    with autograd.record():
        y = block_of(lambda F, x, y: F.BlockGrad(loss(F, x, y)), hybridize)(x, nd.ones(1))
    y.backward()
    assert_allclose(x.grad.asnumpy(), [expected])


def test_a_function_behind_a_stop_is_given_zeros():
    class Offset(autograd.Function):
        def forward(self, x):
            return x + 0

        def backward(self, gradient):
            return gradient + 5

    x = variable([1, 2])
    with autograd.record():
        y = nd.BlockGrad(Offset()(x)) + x
    y.backward()
    assert_allclose(x.grad.asnumpy(), [6, 6])


@every_stop
@pytest.mark.parametrize("hybridized", ["nothing", "layer", "all"])
def test_batch_norm_behind_a_stop_moves_once_for_each_pass(stop, hybridized):
    layer = batch_norm(hybridized != "nothing")

    class Net(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.layer = layer

        def hybrid_forward(self, F, x, w):
            return stop(F, self.layer(x), w)

    net = Net()
    net.hybridize(hybridized == "all")
    with autograd.record():
        y = net(nd.array([[7], [9]]), variable([[3], [4]]))
    assert mean_of(layer) == 0
    y.backward(retain_graph=True)
    assert mean_of(layer) == 4
    y.backward()
    assert mean_of(layer) == 6
    assert layer.running_var.data().asscalar() == 1
    assert layer.beta.grad().asscalar() == 0


def test_a_mask_leads_to_the_batch_norm_behind_it():
    layer, w = batch_norm(), variable([[3], [4]])
    with autograd.record():
        y = w[(layer(nd.array([[7], [9]])) > 0).astype("bool")]
    y.backward()
    assert mean_of(layer) == 4


@both_ways
def test_batch_norm_with_no_gradient_to_give_moves_only_when_recorded(hybridize):
    layer, w = batch_norm(hybridize, scale=False, center=False), variable([1])
    x = nd.array([[7], [9]])
    with autograd.train_mode():
        layer(x)
    with autograd.record(train_mode=False):
        layer(x)
    assert mean_of(layer) == 0
    for expected in (4, 6):
        with autograd.record():
            y = layer(x) * w
        y.backward()
        assert mean_of(layer) == expected


def test_stopped_gradients_cost_nothing_and_spread_no_nan():
    x = variable([0, 4])
    with autograd.record():
        y = nd.BlockGrad(nd.sqrt(x)) + x
    y.backward()
    assert_allclose(x.grad.asnumpy(), [1, 1])


def test_another_pass_may_have_freed_what_is_behind_a_stop():
    x, w = variable([1, 2]), variable([1, 1])
    with autograd.record():
        square = x * x
        y = nd.BlockGrad(square) * w
    square.backward()
    y.backward()
    assert_allclose(w.grad.asnumpy(), [1, 4])
    assert_allclose(x.grad.asnumpy(), [2, 4])


@pytest.mark.parametrize("learnt", [[], ["w"], ["w", "norm_beta"]])
def test_an_executor_moves_statistics_whatever_it_differentiates(learnt):
    graph = sym.BlockGrad(sym.BatchNorm(sym.var("data"), momentum=0.5, name="norm")) * sym.var("w")
    executor = graph.simple_bind(mx.cpu(), dict.fromkeys(learnt, "write"), data=(2, 1))
    for expected in (4, 6):
        executor.forward(True, data=nd.array([[7], [9]]))
        executor.backward()
        assert executor.aux_dict["norm_moving_mean"].asscalar() == expected


def test_a_module_learns_through_a_blocked_loss():
    points = numpy.random.randn(64, 2).astype("float32")
    batches = mx.io.NDArrayIter(points, points[:, 0] > 0, batch_size=16)
    scores = sym.FullyConnected(sym.var("data"), num_hidden=2)
    module = mx.mod.Module(sym.BlockGrad(sym.SoftmaxOutput(scores, name="softmax")))
    module.fit(batches, num_epoch=10, optimizer_params={"learning_rate": 0.5})
    assert module.score(batches, "acc")[0][1] > 0.9


@pytest.mark.parametrize("use_global_stats", [False, True])
@pytest.mark.parametrize("route", ["eager", "hybridized", "executor"])
def test_training_puts_ones_back_into_a_fixed_gamma(route, use_global_stats):
    def normalize(F, *inputs):
        return F.BatchNorm(*inputs, fix_gamma=True, use_global_stats=use_global_stats)

    gamma = variable([0.25])
    inputs = [nd.array([[7], [9]]), gamma, nd.zeros(1), nd.zeros(1), nd.ones(1)]
    for _ in range(2):
        gamma *= 0.5
        if route == "executor":
            graph = normalize(sym, *map(sym.var, "xgbmv"))
            executor = graph.bind(mx.cpu(), inputs[:3], {"g": gamma.grad}, aux_states=inputs[3:])
            executor.forward(True)
            executor.backward()
        else:
            with autograd.record():
                y = block_of(normalize, route == "hybridized")(*inputs)
            y.backward()
        assert (gamma.asscalar(), gamma.grad.asscalar()) == (1, 0)
