"""What lets one Python function serve both `mx.np` and `mx.sym.np`.

A function with an array among its arguments asks that which operators to call. One that may have
none is a method of a `Namespace`, and each package exports the methods of its own instance.
"""

from functools import cache
from numbers import Number
from types import SimpleNamespace
from typing import Any

import numpy

from .. import _core
from .._operators import functions
from ..base import MXNetNotImplementedError


@cache
def operators(symbolic: bool) -> SimpleNamespace:
    """The generated functions of `np`, and the forms of operators that Python chooses among."""
    return SimpleNamespace(**functions("np", symbolic) | functions("np._forms", symbolic))


def is_symbol(value: Any) -> bool:
    return hasattr(value, "list_outputs")  # importing the class would slow every start


def is_operand(value: Any) -> bool:
    return isinstance(value, _core.NDArray) or is_symbol(value)


def is_number(value: Any) -> bool:
    return isinstance(value, Number | numpy.bool_)


def operators_for(operand: Any) -> SimpleNamespace:
    return operators(not isinstance(operand, _core.NDArray) and is_symbol(operand))


def beside(operand: Any, value: Any, dtype: Any = None) -> Any:
    """Makes an array of a number or a sequence that is to be used with an array."""
    if is_operand(value) or not isinstance(operand, _core.NDArray):
        return value
    return _core.convert(numpy.asarray(value), dtype, operand.ctx, True)


def chosen(**options: Any) -> dict[str, Any]:
    """Those that are not None. MXNet cannot load a graph that spells out a dtype of None."""
    return {name: value for name, value in options.items() if value is not None}


def require_default(function: str, name: str, value: Any, *supported: Any) -> None:
    if value not in supported:
        raise MXNetNotImplementedError(
            f"{function} supports only {name}={supported[0]!r}, got {value!r}"
        )


class Namespace:
    """Functions that make either arrays or symbols."""

    def __init__(self, symbolic: bool) -> None:
        self._symbolic = symbolic
        self._operators = operators(symbolic)

    def export(self, scope: dict[str, Any]) -> list[str]:
        """Adds the public methods of its own class to a module's `globals()`, and names them."""
        names = [name for name in vars(type(self)) if not name.startswith("_")]
        scope.update({name: getattr(self, name) for name in names})
        return names
