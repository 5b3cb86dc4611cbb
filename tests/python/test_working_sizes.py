"""Operators on arrays large enough for the blocks, vectors and threads that small ones skip."""

import numpy as np
import pytest

import mxnet as mx
from seeds import SEED


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


def array(x):
    return mx.nd.array(x, dtype=x.dtype)


def differentiate(function, inputs, dtype):
    """The output, the gradients, and the gradients of those along fixed directions."""
    rng = np.random.default_rng(SEED + 1)

    def random_like(x):
        return array(rng.uniform(-1, 1, x.shape).astype("float32").astype(dtype))

    arrays = [array(x.astype("float32").astype(dtype)) for x in inputs]
    for x in arrays:
        x.attach_grad()
    with mx.autograd.record():
        output = function(*arrays)
        head = random_like(output)
        first = mx.autograd.grad(output, arrays, head, retain_graph=True)
        recorded = mx.autograd.grad(output * output, arrays, head, create_graph=True)
    second = mx.autograd.grad(recorded, arrays, list(map(random_like, recorded)))
    return [x.asnumpy() for x in (output, *first, *second)]


def channels_last(x):
    return (
        (x.transpose((0, 2, 3, 1)).reshape(-1) + 0)
        .reshape((x.shape[0], *x.shape[2:], x.shape[1]))
        .transpose((0, 3, 1, 2))
    )


def pad(mode):
    return lambda x: x.pad(mode, (0, 0, 0, 0, 2, 5, 3, 1))


def resize(height, width, **settings):
    return lambda x: mx.nd.contrib.BilinearResize2D(x, height=height, width=width, **settings)


