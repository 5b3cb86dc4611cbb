"""Operators with a sparse form agree with the dense ones, and never expand their inputs."""

import operator

import numpy as np
import pytest

import mxnet as mx
from mxnet import _core, autograd, nd
from seeds import SEED

HUGE = 2**40  # an array with such an axis could not exist if it were expanded
CSR, ROWS, DENSE = "csr", "row_sparse", "default"
internal = nd._internal


def matrix(stype, number=0, shape=(6, 5)):
    rng = np.random.default_rng([SEED, number])
    values = rng.uniform(0.1, 0.9, shape) * rng.choice([-1, 1], shape)
    if stype != DENSE:
        values *= rng.random(shape) < 0.6
        values[number % len(values) :: 3] = 0
    return nd.array(values).tostype(stype)


def tall(*rows):
    return nd.sparse.row_sparse_array(([[3, -4]] * len(rows), rows), shape=(HUGE, 2))


def wide(*columns):
    """Three rows: the first has 3 and -4 in the first two columns, and the last 2 in the third."""
    return nd.sparse.csr_matrix(([3, -4, 2], columns, [0, 2, 2, 3]), shape=(3, HUGE))


def stored(x):
    assert x.stype != DENSE
    x.check_format()
    return x.data.asnumpy().tolist(), x.indices.asnumpy().tolist()


def call(name, **settings):
    def function(*inputs):
        return getattr(internal if name.startswith("_") else nd, name)(*inputs, **settings)

    function.__name__ = f"{name}{settings or ''}"
    return function


def scaled(name, shape):
    return lambda x: getattr(nd, name)(x, matrix(DENSE, 7, shape))


REDUCED = [{}, {"axis": 0}, {"axis": -1}, {"axis": 1, "keepdims": True}, {"axis": (0, 1)}]
# A function, its inputs' storage types, and its result's.
CALLS = [
    *(
        (function, [stype] * count, stype)
        for stype in (CSR, ROWS)
        for function, count in (
            *((call(name), 1) for name in ("sin", "square", "make_loss", "identity")),
            (lambda x: x / 4, 1),
            *((each, 2) for each in (operator.add, operator.sub, operator.mul)),
            *((call(name), 2) for name in ("_maximum", "_minimum")),
            (lambda x: x * x, 1),
        )
    ),
    *((call("elemwise_mul"), pair, s) for s in (CSR, ROWS) for pair in ([s, DENSE], [DENSE, s])),
    *((call("broadcast_add"), [stype] * 2, DENSE) for stype in (CSR, ROWS)),
    (operator.mul, [CSR, ROWS], DENSE),
    (call("add_n"), [ROWS] * 3, ROWS),
    (call("add_n"), [CSR] * 2, DENSE),
    (call("cast", dtype="float64"), [CSR], DENSE),
    *(
        (scaled(name, shape), [CSR], CSR)
        for name in ("broadcast_mul", "broadcast_div")
        for shape in ((6, 1), (1, 5), (5,), (1,), (6, 5))
    ),
    *(
        (call(name, **how), [stype], DENSE)
        for name in ("sum", "mean")
        for how in [*REDUCED, {"axis": 0, "exclude": True}]
        for stype in (CSR, ROWS)
    ),
    *((call("norm", ord=n, axis=None), [s], DENSE) for n in (1, 2) for s in (CSR, ROWS)),
    *((call("norm", ord=1, **how), [s], DENSE) for how in REDUCED for s in (CSR, ROWS)),
    *((call("_square_sum", axis=axis), [ROWS], DENSE) for axis in (0, 1)),
    (call("_square_sum", axis=1, keepdims=True), [ROWS], ROWS),
    (call("concat", dim=0), [CSR] * 3, CSR),
    (call("concat", dim=1), [CSR] * 2, DENSE),
    (call("slice", begin=(1, -4), end=(None, 3)), [CSR], CSR),
    (call("slice", begin=(1,), end=(5,), step=(2,)), [CSR], DENSE),
    (lambda x: nd.take(x, nd.array([4, 1, 4])), [CSR], CSR),
    (lambda x, y: nd.dot(x.T, y), [DENSE, CSR], CSR),
    (lambda x, y: nd.dot(x, y[:, 0], transpose_a=True), [CSR, DENSE], ROWS),
    (lambda x: nd.Embedding(nd.array([4, 0, 4]), x, 6, 5), [ROWS], DENSE),
]


