"""What NumPy's own functions do when they are given an `mx.np.ndarray`.

A function that `mx.np` has runs there, with gradients. Any other runs in NumPy on copies, and so
cannot be recorded.
"""

import importlib
from collections.abc import Callable
from typing import Any

import numpy

from .. import _core
from .._core import NDArray, ndarray
from .._decisions import decisions
from ..base import MXNetTypeError, MXNetValueError

_MODULES = {"numpy": "mxnet.numpy", "numpy.linalg": "mxnet.numpy.linalg"}


def _map_leaves(convert: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(convert, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map_leaves(convert, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return convert(value)


def _to_numpy(value: Any) -> Any:
    return value.asnumpy() if isinstance(value, NDArray) else value


def _from_numpy(value: Any) -> Any:
    is_numeric = isinstance(value, numpy.ndarray) and value.dtype.kind in "biuf"
    return _core.convert(value, None, None, True) if is_numeric else value


def _to_operand(value: Any) -> Any:
    """NumPy turns its scalars into arrays of shape () on the way here."""
    is_scalar = isinstance(value, numpy.ndarray) and value.ndim == 0
    return value.item() if is_scalar else _from_numpy(value)


def call_in_numpy(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls one of NumPy's functions on copies of MXNet's arrays, and converts its results back."""
    if _core.is_recording():
        raise MXNetValueError(
            f"numpy.{function.__name__} has no gradient here, so it cannot run while recording"
        )
    decisions.count += 1
    copies, keywords = _map_leaves(_to_numpy, (args, kwargs))
    result = function(*copies, **keywords)
    # Some functions write to their first argument and return nothing.
    if result is None and args and isinstance(args[0], NDArray):
        args[0][...] = copies[0]
    if kwargs.get("out") is None:
        return _map_leaves(_from_numpy, result)
    is_tuple = isinstance(kwargs["out"], tuple)
    targets = kwargs["out"] if is_tuple else (kwargs["out"],)
    for target, values in zip(targets, keywords["out"] if is_tuple else (keywords["out"],)):
        if isinstance(target, NDArray):
            target[...] = values
    return targets[0] if len(targets) == 1 else targets


def _counterpart(module: str, name: str) -> Any:
    if module not in _MODULES:
        return None
    try:
        return vars(importlib.import_module(_MODULES[module])).get(name)
    except ModuleNotFoundError:
        return None


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`__array_ufunc__`."""
    function = _counterpart("numpy", ufunc.__name__) if method == "__call__" else None
    targets = kwargs.get("out", ())
    if function is None or not all(isinstance(target, ndarray) for target in targets):
        return call_in_numpy(
            ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs
        )
    if targets:
        kwargs = kwargs | {"out": targets[0]}
    return function(*map(_to_operand, inputs), **kwargs)


def call_function(function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`__array_function__`."""
    if not all(issubclass(kind, ndarray | numpy.ndarray) for kind in types):
        return NotImplemented
    counterpart = _counterpart(function.__module__, function.__name__)
    if (
        counterpart is None
        or counterpart is function
        or isinstance(kwargs.get("out"), numpy.ndarray)
    ):
        return call_in_numpy(function, args, kwargs)
    asks_of_memory = function in (numpy.shares_memory, numpy.may_share_memory)
    if not asks_of_memory and any(issubclass(kind, numpy.ndarray) for kind in types):
        args, kwargs = _map_leaves(_from_numpy, (args, kwargs))
    try:
        return counterpart(*args, **kwargs)
    except MXNetTypeError:  # of an argument that only NumPy's function has
        if _core.is_recording():
            raise
    return call_in_numpy(function, args, kwargs)
