"""Plans that are resized, and caches that are appended to, against eager runs and NumPy."""

import random

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn
from seeds import SEED

pytestmark = pytest.mark.filterwarnings("ignore:.* does not use")

WIDTH = 64


class Layer(gluon.HybridBlock):
    def __init__(self, body):
        super().__init__()
        self.body, self.dense, self.norm = body, nn.Dense(WIDTH, flatten=False), nn.LayerNorm()
        self.table = self.params.get("table", shape=(100, WIDTH))

    def hybrid_forward(self, F, x, table):
        return self.body(F, self.norm(F.relu(self.dense(x)) + x), table)


def pair_of(make):
    """A network that runs eagerly, and its hybridized twin."""
    nets = make(), make()
    nets[1].hybridize()
    for net in nets:
        mx.random.seed(SEED)
        net.initialize(mx.init.Uniform(0.2))
        for parameter in net.collect_params().values():
            if 0 in parameter.shape:
                parameter.shape = tuple(extent or WIDTH for extent in parameter.shape)
                parameter._finish_deferred_init()
    return nets


def statistics(net):
    return net._cached_op.function.statistics()


def assert_close(result, expected):
    expected = expected.asnumpy()
    np.testing.assert_allclose(result.asnumpy(), expected, atol=1e-4 * max(1, abs(expected).max()))


def compare(nets, batch, length, is_recorded=False):
    x = mx.nd.array(np.random.RandomState(length).normal(size=(batch, length, WIDTH)))
    x.attach_grad()
    results = []
    for net in nets:
        mx.random.seed(SEED)
        with autograd.record() if is_recorded else autograd.pause():
            y = net(x)
        if is_recorded:
            y.backward(mx.nd.arange(y.size).sin().reshape_like(y))
        results.append([y, x.grad.copy(), net.dense.weight.grad()][: 3 if is_recorded else 1])
    for expected, result in zip(*results):
        assert_close(result, expected)


def attend(F, x, table):
    heads = x.reshape((0, 0, 8, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))
    scores = F.batch_dot(heads, heads, transpose_b=True) * 0.1
    return F.batch_dot(F.Dropout(F.softmax(scores), 0.2), heads)


def with_positions(F, x, table):
    return F.broadcast_add(x, F.slice_like(table.expand_dims(0), x, axes=1) * 2)


POLYNOMIAL = {
    "attention": attend,
    "scores": lambda F, x, _: F.batch_dot(x, x, transpose_b=True),
    "mean": lambda F, x, _: F.mean(x, axis=1) * 2 + 1,
    "positions": with_positions,
    "counting": lambda F, x, _: F.broadcast_mul(F.contrib.arange_like(x, axis=1), x.swapaxes(1, 2)),
    "last": lambda F, x, _: x.slice_axis(1, -1, None) + x.flip(1).slice_axis(1, 0, 1),
    "joined": lambda F, x, _: F.concat(x, F.ones_like(x), x, dim=1).reshape(-1),
}
BENT = {
    "clamped": lambda F, x, _: F.slice(x, (None, -21), (None, None)) * 2,
    "clamped at the end": lambda F, x, _: F.slice(x, (None, 0), (None, 37)) * 2,
    "every third": lambda F, x, _: F.slice(x, (None, 0), (None, None), (1, 3)) * 2,
    "every fortieth": lambda F, x, _: F.slice(x, (None, 0), (None, None), (1, 40)) * 2,
    "root": lambda F, x, _: F.contrib.div_sqrt_dim(x.swapaxes(1, 2)),
    "pooled": lambda F, x, _: F.Pooling(x.swapaxes(1, 2), kernel=(2,), stride=(16,), pad=(1,)),
}


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("name", POLYNOMIAL)
def test_new_sizes_are_not_compiled(name, is_recorded):
    nets = pair_of(lambda: Layer(POLYNOMIAL[name]))
    rng = random.Random(SEED)
    for length in rng.sample(range(2, 90), 40):
        compare(nets, 3, length, is_recorded)
    assert statistics(nets[1]).resizings >= 30
    assert statistics(nets[1]).compilations < 20


def test_batch_and_length_change_together():
    nets = pair_of(lambda: Layer(attend))
    rng = random.Random(SEED)
    for length in rng.sample(range(2, 80), 50):
        compare(nets, rng.randint(2, 6), length, True)
    for batch, length in [(1, 9), (4, 1), (1, 1)]:
        compare(nets, batch, length, True)
    assert statistics(nets[1]).resizings >= 35


@pytest.mark.parametrize("lengths", [range(2, 90), range(90, 1, -1)])
@pytest.mark.parametrize("name", BENT)
def test_sizes_that_are_not_polynomials(name, lengths):
    nets = pair_of(lambda: Layer(BENT[name]))
    for length in lengths:
        if name != "clamped" or length >= 21:
            compare(nets, 2, length)
    assert statistics(nets[1]).compilations < 1.4 * len(lengths)


def test_a_size_that_is_refused_stays_so():
    nets = pair_of(lambda: Layer(with_positions))
    for length in range(80, 101):
        compare(nets, 2, length)
    with pytest.raises(mx.MXNetError, match="slice_like"):
        nets[1](mx.nd.zeros((2, 101, WIDTH)))
    compare(nets, 2, 50)


def test_resized_plans_follow_the_weights():
    nets = pair_of(lambda: Layer(lambda F, x, table: F.dot(x, table * 2, transpose_b=True)))
    for length in range(2, 20):
        for net in nets:
            net.table.data()[:] *= 1.1
        compare(nets, 2, length)


def append(F, cache, token):
    cache = F.concat(cache, token, dim=1)
    return F.batch_dot(F.softmax(F.batch_dot(token, cache, transpose_b=True)), cache), cache


def appender(hybridize):
    net = nn.HybridLambda(append)
    net.hybridize(hybridize)
    return net


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
def test_appending_changes_no_other_array(batch, hybridize):
    rng, net = np.random.RandomState(SEED), appender(hybridize)
    first = np.zeros((batch, 14, WIDTH), "float32")
    caches = [(mx.nd.array(first), first)]
    for _ in range(200):
        # Mostly the longest goes on, but earlier ones branch, and some are written to.
        cache, expected = caches[-1 if rng.rand() < 0.9 else rng.randint(-min(len(caches), 3), 0)]
        if rng.rand() < 0.05:
            cache[:, -1] = expected[:, -1] = rng.rand()
        token = rng.normal(size=(batch, 1, WIDTH)).astype("float32") / 4
        output, cache = net(cache, mx.nd.array(token))
        caches.append((cache, np.concatenate([expected, token], 1)))
        weights = np.exp(token @ caches[-1][1].swapaxes(1, 2))
        expected = weights / weights.sum(-1, keepdims=True) @ caches[-1][1]
        np.testing.assert_allclose(output.asnumpy(), expected, atol=1e-5)
    for cache, expected in caches:
        np.testing.assert_array_equal(cache.asnumpy(), expected)


def test_decoding_again_compiles_nothing():
    net, token, counts = appender(True), mx.nd.ones((3, 1, WIDTH)), []
    for _ in range(2):
        cache = token
        for _ in range(300):
            _, cache = net(cache, token)
        counts.append(statistics(net).compilations)
    assert counts[0] == counts[1] < 45
