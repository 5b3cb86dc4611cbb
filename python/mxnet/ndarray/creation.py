"""Functions that make classic arrays. The dtype is float32 unless one is given."""

from typing import Any

import numpy

from .. import _core
from .._core import NDArray
from ..base import MXNetTypeError
from ..context import Context, current_context
from . import _internal, sparse
from .sparse import ShapeLike, is_scipy_sparse


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of an array or of nested sequences. Only an MXNet array keeps its dtype by default.

    A sparse array, also of SciPy, stays sparse and keeps its dtype.
    """
    if isinstance(source_array, NDArray):
        if source_array.stype != "default":
            return sparse.array(source_array, ctx, dtype)
        return _core.convert(source_array, dtype, ctx or current_context(), False)
    if is_scipy_sparse(source_array):
        return sparse.array(source_array, ctx, dtype)
    if source_array is None:
        raise MXNetTypeError("nd.array: expected an array, a sequence or a number, got None")
    return _core.convert(source_array, numpy.float32 if dtype is None else dtype, ctx, False)


def empty(
    shape: ShapeLike, ctx: Context | None = None, dtype: Any = None, stype: str | None = None
) -> NDArray:
    """An array whose elements are yet to be written."""
    if stype not in (None, "default"):
        return sparse.empty(stype, shape, ctx, dtype)
    return _core.empty(shape, dtype, ctx, False)


def zeros(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> NDArray:
    """An array of zeros."""
    if stype not in (None, "default"):
        return sparse.zeros(stype, shape, ctx, dtype, **kwargs)
    return _internal._zeros(shape=shape, ctx=ctx, dtype=dtype, **kwargs)


def ones(shape: ShapeLike, ctx: Context | None = None, dtype: Any = None, **kwargs: Any) -> NDArray:
    """An array of ones."""
    return _internal._ones(shape=shape, ctx=ctx, dtype=dtype, **kwargs)


def full(
    shape: ShapeLike,
    val: float,
    ctx: Context | None = None,
    dtype: Any = None,
    out: NDArray | None = None,
) -> NDArray:
    """An array with every element `val`."""
    return _internal._full(shape=shape, value=val, ctx=ctx, dtype=dtype, out=out)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: Any = None,
) -> NDArray:
    """The numbers from `start` up to but not including `stop`, each `repeat` times.

    With one bound, they start at 0. `infer_range` has a meaning only for symbols.
    """
    return _internal._arange(start=start, stop=stop, step=step, repeat=repeat, ctx=ctx, dtype=dtype)
