import numpy as np
import pytest
from scipy.special import erf

import mxnet as mx
from mxnet.gluon import contrib, nn

from .helpers import array, assert_close, random, ready, sigmoid


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


WITHOUT_WEIGHTS = [
    (lambda: nn.Activation("tanh"), np.tanh),
    (lambda: nn.LeakyReLU(0.1), lambda x: np.maximum(x, 0.1 * x)),
    (nn.PReLU, lambda x: np.maximum(x, 0.25 * x)),
    (lambda: nn.ELU(2), lambda x: np.where(x > 0, x, 2 * np.expm1(x))),
    (nn.SELU, lambda x: 1.050701 * np.where(x > 0, x, 1.673263 * np.expm1(x))),
    (nn.GELU, lambda x: x * (1 + erf(x / 2**0.5)) / 2),
    (lambda: nn.Swish(2), lambda x: x * sigmoid(2 * x)),
    (lambda: nn.Dropout(0.5), lambda x: x),
    (nn.Flatten, lambda x: x.reshape(2, -1)),
    (lambda: nn.HybridLambda("abs"), np.abs),
    (nn.BatchNorm, lambda x: x),
    (nn.BatchNormReLU, lambda x: np.maximum(x, 0)),
    (contrib.nn.SyncBatchNorm, lambda x: x),
    (nn.LayerNorm, lambda x: standardized(x, -1)),
    (lambda: nn.InstanceNorm(axis=3), lambda x: standardized(x, (1, 2))),
    (lambda: nn.GroupNorm(2), lambda x: standardized(x.reshape(2, 2, -1), 2).reshape(x.shape)),
    (nn.MaxPool2D, lambda x: x.reshape(2, 4, 2, 2, 3, 2).max((3, 5))),
    (lambda: nn.AvgPool2D((1, 3)), lambda x: x.reshape(2, 4, 4, 2, 3).mean(4)),
    (lambda: nn.GlobalAvgPool2D("NHWC"), lambda x: x.mean((1, 2), keepdims=True)),
    (nn.GlobalMaxPool2D, lambda x: x.max((2, 3), keepdims=True)),
    (
        lambda: nn.ReflectionPad2D(1),
        lambda x: np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], "reflect"),
    ),
    (
        lambda: contrib.nn.PixelShuffle2D(2),
        lambda x: x.reshape(2, 1, 2, 2, 4, 6).transpose(0, 1, 4, 2, 5, 3).reshape(2, 1, 8, 12),
    ),
]


@pytest.mark.parametrize(("make", "reference"), WITHOUT_WEIGHTS)
def test_values(make, reference, hybridized):
    x = random(2, 4, 4, 6)
    assert_close(ready(make(), hybridized)(mx.nd.array(x)), reference(x))


@pytest.mark.parametrize(("make", "reference"), WITHOUT_WEIGHTS)
def test_values_in_numpy_mode(make, reference, numpy_mode):
    x = random(2, 4, 4, 6)
    y = ready(make())(mx.np.array(x))
    assert isinstance(y, mx.np.ndarray)
    assert_close(y, reference(x))


@pytest.mark.parametrize("flatten", [True, False])
def test_dense(flatten, hybridized):
    layer, x = (
        ready(nn.Dense(5, "tanh", flatten=flatten, bias_initializer="ones"), hybridized),
        random(2, 3, 4),
    )
    y = layer(mx.nd.array(x))
    assert_close(
        y, np.tanh((x.reshape(2, 12) if flatten else x) @ layer.weight.data().asnumpy().T + 1)
    )


def test_embedding(hybridized):
    layer = ready(nn.Embedding(5, 3), hybridized)
    assert_close(layer(mx.nd.array([[4, 0]])), layer.weight.data().asnumpy()[[[4, 0]]])


@pytest.mark.parametrize(
    ("make", "input_shape", "weight_shape", "output_shape"),
    [
        (lambda **k: nn.Conv1D(6, 3, strides=2, **k), (1, 4, 9), (6, 4, 3), (1, 6, 4)),
        (lambda **k: nn.Conv2D(6, (1, 3), groups=2, **k), (1, 4, 5, 5), (6, 2, 1, 3), (1, 6, 5, 3)),
        (lambda **k: nn.Conv2D(6, 3, layout="NHWC", **k), (1, 5, 5, 4), (6, 3, 3, 4), (1, 3, 3, 6)),
        (
            lambda **k: nn.Conv3D(6, 2, dilation=2, **k),
            (1, 4, 3, 3, 4),
            (6, 4, 2, 2, 2),
            (1, 6, 1, 1, 2),
        ),
        (
            lambda **k: nn.Conv2DTranspose(6, 3, 2, 1, 1, groups=2, **k),
            (1, 4, 3, 3),
            (4, 3, 3, 3),
            (1, 6, 6, 6),
        ),
    ],
)
def test_convolution_shapes(make, input_shape, weight_shape, output_shape):
    assert make(in_channels=4).weight.shape == weight_shape
    layer = ready(make())
    assert layer(array(*input_shape)).shape == output_shape
    assert layer.weight.shape == weight_shape


def test_bad_settings_are_refused_when_the_layer_is_made():
    with pytest.raises(AssertionError, match="kernel_size"):
        nn.Conv2D(4, (3, 3, 3))
    with pytest.raises(AssertionError, match="layout"):
        nn.MaxPool2D(layout="NCW")
    with pytest.raises(ValueError, match="groups"):
        nn.Conv2D(4, 3, groups=3)


def test_batch_norm_keeps_running_statistics(hybridized):
    layer, x = ready(nn.BatchNorm(momentum=0.75), hybridized), random(8, 3)
    with mx.autograd.record():
        y = layer(mx.nd.array(x))
    y.backward()
    assert_close(y, standardized(x, 0))
    assert_close(layer.running_mean.data(), x.mean(0) / 4)
    assert_close(layer.running_var.data(), 0.75 + x.var(0) / 4)


def test_concurrent_joins_branches(hybridized):
    block, x = contrib.nn.HybridConcurrent(axis=1), random(2, 3)
    block.add(contrib.nn.Identity(), nn.Activation("tanh"))
    assert_close(ready(block, hybridized)(mx.nd.array(x)), np.hstack([x, np.tanh(x)]))


def test_interval_sampler():
    assert list(contrib.data.IntervalSampler(7, 3)) == [0, 3, 6, 1, 4, 2, 5]
    assert len(contrib.data.IntervalSampler(7, 3, rollover=False)) == 3


@pytest.mark.parametrize(
    "kind", [contrib.cnn.DeformableConvolution, contrib.cnn.ModulatedDeformableConvolution]
)
def test_a_deformable_convolution_starts_as_an_ordinary_one(kind, hybridized):
    layer, x = ready(kind(3, 3, padding=1, num_deformable_group=2), hybridized), array(2, 4, 5, 5)
    y = layer(x)
    weight = layer.deformable_conv_weight.data()
    assert_close(
        y, mx.nd.Convolution(x, weight, kernel=(3, 3), pad=(1, 1), num_filter=3, no_bias=True)
    )
