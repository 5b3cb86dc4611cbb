"""Distributions of real numbers."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from ... import numpy as np
from .base import Distribution, ExponentialFamily
from .constraint import (
    GreaterThanEq,
    Interval,
    NonNegative,
    Positive,
    Real,
    UnitInterval,
)
from .utils import (
    TINY,
    Shape,
    error_function,
    exp,
    inverse_error_function,
    log,
    log1p,
    log_beta,
    log_gamma,
    psi,
    times_log,
)

__all__ = [
    "Beta",
    "Cauchy",
    "Chi2",
    "Exponential",
    "FisherSnedecor",
    "Gamma",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Laplace",
    "Normal",
    "Pareto",
    "StudentT",
    "Uniform",
    "Weibull",
]

_LOG_ROOT_TAU = math.log(math.tau) / 2


def _from(lowest: Any, value: Any, log_density: Any) -> Any:
    return np.where(value >= lowest, log_density, -math.inf)


def _over_excess(numerator: Any, excess: Any) -> Any:
    """A moment, which is infinite unless its denominator is positive."""
    return np.where(excess > 0, numerator / np.where(excess > 0, excess, 1.0), math.inf)


class Normal(ExponentialFamily):
    """The bell curve with the mean `loc` and the standard deviation `scale`."""

    has_grad = True
    support = Real()
    arg_constraints: ClassVar = {"loc": Real(), "scale": Positive()}

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, loc=loc, scale=scale)

    def _log_prob(self, value: Any) -> Any:
        z = (value - self.loc) / self.scale
        return -0.5 * z * z - (log(self.scale) + _LOG_ROOT_TAU)

    def _draw(self, shape: Shape) -> Any:
        return self._normal(shape) * self.scale + self.loc

    def cdf(self, value: Any) -> Any:
        z = (value - self.loc) / self.scale
        return 0.5 + 0.5 * error_function(z / math.sqrt(2))

    def icdf(self, value: Any) -> Any:
        return inverse_error_function(2 * value - 1) * (self.scale * math.sqrt(2)) + self.loc

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return self.scale**2

    def entropy(self) -> Any:
        return self._for_batch(log(self.scale) + (0.5 + _LOG_ROOT_TAU))


class HalfNormal(Distribution):
    """The magnitude of a normal sample whose mean is 0."""

    has_grad = True
    support = NonNegative()
    arg_constraints: ClassVar = {"scale": Positive()}

    def __init__(self, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, scale=scale)

    def _log_prob(self, value: Any) -> Any:
        return _from(0, value, Normal(0, self.scale, False).log_prob(value) + math.log(2))

    def _draw(self, shape: Shape) -> Any:
        return abs(self._normal(shape)) * self.scale

    def cdf(self, value: Any) -> Any:
        return error_function(np.maximum(value, 0) / (self.scale * math.sqrt(2)))

    def icdf(self, value: Any) -> Any:
        return inverse_error_function(value) * (self.scale * math.sqrt(2))

    @property
    def mean(self) -> Any:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Any:
        return self.scale**2 * (1 - 2 / math.pi)

    def entropy(self) -> Any:
        return log(self.scale / 2) + (0.5 + _LOG_ROOT_TAU)


class Laplace(Distribution):
    """A density that falls as `exp(-|x - loc| / scale)`."""

    has_grad = True
    support = Real()
    arg_constraints: ClassVar = {"loc": Real(), "scale": Positive()}

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, loc=loc, scale=scale)

    def _log_prob(self, value: Any) -> Any:
        return -abs(value - self.loc) / self.scale - log(2 * self.scale)

    def cdf(self, value: Any) -> Any:
        z = (value - self.loc) / self.scale
        return 0.5 - 0.5 * np.sign(z) * np.expm1(-abs(z))

    def icdf(self, value: Any) -> Any:
        tail = np.minimum(value, 1 - value)
        return np.sign(0.5 - value) * log(2 * tail) * self.scale + self.loc

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return 2 * self.scale**2

    def entropy(self) -> Any:
        return self._for_batch(1 + log(2 * self.scale))


class Cauchy(Distribution):
    """A density that falls as `1 / (1 + ((x - loc) / scale)^2)`. It has no moments."""

    has_grad = True
    support = Real()
    arg_constraints: ClassVar = {"loc": Real(), "scale": Positive()}

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, loc=loc, scale=scale)

    def _log_prob(self, value: Any) -> Any:
        z = (value - self.loc) / self.scale
        return -log1p(z * z) - log(math.pi * self.scale)

    def cdf(self, value: Any) -> Any:
        return np.arctan((value - self.loc) / self.scale) / math.pi + 0.5

    def icdf(self, value: Any) -> Any:
        return np.tan(math.pi * (value - 0.5)) * self.scale + self.loc

    @property
    def mean(self) -> Any:
        return self._for_batch(math.nan)

    @property
    def variance(self) -> Any:
        return self._for_batch(math.nan)

    def entropy(self) -> Any:
        return self._for_batch(log(4 * math.pi * self.scale))


class HalfCauchy(Distribution):
    """The magnitude of a Cauchy sample whose `loc` is 0."""

    has_grad = True
    support = NonNegative()
    arg_constraints: ClassVar = {"scale": Positive()}

    def __init__(self, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, scale=scale)

    def _log_prob(self, value: Any) -> Any:
        return _from(0, value, Cauchy(0, self.scale, False).log_prob(value) + math.log(2))

    def cdf(self, value: Any) -> Any:
        return np.arctan(np.maximum(value, 0) / self.scale) * (2 / math.pi)

    def icdf(self, value: Any) -> Any:
        return abs(np.tan(value * (math.pi / 2))) * self.scale

    @property
    def mean(self) -> Any:
        return self._for_batch(math.inf)

    @property
    def variance(self) -> Any:
        return self._for_batch(math.inf)

    def entropy(self) -> Any:
        return log(2 * math.pi * self.scale)


class Gumbel(Distribution):
    """The distribution of maxima, whose mode is `loc`."""

    has_grad = True
    support = Real()
    arg_constraints: ClassVar = {"loc": Real(), "scale": Positive()}

    def __init__(self, loc: Any, scale: Any = 1, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, loc=loc, scale=scale)

    def _log_prob(self, value: Any) -> Any:
        z = (value - self.loc) / self.scale
        return -z - exp(-z) - log(self.scale)

    def cdf(self, value: Any) -> Any:
        return exp(-exp((self.loc - value) / self.scale))

    def icdf(self, value: Any) -> Any:
        return self.loc - log(-log(value)) * self.scale

    @property
    def mean(self) -> Any:
        return self.loc + self.scale * np.euler_gamma

    @property
    def variance(self) -> Any:
        return (math.pi * self.scale) ** 2 / 6

    def entropy(self) -> Any:
        return self._for_batch(log(self.scale) + (1 + np.euler_gamma))


class Uniform(Distribution):
    """An even density from `low` to `high`."""

    has_grad = True
    arg_constraints: ClassVar = {"low": Real(), "high": Real()}

    def __init__(self, low: Any = 0.0, high: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, low=low, high=high)

    @property
    def support(self) -> Any:
        return Interval(self.low, self.high)

    def _log_prob(self, value: Any) -> Any:
        is_inside = (value >= self.low) & (value <= self.high)
        return np.where(is_inside, -log(self.high - self.low), -math.inf)

    def cdf(self, value: Any) -> Any:
        return np.clip((value - self.low) / (self.high - self.low), 0, 1)

    def icdf(self, value: Any) -> Any:
        return value * (self.high - self.low) + self.low

    @property
    def mean(self) -> Any:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Any:
        return (self.high - self.low) ** 2 / 12

    def entropy(self) -> Any:
        return log(self.high - self.low)


class Exponential(ExponentialFamily):
    """Waiting times whose mean is `scale`."""

    has_grad = True
    support = NonNegative()
    arg_constraints: ClassVar = {"scale": Positive()}

    def __init__(self, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, scale=scale)

    def _log_prob(self, value: Any) -> Any:
        return _from(0, value, -value / self.scale - log(self.scale))

    def cdf(self, value: Any) -> Any:
        return -np.expm1(-np.maximum(value, 0) / self.scale)

    def icdf(self, value: Any) -> Any:
        return -log1p(-value) * self.scale

    @property
    def mean(self) -> Any:
        return self.scale

    @property
    def variance(self) -> Any:
        return self.scale**2

    def entropy(self) -> Any:
        return 1 + log(self.scale)


class Weibull(Distribution):
    """`scale` times an exponential sample to the power of `1 / concentration`."""

    has_grad = True
    support = Positive()
    arg_constraints: ClassVar = {"concentration": Positive(), "scale": Positive()}

    def __init__(
        self, concentration: Any, scale: Any = 1.0, validate_args: bool | None = None
    ) -> None:
        super().__init__(0, validate_args, concentration=concentration, scale=scale)

    def _log_prob(self, value: Any) -> Any:
        k, z = self.concentration, value / self.scale
        return times_log(k - 1, z) - z**k + log(k / self.scale)

    def cdf(self, value: Any) -> Any:
        return -np.expm1(-((np.maximum(value, 0) / self.scale) ** self.concentration))

    def icdf(self, value: Any) -> Any:
        return (-log1p(-value)) ** (1 / self.concentration) * self.scale

    @property
    def mean(self) -> Any:
        return self.scale * exp(log_gamma(1 + 1 / self.concentration))

    @property
    def variance(self) -> Any:
        return self.scale**2 * exp(log_gamma(1 + 2 / self.concentration)) - self.mean**2

    def entropy(self) -> Any:
        k = self.concentration
        return np.euler_gamma * (1 - 1 / k) + log(self.scale / k) + 1


class Pareto(Distribution):
    """From `scale` up, with a tail that falls as `x ** -alpha`."""

    has_grad = True
    arg_constraints: ClassVar = {"alpha": Positive(), "scale": Positive()}

    def __init__(self, alpha: Any, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, alpha=alpha, scale=scale)

    @property
    def support(self) -> Any:
        return GreaterThanEq(self.scale)

    def _log_prob(self, value: Any) -> Any:
        inside = log(self.alpha / value) + self.alpha * log(self.scale / value)
        return _from(self.scale, value, inside)

    def cdf(self, value: Any) -> Any:
        return 1 - (self.scale / np.maximum(value, self.scale)) ** self.alpha

    def icdf(self, value: Any) -> Any:
        return (1 - value) ** (-1 / self.alpha) * self.scale

    @property
    def mean(self) -> Any:
        return _over_excess(self.alpha * self.scale, self.alpha - 1)

    @property
    def variance(self) -> Any:
        return _over_excess(self.mean**2 / self.alpha, self.alpha - 2)

    def entropy(self) -> Any:
        return log(self.scale / self.alpha) + 1 / self.alpha + 1


class Gamma(ExponentialFamily):
    """A density in proportion to `x ** (shape - 1) * exp(-x / scale)`."""

    support = Positive()
    arg_constraints: ClassVar = {"shape": Positive(), "scale": Positive()}

    def __init__(self, shape: Any, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, shape=shape, scale=scale)

    def _log_prob(self, value: Any) -> Any:
        z = value / self.scale
        return times_log(self.shape - 1, z) - z - (log_gamma(self.shape) + log(self.scale))

    def _draw(self, shape: Shape) -> Any:
        return np.maximum(self._gamma(self.shape, shape).astype("float32"), TINY) * self.scale

    @property
    def mean(self) -> Any:
        return self.shape * self.scale

    @property
    def variance(self) -> Any:
        return self.shape * self.scale**2

    def entropy(self) -> Any:
        k = self.shape
        return k + log(self.scale) + log_gamma(k) + (1 - k) * psi(k)


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal samples."""

    def __init__(self, df: Any, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 2.0, validate_args)

    @property
    def df(self) -> Any:
        """The degrees of freedom."""
        return self.shape * 2


