import numpy as np
import pytest

import mxnet as mx

from .helpers import assert_close


def filled(initializer, *shape, name="layer_weight"):
    array = mx.nd.full(shape, 9)
    initializer(mx.init.InitDesc(name), array)
    return array.asnumpy()


@pytest.mark.parametrize(
    ("initializer", "deviation"),
    [
        (mx.init.Uniform(), 0.07 / 3**0.5),
        (mx.init.Normal(2), 2),
        (mx.init.Xavier(), (1 / 270) ** 0.5),
        (mx.init.Xavier("gaussian", "in", 2), (2 / 180) ** 0.5),
        (mx.init.MSRAPrelu("out", slope=1), (1 / 360) ** 0.5),
    ],
)
def test_random_weights_have_the_promised_spread(initializer, deviation):
    values = filled(initializer, 40, 20, 3, 3)
    assert values.std() == pytest.approx(deviation, rel=0.03)
    assert abs(values.mean()) < deviation / 20
    assert mx.init.create(initializer.dumps()) == initializer


@pytest.mark.parametrize(
    ("ending", "value"), [("weight", 5), ("bias", 0), ("gamma", 1), ("beta", 0)]
)
def test_the_ending_of_a_name_picks_the_rule(ending, value):
    assert_close(filled(mx.init.Constant(5), 2, name=f"layer_{ending}"), [value] * 2)


def test_an_unknown_ending_needs_its_own_initializer():
    with pytest.raises(ValueError, match="layer_scale"):
        filled(mx.init.One(), 2, name="layer_scale")
    array = mx.nd.zeros(2)
    mx.init.Zero()(mx.init.InitDesc("layer_scale", {"__init__": "ones"}), array)
    assert_close(array, [1, 1])


@pytest.mark.parametrize("shape", [(3, 8), (8, 3), (4, 2, 3)])
def test_orthogonal(shape):
    matrix = filled(mx.init.Orthogonal(2), *shape).reshape(shape[0], -1)
    assert_close(np.linalg.svd(matrix, compute_uv=False), [2] * min(matrix.shape))


def test_bilinear_and_lstm_bias():
    taps = [0.25, 0.75, 0.75, 0.25]
    assert_close(filled(mx.init.Bilinear(), 2, 1, 4, 4)[1, 0], np.outer(taps, taps))
    assert_close(filled(mx.init.LSTMBias(2), 8), [0, 0, 2, 2, 0, 0, 0, 0])


def test_fused_rnn_fills_matrices_then_biases():
    matrices = 2 * 4 * 2 * ((3 + 2) + (4 + 2))
    initializer = mx.init.FusedRNN(mx.init.One(), 2, 2, "lstm", bidirectional=True, forget_bias=3)
    values = filled(mx.init.create(initializer.dumps()), matrices + 64)
    assert_close(values, [1] * matrices + [0, 0, 3, 3, 0, 0, 0, 0] * 8)
    with pytest.raises(ValueError, match="fits no RNN"):
        filled(initializer, matrices + 65)


def test_mixed_and_load_initialize_blocks():
    saved = mx.init.Load({"arg:first_weight": mx.nd.full((1, 2), 3)})
    network = mx.gluon.nn.Sequential()
    network.add(*(mx.gluon.nn.Dense(1, in_units=2, prefix=name) for name in ("first_", "second_")))
    network.initialize(mx.init.Mixed(["first", ".*"], [saved, mx.init.Constant(4)]))
    assert_close(network[0].weight.data(), [[3, 3]])
    assert_close(network[1].weight.data(), [[4, 4]])
    with pytest.raises(AssertionError, match=r"saved as \(1, 2\)"):
        filled(saved, 3, name="first_weight")
