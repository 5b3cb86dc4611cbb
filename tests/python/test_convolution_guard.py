"""Fast convolutions keep the zeros, signs and locality of direct ones, in all three passes."""

import numpy as np
import pytest

from mxnet import autograd, nd
from mxnet.gluon import nn
from seeds import SEED

# (data shape, filters, dilation): Winograd's two tiles, ragged and dilated, and merged pixels.
LAYERS = [
    ((2, 32, 24, 24), 32, 1),
    ((1, 43, 19, 22), 37, 1),
    ((2, 32, 23, 25), 24, 2),
    ((40, 48, 2, 2), 48, 1),
    ((1, 16, 64, 64), 2, 1),
    ((1, 1, 64, 64), 3, 1),
]
each_layer = pytest.mark.parametrize(("shape", "filters", "dilation"), LAYERS)


def passes(arrays, dilation, dtype):
    data, weight, gradient = (nd.array(x.astype("float32"), dtype=dtype) for x in arrays)
    data.attach_grad()
    weight.attach_grad()
    settings = {"pad": (dilation,) * 2, "dilate": (dilation,) * 2, "num_filter": len(weight)}
    with autograd.record():
        output = nd.Convolution(data, weight, no_bias=True, kernel=(3, 3), **settings)
    output.backward(gradient)
    return [x.asnumpy() for x in (output, data.grad, weight.grad)]


def with_exact(arrays, dilation):
    """Each pass in float32, beside the same in float64."""
    return zip(*(passes(arrays, dilation, dtype) for dtype in ("float32", "float64")), strict=True)


def operands(shape, filters):
    generator = np.random.RandomState(SEED)
    shapes = shape, (filters, shape[1], 3, 3), (shape[0], filters, *shape[2:])
    return generator, [generator.randn(*each) for each in shapes]


@each_layer
@pytest.mark.parametrize("sparse_axes", [(1, 0, 1, 1), (1, 1, 1, 1)], ids=["pixels", "elements"])
@pytest.mark.parametrize("density", [0.003, 0.03, 0.2])
def test_sparse_squares_keep_their_zeros_and_signs(shape, filters, dilation, sparse_axes, density):
    generator, arrays = operands(shape, filters)
    for image in arrays[::2]:
        image *= generator.rand(*np.power(image.shape, sparse_axes)) < density
    for actual, expected in with_exact([x * x for x in arrays], dilation):
        np.testing.assert_array_equal(np.sign(actual), np.sign(expected))
        np.testing.assert_allclose(actual, expected, atol=2e-5 * expected.max())


@each_layer
def test_masks_keep_their_holes_under_a_mean_filter(shape, filters, dilation):
    _, arrays = operands(shape, filters)
    data, weight, gradient = (np.full_like(x, 0.3) for x in arrays)
    data[:, :, 1:14, 1:15] = gradient[:, :, :12, :13] = 0
    for actual, expected in with_exact([data, weight / 7, gradient], dilation):
        np.testing.assert_allclose(actual, expected, rtol=2e-4)


@each_layer
@pytest.mark.parametrize("value", [1e2, 1e3, 1e4, -1e5, 1e6, -1e9, 3e37, np.inf, np.nan])
@pytest.mark.parametrize("extent", [(1, 1), (None, 1), (None, 7)], ids=["one", "pixel", "region"])
def test_outliers_reach_only_the_windows_that_hold_them(shape, filters, dilation, value, extent):
    _, arrays = operands(shape, filters)
    arrays[1] /= 64
    clean = passes(arrays, dilation, "float64")
    marks = [np.zeros_like(arrays[0]), np.ones_like(arrays[1]), np.zeros_like(arrays[2])]
    top, left = shape[2] // 3, shape[3] // 2
    for image, mark in zip(arrays[::2], marks[::2], strict=True):
        place = np.s_[0, : extent[0], top : top + extent[1], left : left + extent[1]]
        image[place], mark[place] = value, 1
    reach = passes(marks, dilation, "float64")
    marked = passes(arrays, dilation, "float32")
    for i in range(2):
        beyond = reach[i] == 0
        np.testing.assert_allclose(marked[i][beyond], clean[i][beyond], atol=1e-3 * clean[i].std())
        assert np.isfinite(value) or not np.isfinite(marked[i][~beyond]).any()


@pytest.mark.parametrize("value", [1e4, 1e6, 1e9])
def test_an_outlier_that_one_filter_sees_stays_in_its_windows(value):
    _, (data, weight, gradient) = operands((1, 32, 24, 24), 32)
    weight *= np.eye(32)[:, :, None, None]
    data[0, 5, 9, 10] = value
    actual, expected = next(with_exact([data, weight, gradient], 1))
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


@each_layer
@pytest.mark.parametrize("value", [1e4, 1e6, -1e9])
@pytest.mark.parametrize("channels", [1, None])
def test_a_marker_without_a_gradient_leaves_the_weights_alone(
    shape, filters, dilation, value, channels
):
    _, (data, weight, gradient) = operands(shape, filters)
    top, left = shape[2] // 3, shape[3] // 2
    data[0, :channels, top, left] = value
    gradient[0, :, max(top - 2, 0) : top + 3, max(left - 2, 0) : left + 3] = 0
    *_, (actual, expected) = with_exact([data, weight, gradient], dilation)
    np.testing.assert_allclose(actual, expected, atol=2e-3 * expected.std())


@each_layer
def test_nan_in_a_corner_spares_the_taps_that_never_meet_it(shape, filters, dilation):
    _, arrays = operands(shape, filters)
    arrays[0][0, 0, 0, 0] = np.nan
    *_, (actual, expected) = with_exact(arrays, dilation)
    np.testing.assert_allclose(actual, expected, atol=1e-2)


@pytest.mark.parametrize("filters", [2, 32])
def test_a_fused_epilogue_follows_the_repair(filters):
    class Residual(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.layer = nn.Conv2D(filters, 3, padding=1, bias_initializer="ones")

        def hybrid_forward(self, F, x, shortcut):
            return F.clip(self.layer(x) + shortcut * 2, -3, 3)

    _, (data, _, shortcut) = operands((1, 32, 64, 64), filters)
    data[:, :, 5:30, 9:20] = 0
    data[0, 3, 40, 41], data[0, 4, 50, 7] = np.inf, -1e9
    block = Residual()
    block.initialize()
    block.hybridize()
    actual = block(nd.array(data), nd.array(shortcut)).asnumpy()
    block.cast("float64")
    expected = block(*(nd.array(x, dtype="float64") for x in (data, shortcut))).asnumpy()
    np.testing.assert_allclose(actual, expected, atol=1e-4)
