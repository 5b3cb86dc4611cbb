"""Checks of samplers. A `generator` takes a count, and returns that many numbers."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy

Generator = Callable[[int], Any]


def gen_buckets_probs_with_ppf(
    ppf: Callable[[float], float], nbuckets: int
) -> tuple[list[tuple[float, float]], list[float]]:
    """Equally likely intervals of a distribution, from its quantiles, and their probabilities."""
    edges = map(ppf, numpy.linspace(0, 1, nbuckets + 1))
    return list(itertools.pairwise(edges)), [1 / nbuckets] * nbuckets


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the mean is within three standard errors of `mu`."""
    return bool(abs(numpy.mean(generator(nsamples)) - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Whether the variance is within three standard errors of a normal distribution's."""
    ratio = numpy.var(generator(nsamples), ddof=1) / sigma**2
    return bool(abs(ratio - 1) < 3 * math.sqrt(2 / (nsamples - 1)))


def _chi_square_tail(statistic: float, freedom: int) -> float:
    """The chance of a larger statistic: a finite series, as the degrees of freedom are whole."""
    half = statistic / 2
    if half == 0 or math.isinf(half):
        return float(half == 0)
    powers = numpy.arange(freedom % 2 / 2, freedom / 2)
    series = sum(math.exp(k * math.log(half) - half - math.lgamma(k + 1)) for k in powers)
    return series + freedom % 2 * math.erfc(math.sqrt(half))


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, numpy.ndarray, numpy.ndarray]:
    """Pearson's p-value, and the observed and expected counts. A bucket is a value or interval."""
    if len(buckets) != len(probs):
        raise AssertionError(f"got {len(buckets)} buckets and {len(probs)} probabilities")
    samples = numpy.sort(generator(nsamples), axis=None)
    bounds = numpy.asarray(buckets)
    if bounds.ndim == 2:
        observed = numpy.diff(numpy.searchsorted(samples, bounds))[:, 0]
    else:
        observed = samples.searchsorted(bounds, "right") - samples.searchsorted(bounds)
    expected = nsamples * numpy.asarray(probs)
    statistic = float(((observed - expected) ** 2 / expected).sum())
    return _chi_square_tail(statistic, len(buckets) - 1), observed, expected


def verify_generator(
    generator: Generator,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """Asserts that enough repeats of `chi_square_check` exceed `alpha`. Returns their p-values."""
    values = [chi_square_check(generator, buckets, probs, nsamples)[0] for _ in range(nrepeat)]
    if sum(value > alpha for value in values) < success_rate * nrepeat:
        raise AssertionError(f"the samples do not follow the distribution: p-values {values}")
    return values
