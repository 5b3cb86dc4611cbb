"""Statistics, norms and running sums keep their digits on constant, huge, tiny and long data."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn
from seeds import SEED

both_ways = pytest.mark.parametrize("hybridize", [False, True], ids=["eager", "hybridized"])
SHAPE = (3, 6, 50)
# Each layer, and a reshape of the data with the axes that it normalises over.
NORMS = {
    "layer": (lambda: nn.LayerNorm(epsilon=1e-5), SHAPE, (2,)),
    "layer across": (lambda: nn.LayerNorm(1, epsilon=1e-5), SHAPE, (1,)),
    "instance": (lambda: nn.InstanceNorm(epsilon=1e-5), SHAPE, (2,)),
    "group": (lambda: nn.GroupNorm(2, epsilon=1e-5), (3, 2, 150), (2,)),
    "batch": (lambda: nn.BatchNorm(epsilon=1e-5), SHAPE, (0, 2)),
}


def noise(*shape, seed=0):
    return np.random.RandomState(SEED + seed).randn(*shape)


def run(block, data, hybridize, head=None):
    """The output in training mode, and the gradient of the data."""
    block.initialize()
    block.hybridize(hybridize)
    x = nd.array(data, dtype=data.dtype)
    x.attach_grad()
    with autograd.record():
        y = block(x)
    y.backward(None if head is None else nd.array(head, dtype=y.dtype))
    return y.asnumpy(), x.grad.asnumpy()


def applying(function):
    return nn.HybridLambda(function)


@both_ways
@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize(("mean", "spread"), [(0, 1e30), (1e25, 1e24), (1e4, 0.1), (1.6e9, 1e3)])
def test_norms_of_huge_or_distant_data(name, hybridize, mean, spread):
    make, shape, axes = NORMS[name]
    data, head = (mean + spread * noise(*SHAPE)).astype("float32"), noise(*SHAPE, seed=1)
    output, gradient = run(make(), data, hybridize, head)

    x, dy = data.astype("float64").reshape(shape), head.reshape(shape)
    deviation = np.sqrt(x.var(axes, keepdims=True) + 1e-5)
    y = (x - x.mean(axes, keepdims=True)) / deviation
    dx = dy - dy.mean(axes, keepdims=True) - y * (dy * y).mean(axes, keepdims=True)
    # BatchNorm centres on the mean that it stores, which is a float32.
    tolerance = 2e-5 + (name == "batch") * 1e-7 * mean / spread
    np.testing.assert_allclose(output.reshape(shape), y, atol=tolerance)
    np.testing.assert_allclose(gradient.reshape(shape) * deviation, dx, atol=tolerance)


@both_ways
@pytest.mark.parametrize("name", NORMS)
@pytest.mark.parametrize("value", [0, 0.1, 1234.56, 1.234e15, -7.7e30])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_norms_of_constant_data_are_zero(name, hybridize, value, dtype):
    block = NORMS[name][0]()
    block.cast(dtype)
    output, gradient = run(block, np.full(SHAPE, value, dtype), hybridize, noise(*SHAPE))
    np.testing.assert_array_equal(output, 0)
    assert 100 < np.abs(gradient).max() < 1e4


def test_layer_norm_of_a_long_row():
    data = (3 + noise(1, 2_000_000)).astype("float32")
    output, _ = run(nn.LayerNorm(epsilon=0), data, False)
    x = data.astype("float64")
    np.testing.assert_allclose(output, (x - x.mean()) / x.std(), atol=5e-6)


@both_ways
@pytest.mark.parametrize("source", ["data", "product", "bias"])
def test_stored_statistics_centre_before_they_scale(hybridize, source):
    mean, spread, small = 1.6e9, 1024, np.round(8 * noise(5, 4)) * 128
    net = nn.HybridSequential()
    bias = mean if source == "bias" else 0
    if source != "data":
        settings = {"bias_initializer": mx.init.Constant(bias), "in_units": 4}
        net.add(nn.Dense(4, weight_initializer=mx.init.Constant(nd.eye(4)), **settings))
    net.add(
        nn.BatchNorm(
            use_global_stats=True,
            gamma_initializer=mx.init.Constant(0.7),
            running_mean_initializer=mx.init.Constant(mean),
            running_variance_initializer=mx.init.Constant(spread**2),
        )
    )
    data = (small + mean - bias).astype("float32")
    recorded, gradient = run(net, data, hybridize)
    for output in (recorded, net(nd.array(data)).asnumpy()):
        np.testing.assert_allclose(output, 0.7 * small / spread, atol=1e-6)
    np.testing.assert_allclose(gradient, 0.7 / spread, rtol=1e-6)
    np.testing.assert_allclose(net[-1].gamma.grad().asnumpy(), small.sum(0) / spread, atol=1e-5)


@both_ways
@pytest.mark.parametrize("size", [0, 1e-30, 1, 1e30])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_lengths_at_any_scale(hybridize, size, dtype):
    size = size if dtype == "float32" else size**9
    data, direction = np.array([[3, -4], [0, 0]], dtype) * size, [[0.6, -0.8], [0, 0]]
    length, gradient = run(applying(lambda F, x: F.norm(x, axis=1)), data, hybridize)
    np.testing.assert_allclose(length, [5 * size, 0], rtol=1e-6)
    np.testing.assert_allclose(gradient, np.multiply(direction, size > 0), rtol=1e-6)
    unit, gradient = run(applying(lambda F, x: F.L2Normalization(x)), data, hybridize)
    np.testing.assert_allclose(unit, np.multiply(direction, size >= 1), atol=1e-6)
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("size", [1e-30, 1e30])
@pytest.mark.parametrize("order", [None, 0.5, 2, 3, -2])
def test_numpy_norms_at_any_scale(order, size):
    x = mx.np.array([3 * size, -4 * size, 2 * size])
    expected = np.linalg.norm([3, -4, 2], order) * size
    assert mx.np.linalg.norm(x, order).item() == pytest.approx(expected, rel=1e-5, abs=0)


@pytest.mark.parametrize("ddof", [0, 1])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_deviation_of_equal_values_is_zero_with_a_zero_gradient(ddof, dtype):
    x = mx.np.array([[0.1] * 7, [0] * 7, [1234.56] * 7], dtype=dtype)
    x.attach_grad()
    with autograd.record():
        spread = x.std(axis=1, ddof=ddof) + x.var(axis=1, ddof=ddof)
    spread.backward()
    assert not spread.asnumpy().any()
    assert not x.grad.asnumpy().any()


@pytest.mark.parametrize(("mean", "spread"), [(0, 1e30), (0, 1e-30), (1e7, 1), (3e38, 1e35)])
def test_deviation_at_any_scale(mean, spread):
    data = (mean + spread * noise(1000, 3)).astype("float32")
    expected = data.astype("float64").std(0)
    np.testing.assert_allclose(mx.np.array(data).std(0).asnumpy(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "function",
    [mx.np.hypot, mx.np.arctan2, lambda a, b: mx.np.linalg.norm(mx.np.concatenate([a, b]), 0.5)],
)
def test_gradients_at_the_origin_are_zero(function):
    a, b = mx.np.zeros(2), mx.np.zeros(2)
    a.attach_grad()
    b.attach_grad()
    with autograd.record():
        y = function(a, b)
    y.backward()
    assert a.grad.tolist() == b.grad.tolist() == [0, 0]


@both_ways
@pytest.mark.parametrize(("dtype", "large"), [("float16", 1e3), ("float32", 1e25)])
def test_cosine_loss_of_zero_and_large_vectors(hybridize, dtype, large):
    loss = gluon.loss.CosineEmbeddingLoss()
    loss.hybridize(hybridize)
    a = nd.array([[0, 0], [0, 0], [3 * large, 4 * large]], dtype=dtype)
    b = nd.array([[1, 2], [0, 0], [4 * large, 3 * large]], dtype=dtype)
    a.attach_grad()
    with autograd.record():
        values = loss(a, b, nd.ones(3, dtype=dtype))
    values.backward()
    np.testing.assert_allclose(values.asnumpy().ravel(), [1, 1, 0.04], atol=2e-3)
    assert not a.grad[:2].asnumpy().any()


@pytest.mark.parametrize("shape", [(300_000,), (30_000, 11)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("float32", 2e-7)])
def test_running_sums_and_their_gradients_do_not_drift(shape, dtype, tolerance):
    data = np.full(shape, 0.1, dtype)
    sums, gradient = run(applying(lambda F, x: F.cumsum(x, axis=0)), data, False, data)
    expected = data.astype("float64").cumsum(0)
    np.testing.assert_allclose(sums, expected, rtol=tolerance)
    np.testing.assert_allclose(gradient, expected[::-1], rtol=tolerance)


@pytest.mark.parametrize(
    ("loss", "prediction", "label", "value", "slope"),
    [
        (gluon.loss.SigmoidBCELoss(), 0, 1, np.log(2), -0.5),
        (gluon.loss.LogisticLoss(), 0, -1, np.log(2), 0.5),
        (gluon.loss.SigmoidBCELoss(from_sigmoid=True), 0, 0, 0, 1),
        (gluon.loss.KLDivLoss(), -1, 0, 0, 0),
        (gluon.loss.PoissonNLLLoss(from_logits=False), 0, 0, 0, 1),
        (gluon.loss.HuberLoss(), 4e4, 0, 4e4, 1),
    ],
    ids=lambda x: type(x).__name__ if isinstance(x, gluon.Block) else "",
)
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_losses_at_their_edges(loss, prediction, label, value, slope, dtype):
    x = nd.array([[prediction]], dtype=dtype)
    x.attach_grad()
    with autograd.record():
        y = loss(x, nd.array([[label]], dtype=dtype))
    y.backward()
    assert (y.asscalar(), x.grad.asscalar()) == pytest.approx((value, slope), rel=1e-3)


def test_a_sum_of_many_float16_arrays_does_not_stall():
    assert nd.add_n(*[nd.ones(1, dtype="float16")] * 3000).asscalar() == 3000


@both_ways
@pytest.mark.parametrize("axis", [1, -1])
def test_stored_statistics_before_a_relu(hybridize, axis):
    data, mean = (1e4 + noise(2, 37, 9, 37)).astype("float32"), 1e4 + np.arange(37) / 32
    net = nn.HybridSequential()
    norm = nn.BatchNorm(axis, running_mean_initializer=mx.init.Constant(nd.array(mean)))
    net.add(norm, nn.Activation("relu"))
    net.initialize()
    net.hybridize(hybridize)
    expected = np.maximum(data - (mean[:, None, None] if axis == 1 else mean), 0)
    np.testing.assert_allclose(net(nd.array(data)).asnumpy(), expected, rtol=1e-5)


@both_ways
def test_a_group_norm_passes_no_gradient_for_a_sum_of_its_outputs(hybridize):
    layer, x = mx.gluon.nn.GroupNorm(), mx.nd.ones((2, 10, 10, 10))
    layer.initialize()
    layer.hybridize(hybridize)
    x.attach_grad()
    with mx.autograd.record():
        y = layer(x)
    y.backward()
    assert abs(x.grad).max().asscalar() < 1e-6
