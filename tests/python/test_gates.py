"""Swish, hard swish and GELU become part of the product before them, however they are spelled."""

import math

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from mxnet.gluon import nn
from seeds import SEED

GATES = {
    "swish": [
        lambda F, x: x * F.sigmoid(x),
        lambda F, x: F.Activation(1.702 * x, act_type="sigmoid") * x,
    ],
    "hard_swish": [
        lambda F, x: x * F.clip(x + 3, 0, 6) / 6,
        lambda F, x: x * (F.minimum(F.relu(3 + x), 6) * (1 / 6)),
        lambda F, x: (x / 6) * (F.clip(x, -3, 3) + 3),
        lambda F, x: F.hard_sigmoid(x, alpha=0.25, beta=0.4) * x,
    ],
    "gelu": [lambda F, x: 0.5 * x * (1 + F.erf(x / math.sqrt(2)))],
}
LOOKALIKES = [
    lambda F, x: x * F.sigmoid(x + 1),
    lambda F, x: x * F.sigmoid(-x),
    lambda F, x: (x + 1) * F.sigmoid(x),
    lambda F, x: x * F.clip(3 - x, 0, 6) / 6,
    lambda F, x: x * F.clip(x + 3, 0, 6) / 5,
    lambda F, x: x * F.clip(x + 3, 1, 6) / 6,
    lambda F, x: 0.5 * x * (1 + F.erf(x)),
    lambda F, x: x * F.sigmoid(x) + x,
    lambda F, x: x * F.sigmoid(x) * F.sigmoid(x),
]
PRODUCTS = [
    lambda: nn.Dense(21, flatten=False),
    lambda: nn.Conv2D(43, 1),
    lambda: nn.Conv2D(35, 3, padding=1),
    lambda: nn.Conv2D(19, 3, 2, 1, groups=19),
    lambda: nn.Conv2D(19, 5, 1, 2, groups=19),
]


def network(product, gate):
    mx.random.seed(SEED)
    net = nn.HybridSequential()
    net.add(product(), nn.HybridLambda(gate))
    net.initialize(mx.init.Normal(0.5))
    return net, nd.random.normal(shape=(2, 19, 14, 15))


def planned(net, data):
    """The listing of the plan, once it has agreed with an eager run."""
    expected = net(data).asnumpy()
    net.hybridize()
    np.testing.assert_allclose(net(data).asnumpy(), expected, rtol=1e-5, atol=2e-6)
    return net._cached_op.function.describe()


@pytest.mark.parametrize("product", PRODUCTS)
@pytest.mark.parametrize(("name", "gate"), [(n, g) for n, gates in GATES.items() for g in gates])
def test_gates_are_fused(product, name, gate):
    assert f"+{name}" in planned(*network(product, gate))


@pytest.mark.parametrize("function", LOOKALIKES)
def test_other_functions_keep_their_values(function):
    planned(*network(PRODUCTS[1], function))


@pytest.mark.parametrize("gate", [GATES["swish"][0], GATES["hard_swish"][0]])
def test_gates_of_extreme_values(gate):
    net, _ = network(lambda: nn.Dense(1, use_bias=False, weight_initializer="ones"), gate)
    extremes = [np.nan, np.inf, -np.inf, 1e30, -1e30, 0]
    planned(net, nd.array([*extremes, *np.linspace(-120, 120, 1001)]).reshape(-1, 1))


def test_a_gate_whose_gradient_is_needed_keeps_its_input():
    net, data = network(PRODUCTS[1], GATES["swish"][0])
    gradients = []
    for is_planned in (False, True):
        net.hybridize(is_planned)
        with autograd.record():
            output = net(data)
        output.backward()
        gradients.append(net[0].weight.grad().asnumpy())
    np.testing.assert_allclose(*gradients, rtol=1e-4, atol=1e-3)
