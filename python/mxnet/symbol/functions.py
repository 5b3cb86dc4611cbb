"""Functions that choose an operator by their arguments, or fill in its defaults."""

from __future__ import annotations

import math
from numbers import Number
from typing import Any

from ..ndarray.custom import require_registered
from . import _internal
from .base import Symbol, _node_for_call, elementwise

__all__ = [
    "Custom",
    "arange",
    "eye",
    "full",
    "histogram",
    "hypot",
    "linspace",
    "maximum",
    "minimum",
    "ones",
    "pow",
    "power",
    "zeros",
]


def _or_float32(dtype: Any) -> Any:
    return "float32" if dtype is None else dtype


def zeros(shape: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """An array of zeros. An extent of 0 is decided by the operators that use it."""
    return _internal._zeros(shape=shape, dtype=_or_float32(dtype), **kwargs)


def ones(shape: Any, dtype: Any = None, **kwargs: Any) -> Any:
    """An array of ones."""
    return _internal._ones(shape=shape, dtype=_or_float32(dtype), **kwargs)


def full(shape: Any, val: float, dtype: Any = None, **kwargs: Any) -> Any:
    """An array filled with `val`."""
    return _internal._full(shape=shape, dtype=_or_float32(dtype), value=val, **kwargs)


def eye(N: int, M: int = 0, k: int = 0, dtype: Any = None, **kwargs: Any) -> Any:
    """A matrix with ones on its `k`-th diagonal. It is square if `M` is 0."""
    return _internal._eye(N=N, M=M, k=k, dtype=_or_float32(dtype), **kwargs)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    name: str | None = None,
    dtype: Any = None,
) -> Any:
    """Evenly spaced values, each `repeat` times. With `infer_range`, its users decide `stop`."""
    span = {"start": start, "stop": stop, "step": step, "infer_range": infer_range}
    return _internal._arange(**span, repeat=repeat, name=name, dtype=_or_float32(dtype))


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    name: str | None = None,
    dtype: Any = None,
) -> Any:
    """`num` evenly spaced values."""
    span = {"start": start, "stop": stop, "num": num, "endpoint": endpoint}
    return _internal._linspace(**span, name=name, dtype=_or_float32(dtype))


def _are_numbers(left: Any, right: Any) -> bool:
    return isinstance(left, Number) and isinstance(right, Number)


def power(base: Any, exp: Any) -> Any:
    """`base ** exp`, for symbols of one shape or numbers."""
    return base**exp


pow = power


def maximum(left: Any, right: Any) -> Any:
    """The larger of each pair, for symbols of one shape or numbers."""
    if _are_numbers(left, right):
        return max(left, right)
    return elementwise("maximum", left, right, "_maximum", "_maximum_scalar _maximumscalar")


def minimum(left: Any, right: Any) -> Any:
    """The smaller of each pair, for symbols of one shape or numbers."""
    if _are_numbers(left, right):
        return min(left, right)
    return elementwise("minimum", left, right, "_minimum", "_minimum_scalar _minimumscalar")


def hypot(left: Any, right: Any) -> Any:
    """The length of each pair as a vector, for symbols of one shape or numbers."""
    if _are_numbers(left, right):
        return math.hypot(left, right)
    return elementwise("hypot", left, right, "_hypot", "_hypot_scalar _hypotscalar")


def histogram(a: Symbol, bins: Any = 10, range: Any = None, **kwargs: Any) -> Any:
    """Counts and bin edges. `bins` is a symbol of edges, or a count of bins over `range`."""
    if isinstance(bins, Symbol):
        return _internal._histogram(data=a, bins=bins, **kwargs)
    if range is None:
        raise ValueError("a histogram with a count of bins needs a range")
    return _internal._histogram(data=a, bin_cnt=bins, range=range, **kwargs)


def Custom(
    *data: Symbol, name: str | None = None, attr: dict[str, Any] | None = None, **kwargs: Any
) -> Symbol:
    """A node of the operator that `mx.operator.register` knows as `op_type`.

    Keywords that are not symbols reach the constructor of its `CustomOpProp`, as strings.
    """
    require_registered(kwargs.get("op_type"))
    return custom_node("Custom", *data, name=name, attr=attr, **kwargs)


def custom_node(
    op: str, /, *data: Symbol, name: str | None = None, attr: Any = None, **kwargs: Any
) -> Symbol:
    """A node of `Custom`, or of a library's operator."""
    inputs: list[Any] = [("", symbol) for symbol in data]
    inputs += [item for item in kwargs.items() if isinstance(item[1], Symbol)]
    settings = {key: str(value) for key, value in kwargs.items() if not isinstance(value, Symbol)}
    return _node_for_call(op, op, inputs, settings, name, attr, False, False)