class Beta(ExponentialFamily):
    """A density in proportion to `x ** (alpha - 1) * (1 - x) ** (beta - 1)`."""

    support = UnitInterval()
    arg_constraints: ClassVar = {"alpha": Positive(), "beta": Positive()}

    def __init__(self, alpha: Any, beta: Any, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, alpha=alpha, beta=beta)

    def _log_prob(self, value: Any) -> Any:
        a, b = self.alpha, self.beta
        return times_log(a - 1, value) + times_log(b - 1, 1 - value) - log_beta(a, b)

    def _draw(self, shape: Shape) -> Any:
        first = self._gamma(self.alpha, shape)
        return (first / (first + self._gamma(self.beta, shape))).astype("float32")

    @property
    def mean(self) -> Any:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.mean) / (self.alpha + self.beta + 1)

    def entropy(self) -> Any:
        a, b = self.alpha, self.beta
        return log_beta(a, b) - (a - 1) * psi(a) - (b - 1) * psi(b) + (a + b - 2) * psi(a + b)


class FisherSnedecor(Distribution):
    """The ratio of the mean squares of `df1` and of `df2` standard normal samples."""

    support = Positive()
    arg_constraints: ClassVar = {"df1": Positive(), "df2": Positive()}

    def __init__(self, df1: Any, df2: Any, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, df1=df1, df2=df2)

    def _log_prob(self, value: Any) -> Any:
        a, b = self.df1 / 2, self.df2 / 2
        odds = value * (a / b)
        return times_log(a - 1, odds) - (a + b) * log1p(odds) + (log(a / b) - log_beta(a, b))

    def _draw(self, shape: Shape) -> Any:
        ratio = self._gamma(self.df1 / 2, shape) / self._gamma(self.df2 / 2, shape)
        return ratio.astype("float32") * (self.df2 / self.df1)

    @property
    def mean(self) -> Any:
        return self._for_batch(_over_excess(self.df2, self.df2 - 2))

    @property
    def variance(self) -> Any:
        spread = 2 * self.mean**2 * (self.df1 + self.df2 - 2) / self.df1
        return _over_excess(spread, self.df2 - 4)


class StudentT(Distribution):
    """Student's distribution with `df` degrees of freedom."""

    support = Real()
    arg_constraints: ClassVar = {"df": Positive(), "loc": Real(), "scale": Positive()}

    def __init__(
        self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None
    ) -> None:
        super().__init__(0, validate_args, df=df, loc=loc, scale=scale)

    def _log_normalizer(self) -> Any:
        return log(self.scale) + 0.5 * log(self.df) + log_beta(self.df / 2, 0.5)

    def _log_prob(self, value: Any) -> Any:
        z = (value - self.loc) / self.scale
        return -(self.df + 1) / 2 * log1p(z * z / self.df) - self._log_normalizer()

    def _draw(self, shape: Shape) -> Any:
        precision = (self._gamma(self.df / 2, shape) * (2 / self.df)).astype("float32")
        return self._normal(shape) / np.sqrt(precision) * self.scale + self.loc

    @property
    def mean(self) -> Any:
        return np.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Any:
        return np.where(self.df > 1, _over_excess(self.scale**2 * self.df, self.df - 2), math.nan)

    def entropy(self) -> Any:
        half = (self.df + 1) / 2
        return self._for_batch(half * (psi(half) - psi(self.df / 2)) + self._log_normalizer())
