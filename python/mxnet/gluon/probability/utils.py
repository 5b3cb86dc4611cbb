"""Functions that take parameters of distributions, which are arrays or numbers."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ... import numpy as np
from ... import numpy_extension as npx
from ...context import cpu
from ...numpy._forms import is_number

__all__ = [
    "cached_property",
    "constraint_check",
    "digamma",
    "erf",
    "erfinv",
    "gammaln",
    "logit2prob",
    "prob2logit",
]

Function = Callable[..., Any]
Shape = tuple[int, ...]

EPSILON = float(np.finfo("float32").eps)
TINY = float(np.finfo("float32").tiny)


def _also_of_numbers(function: Function) -> Function:
    return lambda x: function(np.array(x, "float64", cpu())).item() if is_number(x) else function(x)


log_gamma = _also_of_numbers(npx.gammaln)
psi = _also_of_numbers(npx.digamma)
error_function = _also_of_numbers(npx.erf)
inverse_error_function = _also_of_numbers(npx.erfinv)
sigmoid = _also_of_numbers(npx.sigmoid)
softplus = _also_of_numbers(lambda x: npx.activation(x, "softrelu"))
log = _also_of_numbers(np.log)
log1p = _also_of_numbers(np.log1p)
exp = _also_of_numbers(np.exp)


def gammaln() -> Function:
    """The logarithm of the gamma function, for arrays and numbers."""
    return log_gamma


def digamma() -> Function:
    """The derivative of `gammaln()`."""
    return psi


def erf() -> Function:
    """The error function, for arrays and numbers."""
    return error_function


def erfinv() -> Function:
    """The inverse of `erf()`."""
    return inverse_error_function


def expect(condition: Any, message: str) -> None:
    """Raises a ValueError unless the condition holds everywhere."""
    if not is_number(condition):
        npx.constraint_check(condition, message)
    elif not condition:
        raise ValueError(message)


def constraint_check() -> Function:
    """A function of a condition and a message, which gives 1 or raises a ValueError."""

    def check(condition: Any, err_msg: str) -> float:
        expect(condition, err_msg)
        return 1.0

    return check


def log_beta(a: Any, b: Any) -> Any:
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def times_log(x: Any, y: Any) -> Any:
    """`x * log(y)`, which is 0 where both are."""
    return x * log(np.where((x == 0) & (y == 0), 1.0, y))


def weighted(weight: Any, x: Any) -> Any:
    """`weight * x`, which is 0 where the weight is, even for an infinite x."""
    return weight * np.where(np.isinf(x) & (weight == 0), 0.0, x)


def inside_unit_interval(prob: Any) -> Any:
    return np.clip(prob, EPSILON, 1 - EPSILON)


def prob2logit(prob: Any, binary: bool = True) -> Any:
    """Log-odds, or without `binary` plain logarithms. Both are kept finite."""
    chance = inside_unit_interval(prob)
    return log(chance) - log1p(-chance) if binary else log(chance)


def logit2prob(logit: Any, binary: bool = True) -> Any:
    """The sigmoid, or without `binary` the softmax along the last axis."""
    return sigmoid(logit) if binary else npx.softmax(logit)


def sum_last_axes(x: Any, count: int) -> Any:
    return x.sum(axis=tuple(range(-count, 0))) if count else x


def as_shape(size: Any) -> Shape:
    return () if size is None else (int(size),) if is_number(size) else tuple(size)
