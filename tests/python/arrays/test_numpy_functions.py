"""The functions of `mx.np` that are not one operator: those for arrays alone, and NumPy's own."""

import numpy
import pytest

import mxnet as mx
from mxnet import np
from seeds import SEED


def lists(arrays):
    return [array.tolist() for array in arrays]


@pytest.mark.parametrize("options", [{}, {"indexing": "ij"}, {"sparse": True}])
def test_meshgrid(options):
    vectors = [numpy.arange(count) for count in (2, 3, 4)]
    grids = np.meshgrid(*map(np.array, vectors), **options)
    assert lists(grids) == lists(numpy.meshgrid(*vectors, **options))


def test_writing_to_a_broadcast_array_changes_one_element():
    row = np.zeros(2)
    grid, _ = np.broadcast_arrays(row, np.ones((2, 1)))
    grid[0, 0] = 1
    assert lists([grid, row]) == [[[1, 0], [0, 0]], [0, 0]]


def test_only_aliases_that_overlap_share_memory():
    x = np.zeros((3, 4))
    assert np.shares_memory(x[:2], x[1:])
    assert not np.shares_memory(x[0], x[1])
    assert not np.may_share_memory(x, x.T)


def test_lists_serve_as_positions_and_values():
    x = np.arange(4)
    assert x.take([-1, 0]).tolist() == [3, 0]
    assert np.delete(x, [-1, 0]).tolist() == [1, 2]
    assert np.insert(x, [1, 4], [7, 8]).tolist() == [0, 7, 1, 2, 3, 8]
    assert np.append(x, [9]).tolist() == [0, 1, 2, 3, 9]


def test_a_percentile_of_nan_is_nan():
    medians = np.percentile(np.array([[1, numpy.nan, 2], [1, numpy.inf, 2]]), 50, axis=1)
    numpy.testing.assert_equal(medians.asnumpy(), [numpy.nan, 2])


def test_histogram_of_integers_has_fractional_edges():
    assert lists(np.histogram(np.array([0, 0, 1], "int32"), 2)) == [[2, 1], [0, 0.5, 1]]


def test_numpy_computes_the_rest_and_gives_mxnet_arrays():
    matrix = np.array([[1, 1], [0, 1]])
    cube = np.linalg.matrix_power(matrix, 3)
    assert (type(cube), cube.tolist()) == (np.ndarray, [[1, 3], [0, 1]])
    assert np.allclose(matrix, matrix + 1e-9)
    assert np.alltrue(matrix, axis=1).tolist() == [True, False]


def test_what_numpy_computes_cannot_be_recorded():
    x = np.ones((2, 3))
    with mx.autograd.record():
        assert (np.shape(x), np.ndim(x), np.size(x)) == ((2, 3), 2, 6)
        with pytest.raises(ValueError, match="while recording"):
            np.cov(x)


def test_genfromtxt(tmp_path):
    (tmp_path / "table.csv").write_text("a,b\n1,2\n3,4\n")
    table = np.genfromtxt(tmp_path / "table.csv", delimiter=",", skip_header=1)
    assert (type(table), table.tolist()) == (np.ndarray, [[1, 2], [3, 4]])


def test_astype_of_none_is_the_default_dtype():
    assert np.ones(2, "int32").astype(None).dtype == numpy.float32


def test_truth_values_need_a_bool_out():
    x = np.array([1, numpy.nan])
    assert np.isnan(x, out=np.empty(2, "bool")).tolist() == [False, True]
    with pytest.raises(TypeError, match="dtype bool"):
        np.isnan(x, out=np.empty(2))


def test_float32_rounds_as_in_numpy():
    values = numpy.array([6.35, 72.54, 3e38], "float32")
    assert np.around(np.array(values), 1).tolist() == [*values[:2].round(1), values[2]]


def test_a_float16_running_sum_rounds_once():
    values = numpy.random.default_rng(SEED).uniform(0, 9, (40, 30)).astype("float16")
    for axis in (0, 1, None):
        exact = values.cumsum(axis, dtype="float64")
        assert (np.cumsum(np.array(values), axis).asnumpy() == exact.astype("float16")).all()
