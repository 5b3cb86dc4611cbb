"""Normalisation layers and softmax."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .table import Node, converts, dtype_of
from .values import FLOAT32, Value, integers


def _standardized(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """With the mean and the variance."""
    mean = x.mean(axes)
    centred = x - mean
    variance = (centred * centred).mean(axes)
    return centred / (variance + epsilon).apply("_npi_sqrt"), mean, variance


def _reduced(y: Value | None, op_type: str) -> tuple[Value | None, list[int]]:
    """The input and the axes, if `y` is such a reduction and keeps them."""
    if y is None or y.origin is None or not (inputs := y.made_by(op_type)):
        return None, []
    attributes = y.origin.attributes
    if not attributes.get("keepdims", 1) or not all(v.is_constant for v in inputs[1:]):
        return None, []
    axes = integers(inputs[1] if len(inputs) > 1 else attributes.get("axes"))
    return inputs[0], [inputs[0].axis(axis) for axis in axes]


def _averaged_over_last_axis(mean: Value) -> Value | None:
    x, axes = _reduced(mean, "ReduceMean")
    return x if x and axes == [x.rank - 1] else None


def _is_square_of(square: Value | None, x: Value) -> bool:
    if square is None:
        return False
    power = square.made_by("Pow")
    return list(square.made_by("Mul")) == [x, x] or (
        bool(power) and power[0] is x and power[1].as_scalar() == 2
    )


def _standardized_source(y: Value) -> tuple[Value, float] | None:
    """`x` and `epsilon`, if `y` is `(x - mean) / sqrt(mean((x - mean) ** 2) + epsilon)`."""
    try:
        centred, deviation = y.made_by("Div")
        x, mean = centred.made_by("Sub")
        (total,) = deviation.made_by("Sqrt")
        variance, constant = total.made_by("Add")
    except ValueError:
        return None
    epsilon = constant.as_scalar()
    is_centred = _averaged_over_last_axis(mean) is x
    is_scaled = _is_square_of(_averaged_over_last_axis(variance), centred)
    return (x, epsilon) if is_centred and is_scaled and isinstance(epsilon, float) else None


def as_layer_norm(scaled: Value, shift: Value) -> Value | None:
    """Their sum, if it ends the nine nodes that stand for a layer norm before operator set 17."""
    factors = scaled.made_by("Mul")
    for y, scale in zip(factors, reversed(factors)):
        source = _standardized_source(y)
        if source and scale.extents == shift.extents == source[0].shape[-1:]:
            return source[0].apply("LayerNorm", scale, shift, eps=source[1])
    return None


@converts("LayerNormalization")
def _layer_norm(
    node: Node,
    x: Value,
    scale: Value,
    shift: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    axes = list(range(x.axis(axis), x.rank))
    shift = shift or node.graph.full(scale.shape, 0, x.dtype)
    if node.output_count == len(axes) == 1 and scale.shape == shift.shape == x.shape[-1:]:
        return [x.apply("LayerNorm", scale, shift, eps=epsilon)]
    wide = x if x.dtype.itemsize == 8 else x.cast(dtype_of(stash_type))
    y, mean, variance = _standardized(wide, axes, epsilon)
    return [y.cast(x.dtype) * scale + shift, mean, 1 / (variance + epsilon).apply("_npi_sqrt")]


@converts("BatchNormalization")
def _batch_norm(
    node: Node,
    x: Value,
    scale: Value,
    shift: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    is_test: int = 1,
) -> list[Value]:
    if training_mode:
        y, *moments = _standardized(x, [0, *range(2, x.rank)], epsilon)
        moved = [
            old * momentum + new.reshape([-1]).cast(old.dtype) * (1 - momentum)
            for old, new in zip((mean, variance), moments)
        ]
        return [y * scale.along(1, x.rank) + shift.along(1, x.rank), *moved]
    if not mean.is_constant or not variance.is_constant:
        factor = scale / (variance + epsilon).apply("_npi_sqrt")
        return [(x - mean.along(1, x.rank)) * factor.along(1, x.rank) + shift.along(1, x.rank)]
    statistics = (node.graph.variable(v.name, v.known()) for v in (mean, variance))
    settings: dict[str, Any] = {"eps": epsilon, "momentum": momentum, "use_global_stats": True}
    return [x.apply("BatchNorm", scale, shift, *statistics, fix_gamma=False, **settings)]


@converts("InstanceNormalization")
def _instance_norm(
    node: Node, x: Value, scale: Value, shift: Value, *, epsilon: float = 1e-5
) -> Value:
    return x.apply("InstanceNorm", scale, shift, eps=epsilon)


@converts("LpNormalization")
def _lp_norm(node: Node, x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = x.apply("norm", ord=p, axis=axis, keepdims=True)
    return norm.test("equal", 0).choose(0, x / norm)


@converts("LRN")
def _local_response(
    node: Node, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    if size % 2 and x.rank == 4:
        return x.apply("LRN", alpha=alpha, beta=beta, knorm=bias, nsize=size)
    widths = [(0, 0), ((size - 1) // 2, size // 2)] + [(0, 0)] * (x.rank - 2)
    squares = (x * x).apply("_npi_pad", pad_width=widths)
    near = [squares.slice(1, i, x.shape[1] + i) for i in range(size)]
    return x / (sum(near[1:], near[0]) * (alpha / size) + bias) ** beta


def _log_softmax(x: Value, axis: int) -> Value:
    """ONNX wants all the digits of a logarithm near 0, which follow from the other shares."""
    logarithms = x.cast(np.promote_types(x.dtype, FLOAT32)).apply("log_softmax", axis=axis)
    is_near_zero = logarithms.test("greater", -0.01)
    others = is_near_zero.choose(0, logarithms.apply("_npi_exp")).sum([axis], True).clip(0, 0.5)
    return is_near_zero.choose((0 - others).apply("_npi_log1p"), logarithms).cast(x.dtype)


def as_log_softmax(shifted: Value, logarithm: Value) -> Value | None:
    """Their difference, if it is `x - log(sum(exp(x)))`."""
    total = next(iter(logarithm.made_by("Log")), None)
    powers, axes = _reduced(total, "ReduceSum")
    is_own = powers and list(powers.made_by("Exp")) == [shifted]
    return _log_softmax(shifted, axes[0]) if is_own and len(axes) == 1 else None


def _hardmax(x: Value, axis: int) -> Value:
    best = x.apply("_npi_argmax", axis=axis, keepdims=True, gives="int64")
    return best.test("equal", x.graph.arange(x.shape[axis]).along(axis, x.rank)).cast(x.dtype)


@converts("Softmax", "LogSoftmax", "Hardmax")
def _softmax(node: Node, x: Value, *, axis: int | None = None) -> Value:
    def apply(rows: Value, along: int) -> Value:
        if node.op_type == "Hardmax":
            return _hardmax(rows, along)
        is_plain = node.op_type == "Softmax"
        return rows.apply("softmax", axis=along) if is_plain else _log_softmax(rows, along)

    axis = x.axis((-1 if node.version >= 13 else 1) if axis is None else axis)
    if node.version >= 13 or axis == x.rank - 1:
        return apply(x, axis)
    return apply(x.reshape([*x.shape[:axis], math.prod(x.shape[axis:])]), axis).reshape(x.shape)
