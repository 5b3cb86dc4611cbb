"""The methods of `mx.np.ndarray` that need no speed, and the functions that make one from data."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy

from .. import _api, _core
from .._core import NDArray, ndarray
from .._operators import add_methods, extends, functions
from ..base import MXNetTypeError, MXNetValueError
from ..context import Context, current_context, one_of
from ._forms import operators, require_default
from .routines import repeat, take

_functions = functions("np")


def array(
    object: Any, dtype: Any = None, ctx: Context | None = None, device: Context | None = None
) -> ndarray:
    """A copy of an array, which keeps its dtype, or of nested sequences, which become float32."""
    if device is not None:
        ctx = one_of(ctx, device)
    if isinstance(object, NDArray):
        return _core.convert(object, dtype, ctx or current_context(), True)
    if object is None:
        raise MXNetTypeError("np.array: expected an array, a sequence or a number, got None")
    if dtype is None and not isinstance(object, numpy.ndarray | numpy.generic):
        dtype = numpy.float32
    return _core.convert(object, dtype, ctx, True)


def asarray(
    a: Any, dtype: Any = None, ctx: Context | None = None, device: Context | None = None
) -> ndarray:
    """Like `array`, but an MXNet array is not copied unless its dtype or context must change."""
    if device is not None:
        ctx = one_of(ctx, device)
    if not isinstance(a, NDArray):
        return array(a, dtype, ctx)
    result = a.as_np_ndarray().as_in_ctx(ctx or a.ctx)
    return result if dtype is None else result.astype(dtype, copy=False)


def empty(
    shape: int | Sequence[int],
    dtype: Any = None,
    order: str = "C",
    ctx: Context | None = None,
    device: Context | None = None,
) -> ndarray:
    """An array whose elements are yet to be written."""
    if device is not None:
        ctx = one_of(ctx, device)
    require_default("np.empty", "order", order, "C")
    return _core.empty(shape, dtype, ctx, True)


@extends(ndarray)
class _Methods(ndarray):
    """An array that follows NumPy's rules. Make one with `mx.np.array`, `mx.np.zeros` and the like.

    Indices that select consecutive elements share the array's memory. All else gives a copy, which
    costs nothing until one of the two is written.
    """

    def __repr__(self) -> str:
        values = self._numeric_values()
        parts = [numpy.array2string(values, separator=", ", prefix="array(")]
        if self.size == 0 and self.shape != (0,):
            parts.append(f"shape={self.shape}")
        if self.dtype not in (numpy.float32, numpy.bool_):
            parts.append(f"dtype={'bfloat16' if self.dtype.names else self.dtype}")
        if self.ctx.device_type == "gpu":
            parts.append(f"ctx={self.ctx}")
        return f"array({', '.join(parts)})"

    def __str__(self) -> str:
        values = self._numeric_values()
        return f"{values} @{self.ctx}" if self.ctx.device_type == "gpu" else str(values)

    def __format__(self, spec: str) -> str:
        if self.ndim == 0:
            return format(self.item(), spec)
        return object.__format__(self, spec)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        from . import dispatch

        return dispatch.call_ufunc(ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        from . import dispatch

        return dispatch.call_function(function, types, args, kwargs)

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        if api_version not in (None, "2021.10", "2021.12"):
            raise MXNetValueError(f"expected the Array API of 2021, got {api_version!r}")
        return sys.modules["mxnet.numpy"]

    def __round__(self, ndigits: int = 0) -> ndarray:
        return _functions["around"](self, ndigits)

    def item(self, *args: Any) -> Any:
        """An element as a Python number: the only one, or that at a flat or full index."""
        return self.asnumpy().item(*args) if args else self._item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return self._numeric_values().tolist()

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> ndarray:
        """The values in another dtype. Without `copy`, this very array if it has that dtype."""
        require_default("astype", "order", order, "K", "C", "A", None)
        dtype = _core.scalar_type(numpy.float32 if dtype is None else dtype)
        if casting != "unsafe" and not numpy.can_cast(self.dtype, dtype, casting):
            raise MXNetTypeError(f"cannot cast {self.dtype} to {dtype} by the rule {casting!r}")
        if not copy and dtype == self.dtype:
            return self
        return _core.convert(self, dtype, None, True)

    def copy(self, order: str = "C") -> ndarray:
        """A copy on the same device."""
        require_default("copy", "order", order, "C")
        return NDArray.copy(self)

    def as_in_ctx(self, ctx: Context) -> ndarray:
        """This array if it is on the context, and otherwise a copy there."""
        return self.as_in_context(ctx)

    def to_device(self, device: Context) -> ndarray:
        """`as_in_ctx`."""
        return self.as_in_context(device)

    @property
    def mT(self) -> ndarray:
        """A copy with the last two axes swapped."""
        return _functions["swapaxes"](self, -2, -1)

    def broadcast_to(self, shape: Any) -> ndarray:
        """Repeats along new leading axes and those of extent 1."""
        return operators(False).broadcast_to(self, shape)

    def flatten(self, order: str = "C") -> ndarray:
        """A copy with one axis."""
        return self.reshape(-1, order=order)

    def reshape_view(self, *shape: Any, **kwargs: Any) -> ndarray:
        """The same memory under another shape, given as for `mx.nd.NDArray.reshape`."""
        return NDArray.reshape(self, *shape, **kwargs)

    def nonzero(self) -> tuple[ndarray, ...]:
        """The positions of the elements that are not zero, as an array for each axis."""
        return tuple(_core.nonzero(self).as_np_ndarray().T)

    def sort(self, axis: int = -1, kind: str | None = None, order: Any = None) -> None:
        """Sorts in place. Every kind of sort gives the stable one."""
        require_default("sort", "order", order, None)
        self[...] = _functions["sort"](self, axis)


class _ClassicMethod:
    """Hides a method of NDArray that NumPy's arrays lack."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type) -> Any:
        raise AttributeError(f"mx.np.ndarray has no method {self._name!r}: only NDArray has")


