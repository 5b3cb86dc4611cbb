"""The sets that parameters and samples lie in."""

from __future__ import annotations

from typing import Any, ClassVar

from ... import numpy as np
from .utils import expect


class Constraint:
    """A set of values. A subclass defines `check`."""

    def check(self, value: Any) -> Any:
        """Returns the value, or raises a ValueError if some of it is outside the set."""
        expect(self._holds(value), f"expected values that are {type(self).__name__}")
        return value

    def _holds(self, value: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define check")


class Real(Constraint):
    """Anything but NaN."""

    def _holds(self, value: Any) -> Any:
        return value == value


class Interval(Constraint):
    """From one bound to the other, with both."""

    _has_lower: ClassVar = True
    _has_upper: ClassVar = True
    _is_whole: ClassVar = False

    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self._lower_bound = lower_bound
        self._upper_bound = upper_bound

    def _holds(self, value: Any) -> Any:
        low, high = self._lower_bound, self._upper_bound
        holds = value % 1 == 0 if self._is_whole else True
        if low is not None:
            holds = holds & (value >= low if self._has_lower else value > low)
        if high is not None:
            holds = holds & (value <= high if self._has_upper else value < high)
        return holds


class HalfOpenInterval(Interval):
    """Without the upper bound."""

    _has_upper = False


class OpenInterval(Interval):
    """Without either bound."""

    _has_lower = _has_upper = False


class UnitInterval(Interval):
    """From 0 to 1."""

    def __init__(self) -> None:
        super().__init__(0, 1)


class IntegerInterval(Interval):
    """The whole numbers from one bound to the other."""

    _is_whole = True


class Boolean(IntegerInterval):
    """0 and 1."""

    def __init__(self) -> None:
        super().__init__(0, 1)


class GreaterThanEq(Interval):
    """From a bound up."""

    def __init__(self, lower_bound: Any) -> None:
        super().__init__(lower_bound, None)


class GreaterThan(GreaterThanEq):
    """Above a bound."""

    _has_lower = False


class LessThanEq(Interval):
    """Up to a bound."""

    def __init__(self, upper_bound: Any) -> None:
        super().__init__(None, upper_bound)


class LessThan(LessThanEq):
    """Below a bound."""

    _has_upper = False


class Positive(GreaterThan):
    """Above 0."""

    def __init__(self) -> None:
        super().__init__(0)


class NonNegative(GreaterThanEq):
    """From 0 up."""

    def __init__(self) -> None:
        super().__init__(0)


class PositiveInteger(Positive):
    """1, 2, 3..."""

    _is_whole = True


class NonNegativeInteger(NonNegative):
    """0, 1, 2..."""

    _is_whole = True


class Simplex(Constraint):
    """Probabilities that sum to 1 along the last axis."""

    def _holds(self, value: Any) -> Any:
        return (value >= 0).all(axis=-1) & (abs(value.sum(axis=-1) - 1) < 1e-5)


class LowerTriangular(Constraint):
    """Matrices with zeros above the diagonal."""

    def _holds(self, value: Any) -> Any:
        return (np.tril(value) == value).all()


class LowerCholesky(LowerTriangular):
    """Those whose diagonal is also positive."""

    def _holds(self, value: Any) -> Any:
        return super()._holds(value) & (np.linalg.diagonal(value) > 0).all()


class PositiveDefinite(Constraint):
    """Symmetric matrices whose eigenvalues are positive."""

    def _holds(self, value: Any) -> Any:
        is_symmetric = (abs(value - value.mT) <= 1e-5 * abs(value).max()).all()
        return is_symmetric & (np.linalg.eigvalsh(value) > 0).all()
