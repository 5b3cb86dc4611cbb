"""Each row of `tests/python/operators`: its values and gradients, and other dtypes and numbers."""

import copy
from functools import partial

import numpy as np

import mxnet as mx
from operators import test_operators as table
from operators.case import Refused
from outcomes import Comparison, spell

SPECIAL = [0, np.nan, 1, np.inf, -1, -np.inf, 0.5, -2.5]


class Eager:
    """`F` as programs see it. In MXNet, `mx.nd.np` is only a part of `mx.np`."""

    np, npx = mx.np, mx.npx

    def __getattr__(self, name):
        return getattr(mx.nd, name)


def values(row, inputs):
    """With the inputs as the call leaves them, since some are states."""
    arrays = [table.row_major(row, x) for x in inputs()]
    with mx.autograd.pause(train_mode=getattr(row, "training", False)):
        outputs = table.as_list(row.function(Eager(), *arrays))
    return {"outputs": outputs, "inputs": arrays}


def gradients(row, inputs):
    if "pooling" in row.name.lower():  # MXNet finds the maxima's places only in training
        row = copy.copy(row)
        row.training = True
    return table.backward(row, partial(row.function, Eager()), inputs())[2]


def graph(row, inputs):
    """What programs and files know a symbol by."""
    with mx.name.NameManager():
        symbol = table.build_symbol(row)
    return symbol.list_arguments(), symbol.list_auxiliary_states(), symbol.list_outputs()


def in_dtype(row, dtype):
    def converted(source, x):
        if source.dtype:
            return x
        is_scaled = source.differentiable and np.dtype(dtype).kind == "i"
        return (np.ceil(abs(x) * 4) * np.sign(x) if is_scaled else x).astype(dtype)

    return list(map(converted, row.inputs, row.draw("float32")))


def with_special_values(row):
    """Every pair of them, for a row that works element by element."""
    grids = np.meshgrid(*[np.float32(SPECIAL)] * len(row.inputs))
    return [grid.ravel() for grid in grids]


def name_of(row):
    inputs = (f"{x.dtype.name.replace('float32', '')}{list(x.shape)}" for x in row.draw("float32"))
    arguments, settings = getattr(row.function, "given", ((), {}))
    return " ".join([spell(row.name, *arguments, **settings), *inputs])


def cases_of(row, is_elementwise):
    def case(kind, function, inputs, tolerance, **options):
        return Comparison(
            kind, name, partial(function, row, inputs), tolerance, row.numpy, **options
        )

    name, drawn = name_of(row), partial(row.draw, "float32")
    if isinstance(row, Refused):
        yield case("refusal", values, drawn, 0)
        return
    yield case("operator", values, drawn, 3 * row.tolerance)
    if row.variables:
        yield case("gradient", gradients, drawn, 10 * row.tolerance)
    if row.symbolic and not row.numpy:
        yield case("symbol", graph, drawn, 0, is_sweep=True)
    if all(source.dtype for source in row.inputs):
        return
    for dtype, tolerance in (("float64", 3 * row.tolerance), ("float16", 3e-2), ("int32", 1e-4)):
        yield case(dtype, values, partial(in_dtype, row, dtype), tolerance, is_sweep=True)
    if is_elementwise and len(row.inputs) <= 2:
        yield case("special", values, partial(with_special_values, row), 1e-4, is_sweep=True)


def cases():
    for name, row in table.ROWS.items():
        yield from cases_of(row, name.startswith("cases_elementwise"))
