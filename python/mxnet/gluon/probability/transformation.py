"""Functions that know their inverses and how much they stretch space."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from ... import numpy as np
from ... import numpy_extension as npx
from ..block import HybridBlock
from . import constraint as sets
from .utils import exp, inside_unit_interval, log, prob2logit, sigmoid, softplus, sum_last_axes

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "ComposeTransform",
    "ExpTransform",
    "PowerTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "TransformBlock",
    "Transformation",
    "biject_to",
    "domain_map",
    "transform_to",
]


class Transformation:
    """A subclass defines `_forward_compute`, `_inverse_compute` and `log_det_jacobian`.

    It mixes the elements along the last `event_dim` axes. Its `sign` is 1 if it rises, and -1 if
    it falls.
    """

    bijective = False
    event_dim = 0
    sign: Any

    @property
    def inv(self) -> Transformation:
        """The inverse."""
        return _Inverse(self)

    def __call__(self, x: Any) -> Any:
        return self._forward_compute(x)

    def _forward_compute(self, x: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _forward_compute")

    def _inverse_compute(self, y: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        """log |dy / dx|, at an input and its output."""
        raise NotImplementedError(f"{type(self).__name__} has no log_det_jacobian")


class _Inverse(Transformation):
    def __init__(self, original: Transformation) -> None:
        self._original = original
        self.bijective = original.bijective
        self.event_dim = original.event_dim

    @property
    def inv(self) -> Transformation:
        return self._original

    @property
    def sign(self) -> Any:
        return self._original.sign

    def _forward_compute(self, x: Any) -> Any:
        return self._original._inverse_compute(x)

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        return -self._original.log_det_jacobian(y, x)


class TransformBlock(Transformation, HybridBlock):
    """A transformation that has parameters to learn."""


class ComposeTransform(Transformation):
    """Several transformations, one after another."""

    def __init__(self, parts: Sequence[Transformation]) -> None:
        self._parts = list(parts)
        self.bijective = all(part.bijective for part in parts)
        self.event_dim = max((part.event_dim for part in parts), default=0)

    @property
    def inv(self) -> Transformation:
        return ComposeTransform([part.inv for part in reversed(self._parts)])

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self._parts)

    def _forward_compute(self, x: Any) -> Any:
        for part in self._parts:
            x = part(x)
        return x

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        total = sum_last_axes(np.zeros_like(x), self.event_dim)
        for index, part in enumerate(self._parts, 1):
            output = y if index == len(self._parts) else part(x)
            stretch = part.log_det_jacobian(x, output)
            total = total + sum_last_axes(stretch, self.event_dim - part.event_dim)
            x = output
        return total


class _Rising(Transformation):
    bijective = True
    sign = 1


class ExpTransform(_Rising):
    """`exp(x)`."""

    def _forward_compute(self, x: Any) -> Any:
        return exp(x)

    def _inverse_compute(self, y: Any) -> Any:
        return log(y)

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        return x


class SigmoidTransform(_Rising):
    """`sigmoid(x)`, kept just inside (0, 1)."""

    def _forward_compute(self, x: Any) -> Any:
        return inside_unit_interval(sigmoid(x))

    def _inverse_compute(self, y: Any) -> Any:
        return prob2logit(y)

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        return -softplus(x) - softplus(-x)


class PowerTransform(Transformation):
    """`x ** exponent`, of positive x."""

    bijective = True

    def __init__(self, exponent: Any) -> None:
        self._exponent = exponent
        self.sign = np.sign(exponent)

    def _forward_compute(self, x: Any) -> Any:
        return x**self._exponent

    def _inverse_compute(self, y: Any) -> Any:
        return y ** (1 / self._exponent)

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        return log(abs(self._exponent * y / x))


class AffineTransform(Transformation):
    """`loc + scale * x`."""

    bijective = True

    def __init__(self, loc: Any, scale: Any, event_dim: int = 0) -> None:
        self._loc = loc
        self._scale = scale
        self.event_dim = event_dim
        self.sign = np.sign(scale)

    def _forward_compute(self, x: Any) -> Any:
        return x * self._scale + self._loc

    def _inverse_compute(self, y: Any) -> Any:
        return (y - self._loc) / self._scale

    def log_det_jacobian(self, x: Any, y: Any) -> Any:
        return sum_last_axes(np.zeros_like(y) + log(abs(self._scale)), self.event_dim)


class SoftmaxTransform(Transformation):
    """The softmax along the last axis, with the logarithm for an inverse."""

    event_dim = 1

    def _forward_compute(self, x: Any) -> Any:
        return npx.softmax(x)

    def _inverse_compute(self, y: Any) -> Any:
        return log(y)


class AbsTransform(Transformation):
    """`abs(x)`, whose inverse gives the positive choice."""

    def _forward_compute(self, x: Any) -> Any:
        return abs(x)

    def _inverse_compute(self, y: Any) -> Any:
        return y


class domain_map:
    """Gives, for a constraint, a transformation from all real numbers onto its set."""

    def __init__(self) -> None:
        self._factories: dict[type, Callable[[Any], Transformation]] = {}

    def register(self, constraint: Any, factory: Any = None) -> Any:
        """Has `factory(constraint)` serve a class of constraints. It is also a decorator."""
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, sets.Constraint):
            raise TypeError(f"expected a Constraint or a class of them, got {constraint!r}")
        if factory is None:
            return lambda decorated: self.register(kind, decorated)
        self._factories[kind] = factory
        return factory

    def __call__(self, constraint: sets.Constraint) -> Transformation:
        if type(constraint) not in self._factories:
            raise NotImplementedError(f"no transformation leads to {type(constraint).__name__}")
        return self._factories[type(constraint)](constraint)


def _onto_interval(interval: sets.Interval) -> Transformation:
    low, high = interval._lower_bound, interval._upper_bound
    if high is None:
        return ComposeTransform([ExpTransform(), AffineTransform(low, 1)])
    if low is None:
        return ComposeTransform([ExpTransform(), AffineTransform(high, -1)])
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _standard_map() -> domain_map:
    standard = domain_map()
    for kind in vars(sets).values():
        if isinstance(kind, type) and issubclass(kind, sets.Interval) and not kind._is_whole:
            standard.register(kind, _onto_interval)
    return standard


biject_to = _standard_map()
transform_to = _standard_map()