# Methods that are functions of their array. The table has those whose arguments differ.
_FUNCTION_METHODS = {
    "__abs__": "absolute",
    "__ceil__": "ceil",
    "__floor__": "floor",
    "__invert__": "invert",
    "__neg__": "negative",
    "__trunc__": "trunc",
}


def _as_index(self: ndarray) -> int:
    if self.ndim:
        raise MXNetTypeError(f"only an array of shape () is an index, not one of {self.shape}")
    return NDArray.__index__(self)


def _operator_methods(verb: str, function: Any) -> dict[str, Any]:
    """The plain, reflected and in-place methods of an operator that has no native slot."""

    def plain(self: ndarray, other: Any) -> Any:
        return function(self, other)

    def reflected(self: ndarray, other: Any) -> Any:
        return function(other, self)

    def in_place(self: ndarray, other: Any) -> Any:
        return function(self, other, out=self)

    return {f"__{verb}__": plain, f"__r{verb}__": reflected, f"__i{verb}__": in_place}


add_methods(ndarray, _operator_methods("floordiv", _functions["floor_divide"]))
add_methods(ndarray, _operator_methods("lshift", _functions["bitwise_left_shift"]))
add_methods(ndarray, _operator_methods("rshift", _functions["bitwise_right_shift"]))
if _api.ONLY_SCALARS_ARE_INDICES:
    add_methods(ndarray, {"__index__": _as_index})
if _api.POWER_WORKS_IN_PLACE:
    add_methods(ndarray, {"__ipow__": _operator_methods("pow", _functions["power"])["__ipow__"]})
add_methods(ndarray, functions("ndarray") | {"take": take, "repeat": repeat})
add_methods(
    ndarray,
    {method: _functions[name] for method, name in _FUNCTION_METHODS.items() if name in _functions},
)
add_methods(
    ndarray,
    {
        name: _ClassicMethod(name)
        for name in (*functions("NDArray"), "expand_dims", "squeeze", "split_v2", "tostype")
        if name != "reshape"
    },
)
