"""The first row of each operator in `tests/python/operators`, enlarged to a working size.

Inputs are tiled. Equal extents grow alike, so that shapes which matched still do, and an extent
that the row's settings fix stays as it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import mxnet as mx
from operator_cases import Eager
from operators import test_operators as table
from operators.case import Case

_WORKING_SIZE = 300_000  # elements in the largest input or output

ROWS = {
    name.removeprefix("cases_").removesuffix("-0"): row
    for name, row in table.ROWS.items()
    if name.endswith("-0") and isinstance(row, Case) and row.inputs
}


def prepare(name: str, extents: dict[int, int]) -> tuple[Any, Callable[[], list[Any]], list[Any]]:
    """The row's namespace of arrays, its call, and the inputs that get gradients."""
    inputs, forward = _enlarged(ROWS[name], extents)
    return mx.np if ROWS[name].numpy else mx.nd, forward, [inputs[i] for i in ROWS[name].variables]


def _enlarged(row: Case, extents: dict[int, int]) -> tuple[list[Any], Callable[[], list[Any]]]:
    mx.npx.set_np(row.numpy, row.numpy)
    rng, inputs = np.random.default_rng(0), []
    for source, x in zip(row.inputs, row.draw("float32")):
        tiled = np.tile(x, [extents.get(n, n) // max(n, 1) for n in x.shape])
        if source.differentiable:  # or sorting would meet only ties, and matrices be singular
            tiled = tiled * (1 - rng.random(tiled.shape, "float32") / 64)
        inputs.append(table.row_major(row, np.asarray(tiled, x.dtype)))
    return inputs, lambda: table.as_list(row.function(Eager(), *inputs))


def _largest_size(row: Case, extents: dict[int, int]) -> int:
    """Zero if the operator refuses these extents."""
    try:
        inputs, forward = _enlarged(row, extents)
        return max(x.size for x in inputs + forward())
    except (mx.MXNetError, ValueError, IndexError):
        return 0


def working_extents(name: str) -> dict[int, int]:
    """What each extent of the row's inputs becomes. It is empty if none can grow."""
    row = ROWS[name]
    free: list[int] = []
    for extent in sorted({n for x in row.draw("float32") for n in x.shape if n > 1}):
        if _largest_size(row, {n: 2 * n for n in [*free, extent]}):
            free.append(extent)
    if not free:
        return {}
    small, large = (_largest_size(row, {n: k * n for n in free}) for k in (2, 4))
    if large <= small:
        return {}
    power = max(math.log2(large / small), 1)
    factor = math.ceil(4 * (_WORKING_SIZE / large) ** (1 / power))
    return {n: factor * n for n in free}