IMAGE, LINES = (2, 19, 23, 41), (130, 300)
FUNCTIONS = {
    "reflect": (pad("reflect"), IMAGE),
    "edge": (pad("edge"), IMAGE),
    "enlarge": (resize(50, 67), IMAGE),
    "enlarge pixels": (
        lambda x: resize(9, 31, align_corners=False)(channels_last(x)),
        (2, 3, 4, 9),
    ),
    "enlarge one pixel": (resize(4, 18), (2, 5, 1, 1)),
    "shrink": (lambda x: resize(1, 5)(channels_last(x)), IMAGE),
    "adaptive": (lambda x: mx.nd.contrib.AdaptiveAvgPooling2D(x, (5, 3)), IMAGE),
    "nearest": (lambda x: mx.nd.UpSampling(x, scale=3, sample_type="nearest"), IMAGE),
    "sampler": (mx.nd.BilinearSampler, (2, 70, 5, 6), (2, 2, 19, 23)),
    "sampler of grey": (mx.nd.BilinearSampler, (2, 1, 5, 6), (2, 2, 19, 23)),
    "group norm": (lambda *x: mx.nd.GroupNorm(*x, num_groups=2), (2, 6, 60, 61), (2,), (2,)),
    "instance norm": (lambda x, *v: mx.nd.InstanceNorm(channels_last(x), *v), IMAGE, (19,), (19,)),
    "selu": (lambda x: mx.nd.LeakyReLU(x, act_type="selu"), LINES),
    "prelu": (lambda *x: mx.nd.LeakyReLU(*x, act_type="prelu"), LINES, (300,)),
    "arithmetic": (lambda x, y: (mx.nd.erf(x) + 2) ** y / (y.arctan() + 2), LINES, (130, 1)),
    "choices": (lambda x, y: mx.nd.maximum(x.clip(-0.5, 0.5), y).max(0), LINES, LINES),
    "cube": (lambda x: x**3, LINES),
    "gammaln": (lambda x: mx.nd.gammaln(x + 1.5), LINES),
    "norms": (lambda x: mx.nd.L2Normalization(x) * x.norm(axis=0), LINES),
    "dense": (lambda *x: mx.nd.FullyConnected(*x, num_hidden=37), LINES, (37, 300), (37,)),
    "convolution": (
        lambda *x: mx.nd.Convolution(
            *x, kernel=(3, 3), stride=(2, 1), dilate=(1, 2), pad=(1, 1), num_filter=70, num_group=2
        ),
        (2, 100, 11, 13),
        (70, 50, 3, 3),
        (70,),
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_float32_and_float64_take_different_routes_to_the_same_derivatives(name, rng):
    function, *shapes = FUNCTIONS[name]
    inputs = [rng.uniform(-1, 1, shape) for shape in shapes]
    narrow, wide = (differentiate(function, inputs, dtype) for dtype in ("float32", "float64"))
    for actual, expected in zip(narrow, wide):
        np.testing.assert_allclose(actual, expected, atol=3e-5 * abs(expected).max())


def test_padding_moves_values_as_they_are(rng):
    x = rng.choice(np.float32([np.nan, np.inf, -0.0, 1e-40, 3]), IMAGE)
    expected = np.pad(x, [(0, 0), (0, 0), (2, 5), (3, 1)], "reflect")
    assert pad("reflect")(array(x)).asnumpy().tobytes() == expected.tobytes()


@pytest.mark.parametrize("shape", [(1, 9), (40, 33), (3, 101), (1, 230)])
def test_elimination(shape, rng):
    count, size = shape
    a, b = rng.normal(size=(count, size, size)), rng.normal(size=(count, size, 37))
    symmetric = a @ a.swapaxes(1, 2) + np.eye(size)
    lower = np.linalg.cholesky(symmetric)
    unread = np.triu(np.full((size, size), np.nan), 1)
    linalg = mx.nd.linalg
    for actual, expected in [
        (linalg.inverse(array(a)), np.linalg.inv(a)),
        (linalg.potrf(array(symmetric + unread)), lower),
        (linalg.trsm(array(lower + unread), array(b)), np.linalg.solve(lower, b)),
        (
            linalg.trsm(array(lower + unread), array(b), transpose=True),
            np.linalg.solve(lower.swapaxes(1, 2), b),
        ),
        *zip(linalg.slogdet(array(a)), np.linalg.slogdet(a)),
    ]:
        np.testing.assert_allclose(actual.asnumpy(), expected, atol=1e-9 * abs(expected).max())


def test_elimination_names_the_first_matrix_that_fails():
    matrices = np.tile(np.eye(40, dtype="float32"), (30, 1, 1))
    matrices[[11, 25], 35, 35] = 0
    with pytest.raises(mx.MXNetError, match="matrix 11 of the batch is singular"):
        mx.nd.linalg.inverse(array(matrices))
    with pytest.raises(mx.MXNetError, match=r"matrix 11 .* row 35"):
        mx.nd.linalg.potrf(array(matrices))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("shape", "k"), [((5, 999), 1), ((5, 999), 40), ((1, 70_001), 70_001)])
def test_topk_is_stable_and_takes_nan_as_largest(shape, k, dtype, rng):
    x = rng.integers(-99, 99, shape).astype(dtype)
    x[rng.random(shape) < 0.003] = np.nan
    x[0, :100] = np.nan
    keys = np.nan_to_num(x, nan=100)
    for sign in (1, -1):
        actual = array(x).topk(k=k, is_ascend=sign == 1, dtype="int32").asnumpy()
        np.testing.assert_array_equal(actual, np.argsort(sign * keys, kind="stable")[:, :k])


@pytest.mark.parametrize("dtype", ["float32", "int64", "int8"])
def test_unique_finds_the_first_of_each_value(dtype, rng):
    x = rng.integers(-30_000, 30_000, 140_000).astype(dtype)
    actual = mx.np.unique(mx.np.array(x, dtype=dtype), return_index=True)
    for result, expected in zip(actual, np.unique(x, return_index=True)):
        np.testing.assert_array_equal(result.asnumpy(), expected)


@pytest.mark.parametrize("shape", [(40_001,), (7, 1500, 5), (3, 20_000)])
def test_nonzero(shape, rng):
    mask = rng.random(shape) < 0.3
    actual = mx.npx.nonzero(mx.np.array(mask, dtype="bool"))
    np.testing.assert_array_equal(actual.asnumpy(), np.argwhere(mask))


@pytest.mark.parametrize("width", [1, 5, 83])
def test_csr_products(width, rng):
    sparse = rng.normal(size=(200, 200)) * (rng.random((200, 200)) < 0.05)
    sparse[7] = 0
    dense = rng.normal(size=(200, width))
    for transposed in (False, True):
        actual = mx.nd.dot(array(sparse).tostype("csr"), array(dense), transpose_a=transposed)
        expected = (sparse.T if transposed else sparse) @ dense
        np.testing.assert_allclose(actual.asnumpy(), expected, atol=1e-12)
