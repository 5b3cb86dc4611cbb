"""Fills modules and classes with the functions that the operator table defines."""

from collections.abc import Callable
from typing import Any

import numpy

from . import _core

# Binary functions whose names differ from NumPy's.
_NUMPY_NAMES = {
    "lesser": "less",
    "lesser_equal": "less_equal",
    "modulo": "mod",
    "pow": "power",
}


def functions(namespace: str, symbolic: bool = False) -> dict[str, Any]:
    """The functions of "nd", "nd.contrib", "np", "npx"..., or methods of "NDArray" or "ndarray".

    With `symbolic`, their counterparts that build graphs.
    """
    return _core.operator_functions(namespace, symbolic)


def populate(scope: dict[str, Any], namespace: str, symbolic: bool = False) -> Callable[[str], Any]:
    """Adds a namespace's functions to a module's `globals()`, keeping what it already defines.

    Assign the result to the module's `__getattr__`, which tells type checkers of the additions.
    """
    for name, function in functions(namespace, symbolic).items():
        scope.setdefault(name, function)

    def report_missing(name: str) -> Any:
        raise AttributeError(f"module {scope['__name__']!r} has no attribute {name!r}")

    return report_missing


def add_methods(cls: type, methods: dict[str, Any]) -> None:
    """Gives a class those of the methods that it does not define itself."""
    for name, method in methods.items():
        if name not in vars(cls):
            setattr(cls, name, method)


def extends(cls: type) -> Callable[[type], type]:
    """Moves the members of the decorated class into a native class."""

    def move_members(members: type) -> type:
        for name, member in vars(members).items():
            if name not in ("__dict__", "__weakref__", "__module__"):
                setattr(cls, name, member)
        return cls

    return move_members


def call_with_numbers(name: str, *numbers: Any) -> Any:
    """What a mathematical function gives when no operand is an array: a number."""
    function = getattr(numpy, _NUMPY_NAMES.get(name, name), None)
    return NotImplemented if function is None else function(*numbers)


def signature(slots: list[tuple[str, bool, bool, Any]]) -> Any:
    """An `inspect.Signature` from rows of (name, is_variadic, has_default, default)."""
    from inspect import Parameter, Signature

    parameters = []
    is_past_variadic = is_past_default = False
    for name, is_variadic, has_default, default in slots:
        if is_variadic:
            parameters.append(Parameter(name, Parameter.VAR_POSITIONAL))
            is_past_variadic = True
            continue
        # Python cannot spell a required positional parameter after an optional one.
        is_past_default |= has_default
        shown = has_default or (is_past_default and not is_past_variadic)
        kind = Parameter.KEYWORD_ONLY if is_past_variadic else Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(Parameter(name, kind, default=default if shown else Parameter.empty))
    return Signature([*parameters, Parameter("kwargs", Parameter.VAR_KEYWORD)])
