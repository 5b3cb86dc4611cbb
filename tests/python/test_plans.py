"""Plans against eager runs, on random networks and after every way of changing a weight."""

import ctypes
import pickle
import random

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn
from seeds import SEED

SIDE = 6

# Each keeps the shape (batch, channels, SIDE, SIDE).
EXPRESSIONS = [
    lambda F, a, b: a + b,
    lambda F, a, b: a * F.sigmoid(b),
    lambda F, a, b: F.relu(a + b),
    lambda F, a, b: a - b * 0.5 + 1,
    lambda F, a, b: a * a * 0.25,
    lambda F, a, b: F.relu(a),
    lambda F, a, b: F.clip(a, -0.5, 1),
    lambda F, a, b: F.minimum(F.maximum(a, -0.2), 0.7),
    lambda F, a, b: F.maximum(F.minimum(a, 0.1), 0.3) + b,
    lambda F, a, b: F.tanh(a) * 2,
    lambda F, a, b: F.LeakyReLU(a, slope=0.1),
    lambda F, a, b: F.LeakyReLU(a, act_type="gelu"),
    lambda F, a, b: F.where(F.sigmoid(a) > 0.3, a, b),
    lambda F, a, b: F.identity(a),
    lambda F, a, b: F.BlockGrad(a) + b,
    lambda F, a, b: F.ones_like(a) + b,
    lambda F, a, b: a.swapaxes(2, 3),
    lambda F, a, b: a.swapaxes(2, 3) + a,
    lambda F, a, b: a.flip(axis=3) + b,
    lambda F, a, b: F.reshape_like(a.transpose((0, 2, 3, 1)), b),
    lambda F, a, b: F.concat(a.slice_axis(1, 0, 3), b.slice_axis(1, 3, None), dim=1),
    lambda F, a, b: F.concat(*reversed(list(F.split(a, 2, axis=2))), dim=2),
    lambda F, a, b: F.broadcast_mul(a, F.mean(b, axis=(2, 3), keepdims=True)),
    lambda F, a, b: F.broadcast_add(a, F.mean(b, axis=(0, 2, 3), keepdims=True)),
    lambda F, a, b: F.broadcast_add(F.mean(b, axis=(0, 1, 2), keepdims=True), a),
    lambda F, a, b: F.softmax(a, axis=1),
    lambda F, a, b: F.batch_dot(a, b) * 0.2,
    lambda F, a, b: F.Dropout(a, p=0.2, axes=(2, 3)),
]


def random_layer(rng, channels):
    return rng.choice(
        [
            lambda: nn.Conv2D(channels, 1),
            lambda: nn.Conv2D(channels, 3, padding=1, use_bias=False),
            lambda: nn.Conv2D(channels, 3, padding=1, groups=channels),
            lambda: nn.Conv2D(channels, 1, activation="relu"),
            lambda: nn.Dense(SIDE, flatten=False),
            lambda: nn.BatchNorm(),
            lambda: nn.BatchNorm(),
            lambda: nn.LayerNorm(),
            lambda: nn.PReLU(in_channels=channels),
            lambda: nn.AvgPool2D(3, 1, 1),
        ]
    )()


class RandomNetwork(gluon.HybridBlock):
    """Mostly chains, which passes fuse, with enough branches to make fusing them unsafe."""

    def __init__(self, seed):
        super().__init__()
        rng = random.Random(SEED + seed)
        self.channels = rng.choice([SIDE, 16, 20])
        self.steps = []
        layers = []
        for count in range(1, 16):
            if count == 1 or rng.random() < 0.5:
                is_reused = layers and rng.random() < 0.15
                step = rng.choice(layers) if is_reused else random_layer(rng, self.channels)
                if not is_reused:
                    self.register_child(step)
                    layers.append(step)
            else:
                step = rng.choice(EXPRESSIONS)
            self.steps.append((step, rng.randrange(count), rng.random() < 0.5))
        self.returned = [-1, *rng.sample(range(16), rng.randrange(3))]

    def hybrid_forward(self, F, x):
        values = [x]
        for step, other, is_swapped in self.steps:
            if isinstance(step, gluon.Block):
                values.append(step(values[-1]))
            else:
                result = step(F, values[-1], values[other])
                values.append(values[other] + result if is_swapped else result)
        return [values[index] * 1 for index in self.returned]


def assert_close(actual, expected):
    assert len(actual) == len(expected)
    scale = max(np.abs(array).max() for array in expected)
    for got, wanted in zip(actual, expected):
        assert got.shape == wanted.shape
        assert np.linalg.norm(got - wanted) <= 2e-4 * (np.linalg.norm(wanted) + scale)


