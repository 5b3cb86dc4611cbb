"""The engine's samplers in ONNX. They have its distributions, but the runtime's random numbers.

Parameters outside a distribution's domain raise no error there.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .builder import INT64, Builder, Shape, Value

_REAL = np.dtype(np.float64)
_WORD = 1 << 32

# A graph cannot try until it succeeds, so rejection sampling makes all its tries at once. With so
# many, all fail for less than one sample in 10^12.
_GAMMA_TRIES = 10
_POISSON_TRIES = 24

_LEAST_LARGE_RATE = 10
_SMALL_COUNTS = 48  # a small rate gives more with a chance below 10^-17


def _draw(graph: Builder, op: str, shape: Shape, dtype: Any = _REAL) -> Value:
    # ONNX Runtime gives its nodes consecutive seeds, and from a small one their numbers correlate.
    # So each node skips one more than the last.
    skipped, count = graph.random_node_count, math.prod(shape)
    numbers = graph.random_node(
        op, graph.expand(graph.constant(0, dtype), (count + skipped,)), dtype
    )
    if skipped:
        numbers = numbers.apply("Slice", [skipped], [count + skipped])
    return graph.reshape(numbers.shaped([count]), shape)


def _below(graph: Builder, shape: Shape, limit: int) -> Value:
    scaled = _draw(graph, "RandomUniformLike", shape) * limit
    return graph.cast(scaled, INT64).apply("Min", limit - 1)


def _integers(graph: Builder, shape: Shape, low: int, high: int) -> Value:
    if high - low <= _WORD << 16:
        return _below(graph, shape, high - low) + low
    # A float64 has too few digits. What is left out is less than one part in 65,536 of the range.
    words = _below(graph, shape, (high - low) // _WORD) + low // _WORD
    return words * _WORD + (_below(graph, shape, _WORD) + low % _WORD)


def fill(
    graph: Builder, shape: Shape, dtype: np.dtype, distribution: str, first: Any, second: Any
) -> Value:
    if distribution == "integers":
        return _integers(graph, shape, first, second)
    if distribution == "mask":
        is_kept = _draw(graph, "RandomUniformLike", shape, dtype) < first
        return graph.cast(is_kept, dtype) * second
    # The nodes' own settings have only the digits of float32.
    if distribution == "normal":
        return _draw(graph, "RandomNormalLike", shape, dtype) * second + first
    samples = _draw(graph, "RandomUniformLike", shape, dtype) * (second - first) + first
    return (samples < second).choose(samples, first)  # rounding can reach the upper bound


def categories(weights: Value, count: Any) -> Value:
    graph, shape = weights.graph, weights.shape
    rows = graph.reshape(weights, (math.prod(shape[:-1]), shape[-1]))
    logits = graph.cast(rows.apply("Log"), np.float32)
    draws = graph.random_node("Multinomial", logits, INT64, sample_size=count)
    return graph.reshape(draws.shaped((rows.shape[0], count)), (*shape[:-1], count))


def _first_accepted(candidates: Value, is_accepted: Value) -> Value:
    first = candidates.graph.cast(is_accepted, np.int32).apply("ArgMax", dtype=INT64, axis=0)
    return candidates.apply("GatherElements", first, axis=0).apply("Squeeze", [0])


def gamma(parameters: Value) -> Value:
    """Marsaglia and Tsang's method, which takes a shape below 1 from the shape plus 1."""
    graph, tries = parameters.graph, (_GAMMA_TRIES, *parameters.shape)
    alpha = graph.cast(parameters, _REAL)
    is_small = alpha < 1
    d = is_small.choose(alpha + 1, alpha) - 1 / 3
    normal = _draw(graph, "RandomNormalLike", tries)
    root = normal / (d * 9).apply("Sqrt") + 1
    cube = root * root * root
    bound = normal * normal * 0.5 + d * (cube.apply("Log") - cube + 1)
    is_accepted = (root > 0) & (_draw(graph, "RandomUniformLike", tries).apply("Log") < bound)
    samples = _first_accepted(d * cube, is_accepted)
    shrinkage = (_draw(graph, "RandomUniformLike", alpha.shape).apply("Log") / alpha).apply("Exp")
    return is_small.choose(samples * shrinkage, samples)


def _log_factorial(count: Value) -> Value:
    """Stirling's series. Its error matters only for counts that a large rate hardly ever gives."""
    z = count + 1
    correction = ((z * z * -30).apply("Reciprocal") + 1) / (z * 12)
    return (z - 0.5) * z.apply("Log") - z + math.log(2 * math.pi) / 2 + correction


def _poisson_by_inversion(rate: Value) -> Value:
    graph, counts = rate.graph, np.arange(_SMALL_COUNTS)
    rates = rate.apply("Max", np.finfo(_REAL).tiny).apply("Unsqueeze", [-1])
    log_factorials = graph.constant([math.lgamma(count + 1) for count in counts], _REAL)
    chances = (rates.apply("Log") * counts - rates - log_factorials).apply("Exp")
    draws = _draw(graph, "RandomUniformLike", (*rate.shape, 1))
    is_passed = chances.apply("CumSum", graph.scalar(-1)) < draws
    return graph.cast(is_passed, _REAL).apply("ReduceSum", [-1], keepdims=0)


def _poisson_by_rejection(rate: Value) -> Value:
    """Hörmann's transformed rejection, without its squeezes, which only save time."""
    graph, tries = rate.graph, (_POISSON_TRIES, *rate.shape)
    b = rate.apply("Sqrt") * 2.53 + 0.931
    a = b * 0.02483 - 0.059
    u = _draw(graph, "RandomUniformLike", tries) - 0.5
    margin = -abs(u) + 0.5
    unrounded = (a * 2 / margin + b) * u + rate + 0.43
    counts = unrounded - unrounded.apply("Mod", 1, fmod=1)
    height = ((b - 3.4).apply("Reciprocal") * 1.1328 + 1.1239) / (a / (margin * margin) + b)
    level = (_draw(graph, "RandomUniformLike", tries) * height).apply("Log")
    is_accepted = level < counts * rate.apply("Log") - rate - _log_factorial(counts)
    return _first_accepted(counts, (unrounded > 0) & is_accepted)


def poisson(parameters: Value) -> Value:
    rate = parameters.graph.cast(parameters, _REAL)
    large = rate.apply("Max", _LEAST_LARGE_RATE).shaped(rate.shape)
    is_small = rate < _LEAST_LARGE_RATE
    return is_small.choose(_poisson_by_inversion(rate), _poisson_by_rejection(large))
