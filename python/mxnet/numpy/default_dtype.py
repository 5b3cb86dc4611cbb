"""Lets the functions of `mx.np` that choose a dtype follow `npx.set_np_default_dtype`."""

import functools
import inspect
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy

from .._core import NDArray
from ..util import is_np_default_dtype

# The dtype that a call takes while the switch is on, from its arguments. None leaves it as it is.
Rule = Callable[[dict[str, Any]], Any]


def _is_whole(value: Any) -> bool:
    return isinstance(value, NDArray) and numpy.dtype(value.dtype).kind in "biu"


def _of_values(arguments: dict[str, Any]) -> Any:
    values = next(iter(arguments.values()))
    if isinstance(values, NDArray):
        return None
    return values.dtype if isinstance(values, numpy.ndarray | numpy.generic) else numpy.float64


def _of_range(arguments: dict[str, Any]) -> Any:
    bounds = (arguments.get(name) for name in ("start", "stop", "step"))
    return numpy.int64 if all(isinstance(x, Integral | None) for x in bounds) else numpy.float64


def _float64(arguments: dict[str, Any]) -> Any:
    return numpy.float64


_FLOATING = "blackman empty eye hamming hanning identity linspace logspace ones tri zeros"
_RULES: dict[str, Rule] = {
    **dict.fromkeys(_FLOATING.split(), _float64),
    "arange": _of_range,
    "array": _of_values,
    "asarray": _of_values,
    "full": lambda call: numpy.float64 if isinstance(call.get("fill_value"), float) else None,
    "mean": lambda call: numpy.float64 if _is_whole(call.get("a")) else None,
}
_SAMPLERS = ("beta", "chisquare", "gamma", "laplace", "normal", "uniform")


def _following(function: Callable[..., Any], rule: Rule) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not is_np_default_dtype():
            return function(*args, **kwargs)
        bound = inspect.signature(function).bind(*args, **kwargs)
        if bound.arguments.get("dtype") is None and kwargs.get("out") is None:
            bound.arguments["dtype"] = rule(bound.arguments)
        return function(*bound.args, **bound.kwargs)

    return call


def _dividing(function: Callable[..., Any]) -> Callable[..., Any]:
    def divide(x1: Any, x2: Any, *args: Any, **kwargs: Any) -> Any:
        """`x1 / x2`, in the default dtype for integers."""
        if is_np_default_dtype() and all(_is_whole(x) or isinstance(x, Real) for x in (x1, x2)):
            x1, x2 = (x.astype(numpy.float64) if _is_whole(x) else x for x in (x1, x2))
        return function(x1, x2, *args, **kwargs)

    return divide


def follow_switch(functions: dict[str, Any], samplers: dict[str, Any]) -> None:
    """Replaces functions in the `globals()` of `np` and of `np.random`."""
    functions.update({name: _following(functions[name], rule) for name, rule in _RULES.items()})
    functions["divide"] = functions["true_divide"] = _dividing(functions["true_divide"])
    samplers.update({name: _following(samplers[name], _float64) for name in _SAMPLERS})