@pytest.mark.parametrize(("function", "stypes", "expected"), CALLS)
def test_values_and_gradients_are_the_dense_ones(function, stypes, expected):
    def run(is_sparse, head_stype):
        inputs = [matrix(stype, i) for i, stype in enumerate(stypes)]
        inputs = [x if is_sparse else x.tostype(DENSE) for x in inputs]
        for x in inputs:
            x.attach_grad()
        with autograd.record():
            y = function(*inputs)
        assert y.stype == function(*inputs).stype == (expected if is_sparse else DENSE)
        if y.stype != DENSE:
            y.check_format()
        head = matrix(head_stype, 9, y.shape)
        y.backward(head if is_sparse else head.tostype(DENSE))
        return [each.asnumpy() for each in (y, *(x.grad for x in inputs))]

    for head_stype in {DENSE, expected}:
        for ours, dense in zip(run(True, head_stype), run(False, head_stype)):
            assert (ours.shape, ours.dtype) == (dense.shape, dense.dtype)
            np.testing.assert_allclose(ours, dense, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(("function", "stypes", "expected"), CALLS)
def test_arrays_that_store_nothing(function, stypes, expected):
    result = function(*(nd.zeros((6, 5), stype=stype) for stype in stypes))
    assert result.stype == expected
    assert not result.asnumpy().any()


def test_second_derivatives_reach_the_zeros():
    x = matrix(ROWS)
    x.attach_grad(stype=DENSE)
    with autograd.record():
        (slope,) = autograd.grad(internal._square_sum(x, axis=1), [x], create_graph=True)
    slope.backward()
    np.testing.assert_array_equal(x.grad.asnumpy(), np.full(x.shape, 2))


@pytest.mark.parametrize("is_recorded", [False, True])
def test_csr_cost_follows_the_stored_values(is_recorded):
    a, b = wide(5, HUGE - 1, 5), wide(5, 6, 7)
    a.attach_grad()
    with autograd.record() if is_recorded else autograd.pause():
        assert a.sum(axis=1).asnumpy().tolist() == [-1, 0, 2]
        assert a.mean(axis=1).asnumpy().tolist() == [-1 / HUGE, 0, 2 / HUGE]
        assert a.norm(axis=1).asnumpy().tolist() == [5, 0, 2]
        assert stored(nd.slice(a, (0, 6), (2, None))) == ([-4], [HUGE - 7])
        assert stored(a * nd.array([[2], [9], [3]])) == ([6, -8, 6], [5, HUGE - 1, 5])
        assert stored(nd.concat(a, b, dim=0)[2:4]) == ([2, 3, -4], [5, 5, 6])
        assert stored(a * b) == ([9], [5])
        assert stored(internal._maximum(a, b).astype("int32"))[0] == [3, 2, 2]
        assert stored(nd.dot(nd.array([[1, 1, 1]]), a)) == ([5, -4], [5, HUGE - 1])
        assert stored(nd.dot(a, nd.ones(3), transpose_a=True)) == ([5, -4], [5, HUGE - 1])


def test_row_sparse_cost_follows_the_stored_values():
    a, b = tall(5, HUGE - 1), tall(5, 6)
    assert stored(a * a) == ([[9, 16]] * 2, [5, HUGE - 1])
    assert stored(internal._hypot(a, 0 * b))[0] == [[3, 4], [0, 0], [3, 4]]
    assert stored(internal._scatter_elemwise_div(a, a)) == ([[1, 1]] * 2, [5, HUGE - 1])
    assert stored(a * np.inf)[1] == [5, HUGE - 1]
    ones = nd.sparse.row_sparse_array(([[1]], [2]), shape=(3, 1))
    assert stored(nd.dot(wide(5, 6, 7), ones, transpose_a=True)) == ([[2]], [7])
    assert a.sum(axis=0).asnumpy().tolist() == [6, -8]
    assert nd.Embedding(nd.array([5, 7]), a, HUGE, 2).asnumpy().tolist() == [[3, -4], [0, 0]]


def test_sparse_gradients_stay_sparse():
    weight, mask = tall(5, HUGE - 1), tall(5, 6)
    weight.attach_grad()
    with autograd.record():
        found = nd.Embedding(
            nd.array([5, 7]), 2 * weight * mask - weight, HUGE, 2, sparse_grad=True
        )
        loss = found.sum() + internal._square_sum(weight, axis=0).sum()
    loss.backward()
    assert stored(weight.grad) == ([[11, -17], [-1, -1], [6, -8]], [5, 7, HUGE - 1])


def test_columns_in_any_order_are_summed_where_they_repeat():
    x = nd.sparse.csr_matrix(([1, 2, 3, 4], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    assert stored(x * x) == ([4, 16, 16], [0, 2, 1])
    assert stored(nd.slice(x, (0, 1), (2, 3))) == ([4, 4], [1, 0])
    assert x.norm().asscalar() == 6


@pytest.mark.parametrize(
    "use", [lambda x: x * x, lambda x: x.sum(axis=0), lambda x: nd.concat(x, x, dim=0)]
)
def test_a_column_outside_the_matrix_is_reported(use):
    with pytest.raises(mx.MXNetError, match="index 3"):
        use(nd.sparse.csr_matrix(([1], [3], [0, 1, 1]), shape=(2, 3)))


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_long_sums_keep_their_digits(dtype):
    x = nd.full((50_000, 1), 0.1, dtype=dtype).tostype(CSR)
    np.testing.assert_allclose(x.mean(axis=0).asnumpy(), np.dtype(dtype).type(0.1), rtol=1e-6)


def test_an_operator_without_a_sparse_form_leaves_no_dense_copy():
    x = nd.sparse.csr_matrix(([1], [5], [0, 1]), shape=(1, 2**20))
    before = _core.host_bytes_in_use()
    assert x.max().asscalar() == 1
    assert _core.host_bytes_in_use() - before < 2**20


def test_sparse_states_of_a_dense_update_are_written():
    weight, momentum = nd.ones((4, 2)), nd.zeros((4, 2), stype=ROWS)
    nd.sgd_mom_update(weight, nd.ones((4, 2)), momentum, lr=0.5, momentum=0.9, out=weight)
    np.testing.assert_array_equal(momentum.asnumpy(), np.full((4, 2), -0.5))


def test_sparse_aliases_are_operators():
    graph = mx.sym.sparse.abs(mx.sym.var("x")).tojson().replace('"abs"', '"_sparse_abs"')
    assert mx.sym.load_json(graph).eval(x=-nd.ones(1))[0].asscalar() == 1


def test_places_beyond_the_digits_of_a_double():
    def last_row(column):
        indptr = [0] * 2**16 + [1]
        return nd.sparse.csr_matrix(([1], [column], indptr), shape=(2**16, HUGE))

    assert stored(last_row(1) - last_row(2)) == ([1, -1], [1, 2])
