"""Gradients and running statistics in training mode."""

import numpy as np
import pytest

import mxnet as mx
from converting import Converted
from exporting.helpers import graph_of, random_parameters
from mxnet.gluon import rnn
from mxnet.gluon.model_zoo import vision
from seeds import SEED

S = mx.sym
DATA = S.var("data")


def traps():
    x = S.BatchNorm(S.Convolution(DATA, kernel=(3, 3), num_filter=4), momentum=0.7, name="fixed")
    x = S.Pooling(
        S.LeakyReLU(x, act_type="prelu"),
        (2, 2),
        "avg",
        False,
        stride=(2, 2),
        pad=(1, 1),
        pooling_convention="full",
    )
    x = S.BatchNorm(x, fix_gamma=False, use_global_stats=True)
    return S.Deconvolution(
        S.LRN(x, nsize=3), kernel=(3, 3), stride=(2, 2), adj=(1, 1), num_filter=2
    )


def tied():
    weight = S.var("embed_weight")
    x = S.LayerNorm(S.Embedding(DATA * 4, weight, input_dim=7, output_dim=3))
    return S.dot(S.FullyConnected(x, weight, None, 7, True, False), weight)


def twice():
    layer = rnn.LSTM(3, layout="NTC", input_size=3)
    return layer(layer(DATA))


NETWORKS = {
    "twice": (twice, (5, 3)),
    "traps": (traps, (3, 9, 9)),
    "tied": (tied, (5,)),
    "resnet": (
        lambda: graph_of(vision.ResNetV2(vision.BasicBlockV2, [1, 1], [4, 4, 8])),
        (3, 32, 32),
    ),
    "lstm": (lambda: graph_of(rnn.LSTM(4, 2, "NTC", bidirectional=True, input_size=3)), (5, 3)),
    "gru": (lambda: graph_of(rnn.GRU(4, 2, "NTC", input_size=3)), (5, 3)),
    "unrolled": (lambda: mx.rnn.LSTMCell(4).unroll(5, DATA, merge_outputs=True)[0], (5, 3)),
}


def converted_and_batch(name):
    make, sample = NETWORKS[name]
    symbol, batch = make(), np.random.default_rng(SEED).uniform(-1, 1, (4, *sample)).astype("f")
    parameters = random_parameters(symbol, {"data": (1, *sample)})
    return Converted(symbol, parameters, {"data": batch[:1]}), {"data": batch}


@pytest.mark.parametrize("name", NETWORKS)
def test_gradients(name):
    converted, inputs = converted_and_batch(name)
    assert converted.error(inputs) < 1e-5
    gradients = converted.gradients(inputs)
    largest = max(abs(want).max() for _, want in gradients.values())
    assert largest > 0
    for key, (got, want) in gradients.items():
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-5 * largest, err_msg=key)


def test_a_layer_that_is_called_twice_is_one_module():
    assert len([*converted_and_batch("twice")[0].module.children()]) == 1


def test_running_statistics_move_as_fast():
    converted, inputs = converted_and_batch("traps")
    converted.gradients(inputs)
    layer, ours = converted.module.fixed, converted.trained
    np.testing.assert_allclose(layer.running_mean, ours["fixed_moving_mean"].asnumpy(), atol=1e-6)
    # PyTorch divides the batch's squares by 195, where MXNet divides by 196.
    np.testing.assert_allclose(layer.running_var, ours["fixed_moving_var"].asnumpy(), rtol=1 / 195)
