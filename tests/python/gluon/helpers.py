import numpy as np

import mxnet as mx
from mxnet.gluon import nn
from seeds import SEED


def random(*shape, seed=0):
    return np.random.default_rng(SEED + seed).uniform(-1, 1, shape).astype("float32")


def array(*shape, seed=0):
    return mx.nd.array(random(*shape, seed=seed))


def assert_close(actual, expected):
    actual, expected = (x.asnumpy() if hasattr(x, "asnumpy") else x for x in (actual, expected))
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def ready(block, hybridized=False, **kwargs):
    block.initialize(mx.init.Uniform(0.5), **kwargs)
    block.hybridize(hybridized)
    return block


def small_network(prefix=None):
    network = nn.HybridSequential(prefix=prefix)
    with network.name_scope():
        network.add(nn.Conv2D(4, 3, activation="relu"), nn.BatchNorm(), nn.Flatten(), nn.Dense(3))
    return network


def sigmoid(x):
    return 1 / (1 + np.exp(-x))
