"""Functions that make classic arrays. The dtype is float32 unless one is given."""

from collections.abc import Sequence
from typing import Any

import numpy

from .. import _core
from .._core import NDArray
from ..base import MXNetNotImplementedError, MXNetTypeError
from ..context import Context, current_context
from . import _internal

ShapeLike = int | Sequence[int]


def _require_dense(stype: str | None) -> None:
    if stype not in (None, "default"):
        raise MXNetNotImplementedError(f"arrays of the storage type {stype!r} are not supported")


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of an array or of nested sequences. Only an MXNet array keeps its dtype by default."""
    if isinstance(source_array, NDArray):
        return _core.convert(source_array, dtype, ctx or current_context(), False)
    if source_array is None:
        raise MXNetTypeError("nd.array: expected an array, a sequence or a number, got None")
    return _core.convert(source_array, numpy.float32 if dtype is None else dtype, ctx, False)


def empty(
    shape: ShapeLike, ctx: Context | None = None, dtype: Any = None, stype: str | None = None
) -> NDArray:
    """An array whose elements are yet to be written."""
    _require_dense(stype)
    return _core.empty(shape, dtype, ctx, False)


def zeros(
    shape: ShapeLike,
    ctx: Context | None = None,
    dtype: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> NDArray:
    """An array of zeros."""
    _require_dense(stype)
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
