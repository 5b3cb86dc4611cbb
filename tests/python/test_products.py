"""Matrix products and convolutions as programs meet them: gradients, fusion and kept weights."""

import os
import subprocess
import sys

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from mxnet.gluon import nn
from seeds import SEED


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def random_arrays(*shapes, dtype="float32"):
    generator = np.random.RandomState(SEED)
    return [nd.array(generator.uniform(-1, 1, s).astype("float32"), dtype=dtype) for s in shapes]


def convolve(data, weight, **settings):
    return nd.Convolution(
        data, weight, no_bias=True, kernel=weight.shape[2:], num_filter=weight.shape[0], **settings
    )


@pytest.mark.parametrize(
    ("data_shape", "weight_shape", "settings"),
    [
        ((2, 40, 13, 18), (35, 40, 3, 3), {"pad": (1, 1)}),
        ((3, 3, 21, 17), (20, 3, 5, 4), {"stride": (2, 3), "pad": (2, 1)}),
        ((2, 19, 9, 11), (19, 1, 3, 3), {"stride": (2, 2), "pad": (1, 1), "num_group": 19}),
        ((2, 6, 31), (10, 3, 4), {"dilate": (3,), "num_group": 2}),
        ((1, 4, 5, 6, 7), (9, 4, 2, 3, 2), {"pad": (1, 0, 1)}),
        ((2, 32, 16, 23), (24, 32, 3, 3), {"pad": (2, 3), "dilate": (2, 3)}),
        ((1, 64, 8, 9), (64, 64, 3, 3), {"pad": (8, 6), "dilate": (8, 6)}),
    ],
)
def test_float32_agrees_with_float64_in_all_three_passes(data_shape, weight_shape, settings):
    def passes(dtype):
        data, weight = random_arrays(data_shape, weight_shape, dtype=dtype)
        data.attach_grad()
        weight.attach_grad()
        with autograd.record():
            output = convolve(data, weight, **settings)
        output.backward(*random_arrays(output.shape, dtype=dtype))
        return [array.asnumpy() for array in (output, data.grad, weight.grad)]

    for actual, expected in zip(passes("float32"), passes("float64"), strict=True):
        assert relative_error(actual, expected) < 2e-5


def test_a_window_one_plane_deep_convolves_each_plane_alone():
    clips, weight = random_arrays((2, 16, 3, 8, 8), (16, 16, 1, 3, 3))
    planes = [convolve(clips[:, :, i], weight[:, :, 0], pad=(1, 1)) for i in range(3)]
    actual = convolve(clips, weight, pad=(0, 1, 1))
    assert relative_error(actual.asnumpy(), nd.stack(*planes, axis=2).asnumpy()) < 2e-5


def test_second_derivatives_of_a_convolution_match_differences():
    shapes = (2, 4, 6, 5), (6, 2, 3, 2)
    data, weight, *directions = random_arrays(*shapes, *shapes, dtype="float64")

    def penalty(data, weight):
        data.attach_grad()
        weight.attach_grad()
        with autograd.record():
            output = convolve(data, weight, stride=(2, 1), pad=(1, 1), num_group=2)
            gradients = autograd.grad((output**2).sum(), [data, weight], create_graph=True)
            return sum((gradient**2).sum() for gradient in gradients)

    penalty(data, weight).backward()
    slope = (data.grad * directions[0]).sum() + (weight.grad * directions[1]).sum()
    step = 1e-6
    ahead, behind = (
        penalty(data + s * directions[0], weight + s * directions[1]) for s in (step, -step)
    )
    assert slope.asscalar() == pytest.approx((ahead - behind).asscalar() / (2 * step), rel=1e-6)


def test_winograd_can_be_turned_off():
    # A direct sum has the same terms wherever its window lies, and so rounds the same way.
    script = f"""
import numpy as np
from mxnet import nd
generator = np.random.RandomState({SEED})
data, weight = (nd.array(generator.randn(*s)) for s in [(1, 64, 32, 32), (64, 64, 3, 3)])
settings = dict(no_bias=True, kernel=(3, 3), num_filter=64)
images = data, nd.array(np.roll(data.asnumpy(), -1, axis=3))
output, moved = (nd.Convolution(x, weight, **settings) for x in images)
print(np.array_equal(output.asnumpy()[..., 1:], moved.asnumpy()[..., :-1]))
"""
    for setting, is_direct in [("0", "True"), ("1", "False")]:
        environment = {**os.environ, "GLUEBALL_WINOGRAD": setting}
        printed = subprocess.check_output([sys.executable, "-c", script], env=environment)
        assert printed.decode().strip() == is_direct


class InvertedResidual(nn.HybridBlock):
    def __init__(self, channels, wide, stride, padding):
        super().__init__()
        self.has_shortcut = (stride, padding) == (1, 1)
        self.body = nn.HybridSequential()
        self.body.add(
            nn.Conv2D(wide, 1),
            nn.BatchNorm(),
            nn.Activation("relu"),
            nn.Conv2D(wide, 3, stride, padding, groups=wide),
            nn.PReLU(),
            nn.Conv2D(channels, 1),
        )

    def hybrid_forward(self, F, x):
        return x + self.body(x) if self.has_shortcut else self.body(x)


@pytest.mark.parametrize(("stride", "padding"), [(1, 1), (2, 1), (1, 0), (2, 2)])
def test_inverted_residual_is_fused_and_sees_new_weights(stride, padding):
    mx.random.seed(SEED)
    block = InvertedResidual(11, 83, stride, padding)
    block.initialize(mx.init.Uniform(0.5))
    (data,) = random_arrays((3, 11, 29, 37))
    block.hybridize()
    for _ in range(2):
        actual = block(data).asnumpy()
        expected = data
        for layer in block.body:
            expected = layer(expected)
        expected = expected + data if block.has_shortcut else expected
        assert relative_error(actual, expected.asnumpy()) < 1e-5
        for index in (0, 3, 5):
            block.body[index].weight.data()[0] += 1
    assert "depth_first" in block._cached_op.function.describe()


@pytest.mark.parametrize("transposes", [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize(("batch", "rows", "depth", "columns"), [(1, 199, 300, 141), (3, 7, 5, 2)])
def test_float64_products(transposes, batch, rows, depth, columns):
    generator = np.random.RandomState(SEED)
    a, b = generator.randn(batch, rows, depth), generator.randn(batch, depth, columns)
    operands = [
        nd.array(x.swapaxes(1, 2).copy() if is_transposed else x, dtype="float64")
        for x, is_transposed in zip((a, b), transposes, strict=True)
    ]
    product = nd.batch_dot(*operands, transpose_a=transposes[0], transpose_b=transposes[1])
    assert relative_error(product.asnumpy(), a @ b) < 1e-14
