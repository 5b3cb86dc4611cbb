"""Quantized operators.

Plans make integer kernels of layers between the engine's own roundings, which have no zero point.
So a `QuantizeLinear` and its `DequantizeLinear` become such a rounding of shifted numbers, and the
layer after them takes the shift out again with its bias. The rest is computed as ONNX defines it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .table import Node, converts, dtype_of
from .values import FLOAT32, FLOAT64, Origin, Value

INT8, UINT8 = np.dtype("int8"), np.dtype("uint8")


class Rounding(NamedTuple):
    """The real numbers are `(codes - zero) * step`."""

    coded: list[Value]  # the codes, and the ends of their range
    zero: int
    step: float

    def shifted(self, padding: Sequence[tuple[Any, Any]] = ()) -> Value:
        codes, *ends = self.coded
        if padding:
            codes = codes.apply("_npi_pad", pad_width=padding, constant_value=self.zero)
        return codes.apply("_contrib_dequantize", *ends, gives=FLOAT32)


def _step_and_zero(scale: Value, zero: Value | None = None) -> tuple[float, int] | None:
    if not all(x.is_constant and x.known().size == 1 for x in (scale, zero) if x):
        return None
    return scale.number(), zero.number() if zero else 0


def _rounding(codes: Value, scale: Value, zero: Value | None) -> Rounding | None:
    """If the codes come straight from a `QuantizeLinear` with the same scale."""
    source, setting = codes.made_by("QuantizeLinear"), _step_and_zero(scale, zero)
    if not source or not setting or _step_and_zero(*source[1:]) != setting:
        return None
    x, step = source[0], setting[0]
    if codes.origin and codes.origin.attributes.get("precision"):
        return None
    if codes.dtype not in (INT8, UINT8) or not x.dtype == scale.dtype == FLOAT32 or step <= 0:
        return None
    unsigned_zero = setting[1] + 128 * (codes.dtype == INT8)
    is_signed = unsigned_zero == 128
    dtype, point = (INT8, 0) if is_signed else (UINT8, unsigned_zero)
    high = step * (127.5 if is_signed else 255.5)
    ends = {"min_calib_range": -high if is_signed else 0, "max_calib_range": high}
    shifted = x + point * step if point else x
    coded = x.graph.apply_for_all(
        "_contrib_quantize_v2", [shifted], [dtype, FLOAT32, FLOAT32], {"out_type": dtype, **ends}
    )
    return Rounding(coded, point, step)


def coded_input(x: Value, padding: Sequence[tuple[Any, Any]] = ()) -> tuple[Value, float]:
    """What a layer should read for `x`, and the number that it has to add to that. Only if the
    number is not 0 has `padding` been applied."""
    rounding = x.origin.attributes.get("rounding") if x.origin else None
    if rounding is None or not rounding.zero:
        return x, 0
    return rounding.shifted(padding), -rounding.zero * rounding.step


def coded_weight(weight: Value, axis: int) -> Value | None:
    """A dequantized weight as plans know it, with its axis of outputs moved to the front."""
    inputs = weight.made_by("DequantizeLinear")
    if not inputs or weight.origin is None or not weight.is_constant or weight.dtype != FLOAT32:
        return None
    codes, steps = inputs[0].known(), inputs[1].known()
    attributes, graph = weight.origin.attributes, weight.graph
    is_by_output = steps.ndim == 1 and weight.axis(attributes.get("axis", 1)) == axis
    if attributes.get("block_size") or not (steps.size == 1 or is_by_output):
        return None
    zero = inputs[2].known() if len(inputs) > 2 else np.zeros((), INT8)
    column = (-1,) + (1,) * (codes.ndim - 1)
    centred = np.moveaxis(codes, axis, 0).astype(np.int32) - zero.reshape(column)
    if not np.array_equal(centred, centred.astype(INT8)):
        return None
    stored = graph.initializer(inputs[0].name, centred.astype(INT8))
    return (stored.cast(FLOAT32) * graph.constant(steps.reshape(column))).shaped(centred.shape)


def _spread(x: Value, setting: Value, axis: int, block_size: int = 0) -> Value:
    """A scale or zero point, as it broadcasts to `x`. It is not learned."""
    if setting.is_constant:
        setting = x.graph.constant(setting.known())
    if setting.shape in ((), (1,)) and not block_size:
        return setting if x.rank else setting.reshape([])
    axis = x.axis(axis)
    if not block_size:
        return setting.along(axis, x.rank)
    return setting.apply("_np_repeat", repeats=block_size, axis=axis).slice(axis, 0, x.shape[axis])


def _saturated(real: Value, zero: Value | None, dtype: Any) -> Value:
    wide = FLOAT32 if dtype.itemsize < 4 else FLOAT64
    whole, limits = real.apply("_npi_around").cast(wide), np.iinfo(dtype)
    whole = whole if zero is None else whole + zero.cast(wide)
    return whole.clip(limits.min, limits.max).cast(dtype)


def centred(codes: Value, zero: Value | None, dtype: Any = FLOAT64) -> Value:
    """In float64, where sums of their products are exact."""
    if zero is None:
        return codes.cast(dtype)
    return (codes.cast(dtype) - zero.cast(dtype)).shaped(codes.shape)


def requantized(sums: Value, step: Value, scale: Value, zero: Value) -> Value:
    return _saturated(sums * (step / scale).cast(FLOAT64), zero, zero.dtype)


@converts("QuantizeLinear")
def _quantize(
    node: Node,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = zero.dtype if zero else dtype_of(output_dtype) if output_dtype else UINT8
    real = dtype_of(precision) if precision else scale.dtype
    quotient = x.cast(real) / _spread(x, scale, axis, block_size).cast(real)
    return _saturated(quotient, zero and _spread(x, zero, axis, block_size), dtype)


@converts("DequantizeLinear")
def _dequantize(
    node: Node,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    if not x.is_constant and (rounding := _rounding(x, scale, zero)):
        real = rounding.shifted()
        real = real - rounding.zero * rounding.step if rounding.zero else real
        real.origin = Origin("Rounding", [], {"rounding": rounding})
        return real
    whole = centred(x, zero and _spread(x, zero, axis, block_size), FLOAT32)
    return whole * _spread(x, scale, axis, block_size).cast(FLOAT32)


def _for_rows(setting: Any) -> Any:
    return (
        setting.reshape([-1, 1])
        if setting and setting.rank == 1 and setting.shape != (1,)
        else setting
    )


@converts("MatMulInteger")
def _integer_matmul(
    node: Node, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    return centred(a, _for_rows(a_zero)).apply("_npi_matmul", centred(b, b_zero))


@converts("QLinearMatMul")
def _coded_matmul(node: Node, *inputs: Any) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    sums = _integer_matmul(node, a, b, a_zero, b_zero)
    a_scale, scale, zero = map(_for_rows, (a_scale, scale, zero))
    return requantized(sums, a_scale * b_scale, scale, zero)
