"""Roundings with fixed ranges, and weights of codes, as QuantizeLinear and DequantizeLinear.

The rules are like those of `layers`. The engine's own operators say what a range means.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .. import ndarray as nd
from ..util import np_array, np_shape
from .builder import Value
from .layers import Layer, Outputs


def _step_of(codes: np.dtype, low: np.ndarray, high: np.ndarray) -> np.float32:
    with np_shape(False), np_array(False):
        return nd.contrib.dequantize(
            nd.ones(1, dtype=codes), *map(nd.array, (low, high))
        ).asscalar()


def _linear(op: str, x: Value, steps: np.ndarray | np.float32, codes: np.dtype) -> Value:
    graph = x.graph
    scale = graph.constant(steps, np.float32, role="scale")
    zero = graph.constant(np.zeros(np.shape(steps), codes), role="zero_point")
    axis = {"axis": 0} if np.ndim(steps) else {}
    dtype = codes if op == "QuantizeLinear" else np.float32
    return graph.node(op, x, scale, zero, dtype=dtype, **axis)


def _quantize(layer: Layer, x: Value) -> Outputs:
    if x.dtype != np.float32 or layer["min_calib_range"] is None:
        return None
    with np_shape(False), np_array(False):
        codes, *ends = (y.asnumpy() for y in nd.contrib.quantize_v2(nd.zeros(1), **layer.settings))
    if not (step := _step_of(codes.dtype, *ends)) > 0:
        return None
    return [_linear("QuantizeLinear", x, step, codes.dtype), *map(layer.graph.constant, ends)]


def _dequantize(layer: Layer, codes: Value, low: Value, high: Value) -> Outputs:
    known = layer.graph.constants
    if codes.dtype.itemsize > 1 or low.number not in known or high.number not in known:
        return None
    step = _step_of(codes.dtype, known[low.number], known[high.number])
    return [_linear("DequantizeLinear", codes, step, codes.dtype)] if step > 0 else None


def _weight(layer: Layer, x: Value, factor: Value) -> Outputs:
    """Codes that were cast to float32, times one step or one for each output channel."""
    codes = layer.graph.before_cast(x)
    if (codes.dtype, x.dtype) != (np.int8, np.float32) or x.shape != layer.shapes[0]:
        return None
    steps, per_channel = layer.known_input(1), (*x.shape[:1], *[1] * (len(x.shape) - 1))
    if steps is None or not (steps > 0).all() or (steps.size > 1 and factor.shape != per_channel):
        return None
    steps = steps.reshape(-1 if steps.size > 1 else ())
    return [_linear("DequantizeLinear", codes, steps, codes.dtype)]


RULES: dict[str, Callable[..., Outputs]] = {
    "_contrib_quantize_v2": _quantize,
    "_contrib_dequantize": _dequantize,
    "broadcast_mul": _weight,
}