def train_and_infer(seed, hybridize):
    mx.random.seed(SEED + seed)
    net = RandomNetwork(seed)
    net.initialize(mx.init.Xavier())
    x = mx.nd.random.normal(shape=(1 + seed % 3, net.channels, SIDE, SIDE))
    net(x)
    net.hybridize(hybridize)
    x.attach_grad()
    results = []
    for is_training in (True, True, False):
        with autograd.record(train_mode=is_training):
            outputs = net(x)
        autograd.backward(outputs, [mx.nd.random.normal(shape=x.shape) for _ in outputs])
        parameters = net.collect_params().values()
        state = [p.data() if p.grad_req == "null" else p.grad() for p in parameters]
        results.append([array.asnumpy() for array in (*outputs, x.grad, *state, *net(x))])
    return results


@pytest.mark.parametrize("seed", range(150))
def test_a_random_network_gives_the_same_planned_and_eager(seed):
    for planned, eager in zip(train_and_infer(seed, True), train_and_infer(seed, False)):
        assert_close(planned, eager)


def test_bounds_that_join_a_product_keep_nan():
    layer = nn.Dense(2, use_bias=False, weight_initializer="ones")
    net = nn.HybridSequential()
    net.add(layer, nn.HybridLambda(lambda F, x: F.minimum(F.maximum(x, 0), 6)))
    net.initialize()
    x = mx.nd.array([[-1], [3], [7], [np.nan]])
    expected = np.repeat([[0], [3], [6], [np.nan]], 2, axis=1)
    np.testing.assert_array_equal(net(x).asnumpy(), expected)
    net.hybridize()
    np.testing.assert_array_equal(net(x).asnumpy(), expected)
    assert net._cached_op.function.statistics().steps == 1


def through_dlpack(parameter):
    shared = np.from_dlpack(parameter.data())
    yield
    doubled = shared * 2
    ctypes.memmove(shared.ctypes.data, doubled.ctypes.data, shared.nbytes)  # read-only in NumPy 1


def through_an_earlier_alias(parameter):
    alias = parameter.data().reshape(-1)[1:]
    yield
    alias += 0.5


def through_a_training_step(parameter):
    parameter.grad_req = "write"
    trainer = gluon.Trainer([parameter], "sgd", {"learning_rate": 0.5})
    with autograd.record():
        loss = -parameter.data()
    loss.backward()
    yield
    trainer.step(1)


def at_once(change):
    def route(parameter):
        yield
        change(parameter, parameter.data())

    return route


ROUTES = {
    "dlpack": through_dlpack,
    "alias": through_an_earlier_alias,
    "trainer": through_a_training_step,
    "set_data": at_once(lambda parameter, w: parameter.set_data(w * 2)),
    "in place": at_once(lambda parameter, w: w.__imul__(2)),
    "slice": at_once(lambda parameter, w: w.__setitem__(slice(None, None, 2), 0.25)),
    "positions": at_once(lambda parameter, w: w.__setitem__([0, 3], 0.25)),
    "out": at_once(lambda parameter, w: mx.nd.exp(w, out=w)),
    "copyto": at_once(lambda parameter, w: (w + 1).copyto(w)),
    "sampler": at_once(lambda parameter, w: mx.nd.random.uniform(1, 2, out=w)),
    "update": at_once(lambda parameter, w: mx.nd.sgd_update(w, -w, lr=1, out=w)),
    "initialize": at_once(lambda p, w: p.initialize(mx.init.Constant(0.3), force_reinit=True)),
}


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
def test_packed_and_folded_weights_follow_every_change(route, hybridize):
    def fresh_network():
        net = nn.HybridSequential(prefix="net_")
        with net.name_scope():
            net.add(nn.Conv2D(32, 3, padding=1), nn.BatchNorm(), nn.Conv2D(32, 1), nn.Dense(24))
        net.initialize(mx.init.Xavier())
        net(x)
        return net

    mx.random.seed(SEED)
    x = mx.nd.random.normal(shape=(8, 32, 12, 12))
    net = fresh_network()
    net.hybridize(hybridize)
    for parameter in (net[0].weight, net[1].gamma, net[2].weight, net[3].weight):
        change = route(parameter)
        next(change)
        before = net(x).asnumpy()
        next(change, None)

        twin = fresh_network()
        for name, original in net.collect_params().items():
            twin.collect_params()[name].set_data(pickle.loads(pickle.dumps(original.data())))
        expected = twin(x).asnumpy()
        assert np.abs(expected - before).max() > 1e-3
        assert_close([net(x).asnumpy()], [expected])
