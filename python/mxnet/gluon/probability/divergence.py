"""Kullback-Leibler divergences: the expected value under p of `log(p / q)`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from ... import numpy as np
from .base import Distribution, Independent
from .continuous import (
    Beta,
    Cauchy,
    Exponential,
    Gamma,
    Gumbel,
    HalfNormal,
    Laplace,
    Normal,
    Pareto,
    Uniform,
)
from .discrete import Bernoulli, Binomial, Geometric, Poisson
from .multivariate import Categorical, Dirichlet, MultivariateNormal, OneHotCategorical
from .utils import exp, log, log_beta, log_gamma, psi, sum_last_axes, times_log, weighted

Formula = Callable[[Any, Any], Any]
_FORMULAS: dict[tuple[type, type], Formula] = {}


def register_kl(typeP: type, typeQ: type) -> Callable[[Formula], Formula]:
    """A decorator for the function that gives the divergence of two classes and their heirs."""

    def register(formula: Formula) -> Formula:
        _FORMULAS[typeP, typeQ] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Any:
    """The exact divergence of q from p, if a formula is registered for their classes."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _FORMULAS:
                return _FORMULAS[first, second](p, q)
    raise NotImplementedError(
        f"no formula gives the divergence of {type(q).__name__} from {type(p).__name__}: "
        "use empirical_kl or register_kl"
    )


def empirical_kl(p: Distribution, q: Distribution, n_samples: int = 1) -> Any:
    """An estimate of the divergence, from samples of p."""
    samples = p.sample_n(n_samples)
    return (p.log_prob(samples) - q.log_prob(samples)).mean(axis=0)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Any:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise ValueError(f"expected samples of one rank, got {p.event_dim} and {q.event_dim} axes")
    return sum_last_axes(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(Normal, Normal)
@register_kl(Uniform, Normal)
@register_kl(Exponential, Normal)
def _of_normal(p: Distribution, q: Normal) -> Any:
    return p.variance / (2 * q.variance) - q._log_prob(p.mean) - p.entropy()


@register_kl(HalfNormal, HalfNormal)
def _half_normal(p: HalfNormal, q: HalfNormal) -> Any:
    return _of_normal(Normal(0, p.scale), Normal(0, q.scale))


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Any:
    is_covered = (p.low >= q.low) & (p.high <= q.high)
    return np.where(is_covered, q.entropy() - p.entropy(), math.inf)


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Any:
    return log(((p.scale + q.scale) ** 2 + (p.loc - q.loc) ** 2) / (4 * p.scale * q.scale))


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Any:
    gap = abs(p.loc - q.loc)
    return (gap + p.scale * exp(-gap / p.scale)) / q.scale + log(q.scale / p.scale) - 1


@register_kl(Pareto, Pareto)
def _pareto(p: Pareto, q: Pareto) -> Any:
    ratio = q.alpha / p.alpha
    inside = q.alpha * log(p.scale / q.scale) + ratio - log(ratio) - 1
    return np.where(p.scale >= q.scale, inside, math.inf)


def _of_gumbel(p: Distribution, q: Gumbel, mean_tail: Any) -> Any:
    """`mean_tail` is the expected value of `exp((q.loc - x) / q.scale)`."""
    return (p.mean - q.loc) / q.scale + mean_tail + log(q.scale) - p.entropy()


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Any:
    return _of_gumbel(p, q, exp((q.loc - p.loc) / q.scale + log_gamma(1 + p.scale / q.scale)))


@register_kl(Uniform, Gumbel)
def _uniform_gumbel(p: Uniform, q: Gumbel) -> Any:
    fall = exp((q.loc - p.low) / q.scale) - exp((q.loc - p.high) / q.scale)
    return _of_gumbel(p, q, fall * q.scale / (p.high - p.low))


@register_kl(Exponential, Gumbel)
def _exponential_gumbel(p: Exponential, q: Gumbel) -> Any:
    return _of_gumbel(p, q, exp(q.loc / q.scale) / (1 + p.scale / q.scale))


@register_kl(Gamma, Gamma)
@register_kl(Exponential, Gamma)
@register_kl(Exponential, Exponential)
def _gamma(p: Distribution, q: Distribution) -> Any:
    a, b = (each.shape if isinstance(each, Gamma) else 1 for each in (p, q))
    ratio = p.scale / q.scale
    return a * (ratio - 1) - b * log(ratio) + ((a - b) * psi(a) + log_gamma(b) - log_gamma(a))


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Any:
    whole = psi(p.alpha + p.beta)
    shifts = (p.alpha - q.alpha) * (psi(p.alpha) - whole) + (p.beta - q.beta) * (
        psi(p.beta) - whole
    )
    return shifts + log_beta(q.alpha, q.beta) - log_beta(p.alpha, p.beta)


@register_kl(Bernoulli, Bernoulli)
def _trial(p: Any, q: Any) -> Any:
    return -q._log_chance(p.prob, 1 - p.prob) - p._entropy_of_trial()


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Any:
    return _trial(p, q) / p.prob


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Any:
    if np.any(p.n < q.n):
        raise NotImplementedError("no formula gives the divergence of more trials from fewer")
    return np.where(p.n == q.n, p.n * _trial(p, q), math.inf)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Any:
    return times_log(p.rate, p.rate / q.rate) + q.rate - p.rate


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _choice(p: Any, q: Any) -> Any:
    return -weighted(p.prob, q._log_chances()).sum(axis=-1) - p.entropy()


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Any:
    shifts = ((p.alpha - q.alpha) * p._mean_logarithm()).sum(axis=-1)
    return shifts + q._log_normalizer() - p._log_normalizer()


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Any:
    return (q.precision * p.cov).sum(axis=(-2, -1)) / 2 - q._log_prob(p.loc) - p.entropy()
