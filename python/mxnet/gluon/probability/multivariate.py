"""Distributions whose parameters are vectors or matrices."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from ... import numpy as np
from ... import numpy_extension as npx
from .base import Distribution, ExponentialFamily, derived, exactly_one
from .constraint import (
    IntegerInterval,
    LowerCholesky,
    Positive,
    PositiveDefinite,
    Real,
    Simplex,
)
from .utils import (
    TINY,
    Shape,
    log,
    log_gamma,
    psi,
    times_log,
    weighted,
)

__all__ = [
    "Categorical",
    "Dirichlet",
    "Multinomial",
    "MultivariateNormal",
    "OneHotCategorical",
    "RelaxedOneHotCategorical",
]


class _Choices(Distribution):
    """Of choices among `num_events` classes, along the last axis of `prob` or `logit`."""

    arg_constraints: ClassVar = {"prob": Simplex(), "logit": Real()}
    _RANKS: ClassVar = {"prob": 1, "logit": 1}

    def _set_classes(self, num_events: int, prob: Any, logit: Any) -> None:
        vars(self).update(exactly_one(prob=prob, logit=logit))
        shape = np.shape(logit if prob is None else prob)
        if shape[-1:] != (num_events,):
            raise ValueError(f"expected {num_events} classes along the last axis, got {shape}")
        self.num_events = num_events

    @derived
    def prob(self) -> Any:
        """The probability of each class."""
        return npx.softmax(self.logit)

    @derived
    def logit(self) -> Any:
        """The logarithms of the probabilities."""
        return log(np.maximum(self.prob, TINY))

    def _log_chances(self) -> Any:
        return npx.log_softmax(self.logit)

    def _noisy_scores(self, shape: Shape) -> Any:
        """Each class has the highest of these with its own probability."""
        return self.logit - log(-log(self._uniform((*shape, self.num_events))))

    def _classes(self) -> Any:
        count, batch = self.num_events, self._batch_shape()
        classes = np.arange(count, ctx=self._context()).reshape(count, *[1] * len(batch))
        return np.broadcast_to(classes, (count, *batch))

    def _entropy_of_choice(self) -> Any:
        return -weighted(self.prob, self._log_chances()).sum(axis=-1)


class Categorical(_Choices):
    """The number of a class."""

    has_enumerate_support = True

    def __init__(
        self,
        num_events: int,
        prob: Any = None,
        logit: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_classes(num_events, prob, logit)
        super().__init__(0, validate_args)

    @property
    def support(self) -> Any:
        return IntegerInterval(0, self.num_events - 1)

    def _log_prob(self, value: Any) -> Any:
        positions = value + np.zeros(self._batch_shape(), ctx=value.ctx)
        chances = np.broadcast_to(self._log_chances(), (*positions.shape, self.num_events))
        return npx.pick(chances, positions)

    def _draw(self, shape: Shape) -> Any:
        return self._noisy_scores(shape).argmax(axis=-1)

    def enumerate_support(self) -> Any:
        return self._classes()

    def entropy(self) -> Any:
        return self._entropy_of_choice()


class Multinomial(_Choices):
    """How often each class comes up in `total_count` choices."""

    def __init__(
        self,
        num_events: int,
        prob: Any = None,
        logit: Any = None,
        total_count: int = 1,
        validate_args: bool | None = None,
    ) -> None:
        self._set_classes(num_events, prob, logit)
        self.total_count = total_count
        super().__init__(1, validate_args)

    @property
    def support(self) -> Any:
        return IntegerInterval(0, self.total_count)

    def _log_prob(self, value: Any) -> Any:
        orders = log_gamma(value.sum(axis=-1) + 1) - log_gamma(value + 1).sum(axis=-1)
        return orders + weighted(value, self._log_chances()).sum(axis=-1)

    def _draw(self, shape: Shape) -> Any:
        choices = self._noisy_scores((self.total_count, *shape)).argmax(axis=-1)
        return npx.one_hot(choices, self.num_events).sum(axis=0)

    @property
    def mean(self) -> Any:
        return self.prob * self.total_count

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.prob)


class OneHotCategorical(Multinomial):
    """A 1 for the chosen class, and 0 for the others."""

    has_enumerate_support = True

    def __init__(
        self,
        num_events: int,
        prob: Any = None,
        logit: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(num_events, prob, logit, 1, validate_args)

    def enumerate_support(self) -> Any:
        return npx.one_hot(self._classes(), self.num_events)

    def entropy(self) -> Any:
        return self._entropy_of_choice()


class RelaxedOneHotCategorical(_Choices):
    """A smooth `OneHotCategorical`, the closer to it the lower the temperature `T` is."""

    has_grad = True
    support = Simplex()
    arg_constraints: ClassVar = {"T": Positive(), "prob": Simplex(), "logit": Real()}

    def __init__(
        self,
        T: Any,
        num_events: int,
        prob: Any = None,
        logit: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_classes(num_events, prob, logit)
        super().__init__(1, validate_args, T=T)

    def _temperatures(self) -> Any:
        return np.expand_dims(self.T, -1) if np.ndim(self.T) else self.T

    def _log_prob(self, value: Any) -> Any:
        logs = log(value)
        scores = npx.log_softmax(self.logit - logs * self._temperatures())
        constant = math.lgamma(self.num_events) + (self.num_events - 1) * log(self.T)
        return (scores - logs).sum(axis=-1) + constant

    def _draw(self, shape: Shape) -> Any:
        return np.maximum(npx.softmax(self._noisy_scores(shape) / self._temperatures()), TINY)


class Dirichlet(ExponentialFamily):
    """Probabilities along the last axis, with the concentrations `alpha`."""

    support = Simplex()
    arg_constraints: ClassVar = {"alpha": Positive()}
    _RANKS: ClassVar = {"alpha": 1}

    def __init__(self, alpha: Any, validate_args: bool | None = None) -> None:
        super().__init__(1, validate_args, alpha=alpha)

    def _log_normalizer(self) -> Any:
        return log_gamma(self.alpha).sum(axis=-1) - log_gamma(self.alpha.sum(axis=-1))

    def _mean_logarithm(self) -> Any:
        return psi(self.alpha) - psi(self.alpha.sum(axis=-1, keepdims=True))

    def _log_prob(self, value: Any) -> Any:
        return times_log(self.alpha - 1, value).sum(axis=-1) - self._log_normalizer()

    def _draw(self, shape: Shape) -> Any:
        parts = self._gamma(self.alpha, shape + self.alpha.shape[-1:])
        return (parts / parts.sum(axis=-1, keepdims=True)).astype("float32")

    @property
    def mean(self) -> Any:
        return self.alpha / self.alpha.sum(axis=-1, keepdims=True)

    @property
    def variance(self) -> Any:
        return self.mean * (1 - self.mean) / (self.alpha.sum(axis=-1, keepdims=True) + 1)

    def entropy(self) -> Any:
        return self._log_normalizer() - ((self.alpha - 1) * self._mean_logarithm()).sum(axis=-1)


class MultivariateNormal(Distribution):
    """Normal vectors, with a covariance, its inverse or its lower Cholesky factor."""

    has_grad = True
    support = Real()
    arg_constraints: ClassVar = {
        "loc": Real(),
        "cov": PositiveDefinite(),
        "precision": PositiveDefinite(),
        "scale_tril": LowerCholesky(),
    }
    _RANKS: ClassVar = {"loc": 1, "cov": 2, "precision": 2, "scale_tril": 2}

    def __init__(
        self,
        loc: Any,
        cov: Any = None,
        precision: Any = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        spread = exactly_one(cov=cov, precision=precision, scale_tril=scale_tril)
        super().__init__(1, validate_args, loc=loc, **spread)

    @derived
    def cov(self) -> Any:
        """The covariance."""
        if "precision" in vars(self):
            return np.linalg.inv(self.precision)
        return self.scale_tril @ self.scale_tril.mT

    @derived
    def precision(self) -> Any:
        """The inverse of the covariance."""
        whitening = np.linalg.inv(self.scale_tril)
        return whitening.mT @ whitening

    @derived
    def scale_tril(self) -> Any:
        """The lower Cholesky factor of the covariance."""
        return np.linalg.cholesky(self.cov)

    def _log_volume(self) -> Any:
        """The logarithm of the density's divisor."""
        widths = np.linalg.diagonal(self.scale_tril)
        return log(widths * math.sqrt(math.tau)).sum(axis=-1)

    def _log_prob(self, value: Any) -> Any:
        white = np.linalg.inv(self.scale_tril) @ np.expand_dims(value - self.loc, -1)
        return -0.5 * np.square(white).sum(axis=(-2, -1)) - self._log_volume()

    def _draw(self, shape: Shape) -> Any:
        factor = self.scale_tril
        noise = self._normal((*shape, factor.shape[-1], 1)).astype(factor.dtype)
        return (factor @ noise).squeeze(-1) + self.loc

    @property
    def mean(self) -> Any:
        return self.loc

    @property
    def variance(self) -> Any:
        return np.linalg.diagonal(self.cov)

    def entropy(self) -> Any:
        return self._log_volume() + self.loc.shape[-1] / 2
