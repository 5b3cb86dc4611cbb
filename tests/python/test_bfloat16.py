"""bfloat16 on a CPU is planned like float32."""

import re

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd
from mxnet.gluon import nn


class Residual(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.body = nn.HybridSequential()
        self.body.add(nn.Conv2D(16, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"))
        self.body.add(nn.Conv2D(16, 3, padding=1, groups=16), nn.BatchNorm())
        self.pool = nn.MaxPool2D()

    def hybrid_forward(self, F, x):
        return self.pool(F.relu(self.body(x) + x))


class Attention(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.project = nn.Dense(16, flatten=False)
        self.widen = nn.Dense(16, flatten=False)
        self.norm = nn.LayerNorm()

    def hybrid_forward(self, F, x):
        query = self.project(x)
        mixed = F.batch_dot(F.softmax(F.batch_dot(query, x, transpose_b=True)), x)
        hidden = F.LeakyReLU(self.widen(mixed), act_type="gelu")
        return self.norm(hidden * F.sigmoid(x) + x)


def run(make, shape, dtype, is_training):
    mx.random.seed(1)
    net = make()
    net.initialize(mx.init.Xavier())
    x = mx.nd.random.uniform(-1, 1, shape)
    net(x)
    net.cast(mx.nd.zeros(1, dtype=dtype).dtype)
    net.hybridize()
    x = x.astype(dtype)
    x.attach_grad()
    with autograd.record() if is_training else autograd.predict_mode():
        results = [net(x)]
    if is_training:
        results[0].backward(mx.nd.random.uniform(-1, 1, results[0].shape).astype(dtype))
        results.append(x.grad)
    return net._cached_op.function, [each.astype("float32").asnumpy() for each in results]


def large_steps(function):
    """Leaves out the casts of vectors, which norms keep in float32."""
    steps = function.describe().splitlines()
    return sum(not re.search(r"copy -> \w+ \(\d+,\)", step) for step in steps)


@pytest.mark.parametrize("is_training", [False, True])
@pytest.mark.parametrize(("make", "shape"), [(Residual, (2, 16, 8, 8)), (Attention, (2, 5, 16))])
def test_a_block_takes_as_few_steps_as_in_float32(make, shape, is_training):
    wide, expected = run(make, shape, "float32", is_training)
    narrow, results = run(make, shape, "bfloat16", is_training)
    assert large_steps(narrow) <= large_steps(wide), narrow.describe()
    for result, wanted in zip(results, expected):
        assert np.linalg.norm(result - wanted) < 0.15 * np.linalg.norm(wanted)
