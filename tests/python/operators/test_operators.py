"""Runs the rows of every `cases_FAMILY.py`. Select some with `-k FAMILY` or `-k OPERATOR`."""

import importlib
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from operators.case import Case, Refused
from seeds import SEED

STEP = 1e-6  # of the central differences


def collect_rows():
    rows, seen = {}, Counter()
    for path in sorted(Path(__file__).parent.glob("cases_*.py")):
        for row in importlib.import_module(f"operators.{path.stem}").CASES:
            name = f"{path.stem}-{row.name}"
            rows[f"{name}-{seen[name]}"] = row
            seen[name] += 1
    return rows


ROWS = collect_rows()


def for_rows(kind, wanted=lambda row: True):
    chosen = {name: row for name, row in ROWS.items() if isinstance(row, kind) and wanted(row)}
    return pytest.mark.parametrize("row", chosen.values(), ids=chosen.keys(), indirect=True)


@pytest.fixture
def row(request):
    if request.param.numpy:
        mx.npx.set_np()
    yield request.param
    if request.param.numpy:
        mx.npx.reset_np()


def as_list(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def to_numpy(arrays):
    return [x.asnumpy() for x in arrays]


def row_major(row, x):
    return (mx.np if row.numpy else mx.nd).array(x, dtype=x.dtype)


def column_major(row, x):
    return row_major(row, x.T).T if x.ndim > 1 and x.size else row_major(row, x)


def backwards_with_gaps(row, x):
    if x.ndim == 0 or x.size == 0:
        return row_major(row, x)
    return row_major(row, np.repeat(x[..., ::-1], 2, axis=-1))[..., ::-2]


def eagerly(row):
    return lambda *arrays: row.function(mx.nd, *arrays)


def planned(row):
    if not row.inputs:  # a block needs some
        return lambda: (
            build_symbol(row).bind(mx.current_context(), {}).forward(is_train=row.training)
        )

    class Block(mx.gluon.HybridBlock):
        def hybrid_forward(self, F, *inputs):
            return row.function(F, *inputs)

    block = Block()
    block.hybridize(static_alloc=True, static_shape=True)
    return block


def build_symbol(row):
    inputs = [mx.sym.var(f"input{i}") for i in range(len(row.inputs))]
    if row.numpy:
        inputs = [x.as_np_ndarray() for x in inputs]
    outputs = as_list(row.function(mx.sym, *inputs))
    return mx.sym.Group([x.as_nd_ndarray() if row.numpy else x for x in outputs])


def forward(row, function, inputs, layout=row_major):
    arrays = [layout(row, x) for x in inputs]
    mx.random.seed(SEED, mx.current_context())
    with mx.autograd.pause(train_mode=row.training):
        return to_numpy(as_list(function(*arrays)))


def random_like(arrays, seed):
    rng = np.random.default_rng(SEED + seed)
    return [np.asarray(rng.uniform(-1, 1, x.shape), "float32").astype(x.dtype) for x in arrays]


def backward(row, function, inputs, layout=row_major, along=None):
    """Returns the outputs, the head gradients used, and the gradients of the row's variables.

    With directions `along`, the gradients are those of the derivative in these directions.
    """
    arrays = [layout(row, x) for x in inputs]
    variables = [arrays[i] for i in row.variables]
    for variable in variables:
        variable.attach_grad()
    mx.random.seed(SEED, mx.current_context())
    with mx.autograd.record(train_mode=row.training):
        outputs = as_list(function(*arrays))
    results = to_numpy(outputs)
    heads = random_like(results, seed=1)
    floating = [i for i, y in enumerate(results) if y.dtype.kind == "f"]
    outputs = [outputs[i] for i in floating]
    head_arrays = [layout(row, heads[i]) for i in floating]
    if along is not None:
        with mx.autograd.record(train_mode=row.training):
            first = mx.autograd.grad(
                outputs, variables, head_arrays, create_graph=True, train_mode=row.training
            )
            # The gradient of a linear function is a constant, which is not on the tape by itself.
            outputs = [gradient + 0 * x for gradient, x in zip(first, variables)]
        head_arrays = [row_major(row, direction) for direction in along]
    mx.autograd.backward(outputs, head_arrays, train_mode=row.training)
    return results, heads, to_numpy(variable.grad for variable in variables)


def reference(row, inputs):
    results = [np.asarray(y) for y in as_list(row.reference(*inputs))]
    return results if row.numpy else [np.atleast_1d(y) for y in results]


def assert_close(actual, expected, tolerance, what):
    assert [x.shape for x in actual] == [np.shape(x) for x in expected], what
    for index, (a, e) in enumerate(zip(actual, expected)):
        message = f"{what} {index}"
        if a.dtype.kind == "f":
            np.testing.assert_allclose(a, e, rtol=tolerance, atol=tolerance, err_msg=message)
        else:
            np.testing.assert_array_equal(a, e, err_msg=message)


def inner_product(xs, ys):
    return sum(np.vdot(x.astype("float64"), y) for x, y in zip(xs, ys) if x.dtype.kind == "f")


def assert_matches_differences(row, gradients, scalar_function):
    """Compares each variable's gradient with a central difference in a random direction."""
    inputs = row.draw("float64")
    tolerance = 1e-5 if gradients[0].dtype == "float64" else 100 * row.tolerance
    for index, gradient, direction in zip(row.variables, gradients, random_like(gradients, seed=2)):
        direction = direction.astype("float64")
        above, below = list(inputs), list(inputs)
        above[index] = np.asarray(inputs[index] + STEP * direction)
        below[index] = np.asarray(inputs[index] - STEP * direction)
        difference = (scalar_function(above) - scalar_function(below)) / (2 * STEP)
        expected = pytest.approx(difference, rel=tolerance, abs=tolerance)
        assert inner_product([gradient], [direction]) == expected, f"gradient of input {index}"


@for_rows(Case)
def test_values(row):
    expected = reference(row, row.draw("float64"))
    for precision in row.precisions:
        dtypes = row.dtype or [precision if y.dtype == "float64" else y.dtype for y in expected]
        dtypes = dtypes if isinstance(dtypes, list) else [dtypes] * len(expected)
        for layout in (row_major, column_major, backwards_with_gaps):
            actual = forward(row, eagerly(row), row.draw(precision), layout)
            assert_close(actual, expected, row.tolerance, f"{precision} {layout.__name__} output")
            assert [y.dtype for y in actual] == dtypes


@for_rows(Case, lambda row: row.variables)
def test_gradients(row):
    _, heads, gradients = backward(row, eagerly(row), row.draw(row.precisions[-1]))
    if callable(row.gradient):
        expected = row.gradient(heads if len(heads) > 1 else heads[0], *row.draw("float64"))
        assert_close(gradients, as_list(expected), 10 * row.tolerance, "gradient")
    elif "float64" in row.precisions:
        assert_matches_differences(
            row, gradients, lambda inputs: inner_product(heads, forward(row, eagerly(row), inputs))
        )
    else:
        assert_matches_differences(
            row, gradients, lambda inputs: inner_product(heads, reference(row, inputs))
        )
    for layout in (row_major, column_major, backwards_with_gaps):
        actual = backward(row, eagerly(row), row.draw("float32"), layout)[2]
        assert_close(actual, gradients, 10 * row.tolerance, f"float32 {layout.__name__} gradient")


@for_rows(Case, lambda row: row.second_order)
def test_second_order(row):
    inputs = row.draw("float64")
    along = random_like([inputs[i] for i in row.variables], seed=3)
    gradients = backward(row, eagerly(row), inputs, along=along)[2]
    assert_matches_differences(
        row, gradients, lambda moved: inner_product(along, backward(row, eagerly(row), moved)[2])
    )


@for_rows(Case, lambda row: row.symbolic)
def test_plan_agrees_with_eager(row):
    inputs, plan = row.draw("float32"), planned(row)
    outputs = forward(row, eagerly(row), inputs)
    for run in ("first", "replayed"):
        assert_close(forward(row, plan, inputs), outputs, row.tolerance, f"{run} output")
    if row.variables:
        outputs, _, gradients = backward(row, eagerly(row), inputs)
        planned_outputs, _, planned_gradients = backward(row, plan, inputs)
        assert_close(planned_outputs, outputs, row.tolerance, "recorded output")
        assert_close(planned_gradients, gradients, 10 * row.tolerance, "gradient")


@for_rows(Case, lambda row: row.symbolic)
def test_symbol_survives_json(row):
    symbol = mx.sym.load_json(build_symbol(row).tojson())
    inputs = {f"input{i}": x for i, x in enumerate(row.draw("float32"))}
    expected = forward(row, eagerly(row), inputs.values())
    arguments = {name: inputs[name] for name in symbol.list_arguments()}
    states = {name: inputs[name] for name in symbol.list_auxiliary_states()}
    if row.static_shape:
        shapes = symbol.infer_shape(**{name: x.shape for name, x in arguments.items()})[1]
        assert shapes == [y.shape for y in expected]
        dtypes = symbol.infer_type(**{name: x.dtype for name, x in arguments.items()})[1]
        assert [np.dtype(dtype) for dtype in dtypes] == [y.dtype for y in expected]
    executor = symbol.bind(
        mx.cpu(),
        {name: mx.nd.array(x, dtype=x.dtype) for name, x in arguments.items()},
        aux_states={name: mx.nd.array(x, dtype=x.dtype) for name, x in states.items()},
    )
    mx.random.seed(SEED)
    actual = to_numpy(executor.forward(is_train=row.training))
    assert_close(actual, expected, row.tolerance, "output")


@for_rows(Refused)
def test_refusals(row):
    arrays = [row_major(row, x) for x in row.draw("float32")]
    with pytest.raises(row.error or mx.MXNetError, match=row.match):
        row.function(mx.nd, *arrays)
