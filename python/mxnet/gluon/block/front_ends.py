"""One definition of each layer for both the classic and the NumPy front end.

Layers are written with classic operators. NumPy arrays and symbols are viewed as classic ones on
the way in, and the results are viewed as NumPy ones on the way out; nothing is copied.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ..._core import ndarray
from ..._nests import leaves_of, map_leaves
from ...ndarray import NDArray
from ...symbol import Symbol
from ...symbol.numpy import _Symbol
from ...util import is_np_array

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NUMPY_KINDS = (ndarray, _Symbol)


def is_numpy(value: Any) -> bool:
    """Whether a value is an array or symbol of the NumPy front end."""
    return isinstance(value, _NUMPY_KINDS)


def as_classic(value: Any) -> Any:
    """An array or symbol of the classic front end, and anything else unchanged."""
    return value.as_nd_ndarray() if is_numpy(value) else value


def as_numpy(value: Any) -> Any:
    """An array or symbol of the NumPy front end, and anything else unchanged."""
    return value.as_np_ndarray() if isinstance(value, NDArray | Symbol) else value


def numpy_name(function: str) -> str | None:
    """In NumPy mode, the name that a layer's one unnamed call of `function` gives its node."""
    return f"{function}0" if is_np_array() else None


def _convert(conversion: Callable[[Any], Any], nest: Any) -> Any:
    return map_leaves(conversion, nest, keep_tuples=True)


def for_both_front_ends(function: _Function) -> _Function:
    """Lets a method take NumPy values. Its results are of the same kind as its first value."""

    @functools.wraps(function)
    def converting(*args: Any, **kwargs: Any) -> Any:
        # In hybrid_forward the first value comes after self and F.
        if len(args) > 2 and type(args[2]) is NDArray and not is_np_array():
            return function(*args, **kwargs)
        keywords = {name: _convert(as_classic, value) for name, value in kwargs.items()}
        result = function(*_convert(as_classic, args), **keywords)
        values = (v for v in leaves_of([args, *kwargs.values()]) if isinstance(v, NDArray | Symbol))
        return _convert(as_numpy, result) if is_numpy(next(values, None)) else result

    return cast(_Function, converting)
