"""Distributions of counts."""

from __future__ import annotations

from typing import Any, ClassVar

from ... import numpy as np
from ... import numpy_extension as npx
from ..._counts import count_successes
from ..._decisions import decisions
from .base import Distribution, ExponentialFamily, derived, exactly_one
from .constraint import (
    Boolean,
    IntegerInterval,
    NonNegativeInteger,
    OpenInterval,
    Positive,
    Real,
    UnitInterval,
)
from .utils import (
    Shape,
    inside_unit_interval,
    log,
    log_gamma,
    prob2logit,
    sigmoid,
    softplus,
    times_log,
    weighted,
)

__all__ = ["Bernoulli", "Binomial", "Geometric", "NegativeBinomial", "Poisson", "RelaxedBernoulli"]


class _Trials(Distribution):
    """Of trials that succeed with the probability `prob`, or the log-odds `logit`."""

    arg_constraints: ClassVar = {"prob": UnitInterval(), "logit": Real()}

    @derived
    def prob(self) -> Any:
        """The probability of a success."""
        return sigmoid(self.logit)

    @derived
    def logit(self) -> Any:
        """The log-odds of a success."""
        return prob2logit(self.prob)

    def _log_chance(self, successes: Any, failures: Any) -> Any:
        """Of one sequence of outcomes, from the form of the parameter that was given."""
        if "prob" in vars(self):
            return times_log(successes, self.prob) + times_log(failures, 1 - self.prob)
        return -weighted(successes, softplus(-self.logit)) - weighted(
            failures, softplus(self.logit)
        )

    def _entropy_of_trial(self) -> Any:
        return -self._log_chance(self.prob, 1 - self.prob)


def _poisson(rate: Any) -> Any:
    return npx.tensor_poisson(rate.reshape(-1)).reshape(rate.shape)


class Bernoulli(_Trials, ExponentialFamily):
    """1 for a success, and 0 for a failure."""

    support = Boolean()

    def __init__(
        self, prob: Any = None, logit: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(0, validate_args, **exactly_one(prob=prob, logit=logit))

    def _log_prob(self, value: Any) -> Any:
        return self._log_chance(value, 1 - value)

    def _draw(self, shape: Shape) -> Any:
        return (self._uniform(shape) < self.prob).astype("float32")

    @property
    def mean(self) -> Any:
        return self.prob

    @property
    def variance(self) -> Any:
        return self.prob * (1 - self.prob)

    def entropy(self) -> Any:
        return self._entropy_of_trial()


class Geometric(_Trials):
    """The number of failures before the first success."""

    support = NonNegativeInteger()

    def __init__(
        self, prob: Any = None, logit: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(0, validate_args, **exactly_one(prob=prob, logit=logit))

    def _log_prob(self, value: Any) -> Any:
        return self._log_chance(1, value)

    def _draw(self, shape: Shape) -> Any:
        return np.floor(log(self._uniform(shape)) / self._log_chance(0, 1))

    @property
    def mean(self) -> Any:
        return 1 / self.prob - 1

    @property
    def variance(self) -> Any:
        return self.mean / self.prob

    def entropy(self) -> Any:
        return self._entropy_of_trial() / self.prob


class Binomial(_Trials):
    """The number of successes in `n` trials."""

    arg_constraints: ClassVar = {"n": NonNegativeInteger(), "prob": UnitInterval(), "logit": Real()}

    def __init__(
        self, n: Any = 1, prob: Any = None, logit: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(0, validate_args, n=n, **exactly_one(prob=prob, logit=logit))

    @property
    def support(self) -> Any:
        return IntegerInterval(0, self.n)

    def _log_prob(self, value: Any) -> Any:
        rest = self.n - value
        orders = log_gamma(self.n + 1) - log_gamma(value + 1) - log_gamma(rest + 1)
        return orders + self._log_chance(value, rest)

    def _draw(self, shape: Shape) -> Any:
        zeros = np.zeros(shape, "float64", ctx=self._context())
        decisions.count += isinstance(self.n, np.ndarray)
        most = int(self.n.max() if isinstance(self.n, np.ndarray) else self.n)
        successes = count_successes(zeros + self.n, zeros + self.prob, most)
        return successes.astype("float32").detach()

    @property
    def mean(self) -> Any:
        return self.n * self.prob

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.prob)


class NegativeBinomial(_Trials):
    """The number of failures before `n` successes."""

    support = NonNegativeInteger()
    arg_constraints: ClassVar = {"n": Positive(), "prob": UnitInterval(), "logit": Real()}

    def __init__(
        self, n: Any, prob: Any = None, logit: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(0, validate_args, n=n, **exactly_one(prob=prob, logit=logit))

    def _log_prob(self, value: Any) -> Any:
        orders = log_gamma(value + self.n) - log_gamma(value + 1) - log_gamma(self.n)
        return orders + self._log_chance(self.n, value)

    def _draw(self, shape: Shape) -> Any:
        return _poisson((self._gamma(self.n, shape) * (1 / self.prob - 1)).astype("float32"))

    @property
    def mean(self) -> Any:
        return self.n * (1 / self.prob - 1)

    @property
    def variance(self) -> Any:
        return self.mean / self.prob


class Poisson(ExponentialFamily):
    """The number of independent events, of which `rate` are expected."""

    support = NonNegativeInteger()
    arg_constraints: ClassVar = {"rate": Positive()}

    def __init__(self, rate: Any = 1.0, validate_args: bool | None = None) -> None:
        super().__init__(0, validate_args, rate=rate)

    def _log_prob(self, value: Any) -> Any:
        return times_log(value, self.rate) - self.rate - log_gamma(value + 1)

    def _draw(self, shape: Shape) -> Any:
        return _poisson(self._spread(self.rate, shape))

    @property
    def mean(self) -> Any:
        return self.rate

    @property
    def variance(self) -> Any:
        return self.rate


class RelaxedBernoulli(_Trials):
    """A smooth `Bernoulli`, which comes the closer to it the lower the temperature `T` is."""

    has_grad = True
    support = OpenInterval(0, 1)
    arg_constraints: ClassVar = {"T": Positive(), "prob": UnitInterval(), "logit": Real()}

    def __init__(
        self, T: Any, prob: Any = None, logit: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(0, validate_args, T=T, **exactly_one(prob=prob, logit=logit))

    def _log_prob(self, value: Any) -> Any:
        noise = prob2logit(value) * self.T - self.logit
        return log(self.T / (value * (1 - value))) - softplus(noise) - softplus(-noise)

    def _draw(self, shape: Shape) -> Any:
        noise = prob2logit(self._uniform(shape))
        return inside_unit_interval(sigmoid((noise + self.logit) / self.T))
