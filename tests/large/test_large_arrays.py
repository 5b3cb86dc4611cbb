"""Arrays of more than 2^31 elements. Each test looks beyond that position, or counts past it."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd

WIDTH = 2**15
ROWS = 2**16 + 2
SIZE = ROWS * WIDTH
MARK = SIZE - 5  # holds the only 9, and no 32-bit integer can count to it
ROW, COLUMN = divmod(MARK, WIDTH)


@pytest.fixture(scope="module")
def flat():
    x = nd.ones(SIZE, dtype="int8")
    x[MARK] = 9
    return x


@pytest.fixture
def matrix(flat):
    return flat.reshape(ROWS, WIDTH)


def values(x):
    return x.asnumpy().tolist()


def whole(x):
    return nd.array([x], dtype="int64")


def test_fill_and_slices(flat, matrix):
    assert flat.size == SIZE
    assert values(flat[MARK - 1 : MARK + 2]) == [1, 9, 1]
    assert values(flat[MARK :: -(2**31)]) == [9, 1]
    assert values(nd.slice_axis(flat, 0, MARK, MARK + 1)) == [9]
    assert values(matrix[ROW - 1 :, COLUMN]) == [1, 9]


def test_elementwise(flat, matrix):
    assert values((flat + flat)[MARK - 1 : MARK + 1]) == [2, 18]
    assert values(flat.astype("uint8")[MARK - 1 : MARK + 1]) == [1, 9]
    assert values((matrix * nd.full((ROWS, 1), 3, dtype="int8"))[ROW - 1 :, COLUMN]) == [3, 27]


def test_reductions(flat, matrix):
    assert flat.as_np_ndarray().sum(dtype="int64").item() == SIZE + 8
    assert values(flat.max()) == [9]
    assert values(matrix.max(axis=1)[ROW - 1 :]) == [1, 9]
    assert values(matrix.max(axis=0)[COLUMN - 1 : COLUMN + 1]) == [1, 9]


def test_argmax(flat, matrix):
    assert flat.as_np_ndarray().argmax().item() == MARK
    assert matrix.as_np_ndarray().argmax(axis=1)[ROW].item() == COLUMN


def test_take_and_scatter(flat, matrix):
    assert values(nd.take(flat, whole(MARK))) == values(flat[whole(MARK)]) == [9]
    assert values(nd.take(matrix, whole(ROW))[0, COLUMN]) == [9]
    assert values(nd.pick(matrix, nd.full(ROWS, COLUMN), axis=1)[ROW - 1 :]) == [1, 9]
    written = flat.copy()
    written[whole(MARK - 1)] = 4
    assert values(written[MARK - 2 : MARK + 1]) == [1, 4, 9]


def test_transpose(matrix):
    assert values(matrix.T[COLUMN][ROW - 1 :]) == [1, 9]  # the alias lays all of it out


def test_concat(flat):
    joined = nd.concat(nd.zeros(3, dtype="int8"), flat, nd.zeros(1, dtype="int8"), dim=0)
    assert values(joined[MARK + 2 :]) == [1, 9, 1, 1, 1, 1, 0]


def test_a_plan(matrix):
    block = mx.gluon.nn.HybridLambda(lambda F, x: F.max(x + x, axis=1))
    block.hybridize()
    assert values(block(matrix)[ROW - 1 :]) == [2, 18]


def test_numpy_and_files(flat, tmp_path):
    assert flat.asnumpy()[MARK] == 9
    host = np.zeros(SIZE, np.int8)
    host[MARK] = 3
    assert values(nd.array(host, dtype="int8")[MARK]) == [3]
    path = tmp_path / "large.params"
    try:
        nd.save(str(path), [flat])
        assert values(nd.load(str(path))[0][MARK - 1 : MARK + 1]) == [1, 9]
    finally:
        path.unlink(missing_ok=True)
