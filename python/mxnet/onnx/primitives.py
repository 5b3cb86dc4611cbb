"""The engine's primitives in ONNX. `src/core/specs` says what each computes, and
`src/plan/sizes/rules.h` which settings slices and assemblies have.

A rule takes the step and its operands. Its result gets the step's shape and dtype afterwards.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import Formula
from ..base import MXNetNotImplementedError
from . import samplers
from .builder import BOOL, INT64, Builder, DependsOnSize, Shape, Size, Value
from .elementwise import apply_function, widened


@dataclass
class Step:
    graph: Builder
    settings: Mapping[str, Any]
    shape: Shape
    dtype: np.dtype
    operator_settings: Mapping[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.settings[name]


def settings_for_rule(kind: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """A spec's fields, beside those of the structs among them. Raises if it has no rule."""
    if kind not in RULES:
        raise MXNetNotImplementedError(f"there is no translation of its step '{kind}'")
    settings: dict[str, Any] = {}
    for name, value in fields.items():
        settings |= value if isinstance(value, dict) else {name: value}
    return settings


def _constant(step: Step) -> Value:
    elements = step["elements"]
    if isinstance(elements, Formula):
        return step.graph.expand(step.graph.scalar(elements, step.dtype), step.shape)
    return step.graph.expand(step.graph.constant(elements), step.shape)


def _arange(step: Step) -> Value:
    graph = step.graph
    result = graph.cast(graph.count_to(step.shape[0]), step.dtype)
    if step["step"] != 1:
        result *= graph.scalar(step["step"], step.dtype)
    return result if step["start"] == 0 else result + graph.scalar(step["start"], step.dtype)


def _slice(step: Step, x: Value) -> Value:
    bounds = [
        (taken["begin"], taken["end"], axis, taken["step"])
        for axis, taken in enumerate(step["ranges"])
        if (taken["count"], taken["step"]) != (x.shape[axis], 1)
    ]
    return x.apply("Slice", *zip(*bounds)) if bounds else x


def _diagonal(step: Step, x: Value) -> Value:
    graph, axes = step.graph, (step["first_axis"], step["second_axis"])
    matrices = graph.transpose(x, [*(a for a in range(len(x.shape)) if a not in axes), *axes])
    flat = graph.reshape(matrices, (*step.shape[:-1], math.prod(matrices.shape[-2:])))
    columns = graph.scalar(matrices.shape[-1])
    first = columns * max(-step["offset"], 0) + max(step["offset"], 0)
    return flat.apply("Gather", graph.count_to(step.shape[-1]) * (columns + 1) + first, axis=-1)


def _overlay(step: Step, base: Value, update: Value, places: Value) -> Value:
    """`places` are where the update's elements go, counted row-major."""
    graph, size = step.graph, math.prod(step.shape)
    flat = graph.reshape(graph.expand(base, step.shape), [size])
    written = flat.apply("ScatterElements", *(x.apply("Reshape", [-1]) for x in (places, update)))
    return graph.reshape(written.shaped([size]), step.shape)


def _replace_ranges(step: Step, base: Value, update: Value) -> Value:
    graph, ranges = step.graph, step["ranges"]
    update = graph.expand(update, tuple(taken["count"] for taken in ranges))
    if base.shape or any(taken["step"] != 1 for taken in ranges):
        places = graph.reshape(graph.count_to(math.prod(step.shape)), step.shape)
        return _overlay(step, base, update, _slice(step, places))
    before = [taken["start"] for taken in ranges]
    after = [n - taken["start"] - taken["count"] for n, taken in zip(step.shape, ranges)]
    if not any((*before, *after)):
        return update
    return widened(update).apply("Pad", [*before, *after], widened(base))


def _replace_strided(step: Step, base: Value, update: Value) -> Value:
    graph = step.graph
    places = graph.scalar(step["offset"])
    for extent, stride in zip(step["extents"], step["strides"]):
        places = places.apply("Unsqueeze", [-1]) + graph.count_to(extent) * graph.scalar(stride)
    return _overlay(step, base, graph.expand(update, step["extents"]), places)


def _assemble(step: Step, *parts: Value) -> Value:
    if "axis" not in step.settings:
        return (_replace_ranges if "ranges" in step.settings else _replace_strided)(step, *parts)
    axis = step["axis"]
    return step.graph.concatenate([x for x in parts if x.shape[axis] != 0] or parts, axis)


def _positions(step: Step, operands: tuple[Value, ...], shape: Shape) -> Value:
    """Within bounds and in int64. Those for several axes are stacked on a last axis."""
    graph, bounded = step.graph, []
    for given, extent in zip(operands[: step["axes"]], shape[step["first_axis"] :]):
        positions = graph.cast(given, INT64)
        if step["bounds"] == "clip":
            positions = positions.apply("Clip", 0, graph.scalar(extent - 1))
        elif step["bounds"] == "wrap":
            positions = positions.apply("Mod", graph.scalar(extent))
        bounded.append(positions)
    if len(bounded) == 1:
        return bounded[0]
    return graph.concatenate([x.apply("Unsqueeze", [-1]) for x in bounded], -1)


def _gather(step: Step, *operands: Value) -> Value:
    graph, x, axis = step.graph, operands[-1], step["first_axis"]
    positions = _positions(step, operands, x.shape)
    if step["axes"] == 1:
        return x.apply("GatherElements" if step["is_per_line"] else "Gather", positions, axis=axis)
    placed = operands[0].shape
    leading = graph.move_axes(x, axis, step["axes"], 0)
    found = leading.apply("GatherND", positions).shaped(placed + leading.shape[step["axes"] :])
    return graph.move_axes(found, 0, len(placed), axis)


def _scatter(step: Step, *operands: Value) -> Value:
    graph, axis, count = step.graph, step["first_axis"], step["axes"]
    positions = _positions(step, operands, step.shape)
    updates, *given = (widened(x) for x in operands[count:])
    base = given[0] if given else graph.expand(graph.constant(0, updates.dtype), step.shape)
    how: dict[str, Any] = {"reduction": "add"} if step["combine"] == "add" else {}
    if step["is_per_line"]:
        return base.apply("ScatterElements", positions, updates, axis=axis, **how)
    if count == 1:
        positions = positions.apply("Unsqueeze", [-1])
    leading = graph.move_axes(base, axis, count, 0)
    updates = graph.move_axes(updates, axis, len(operands[0].shape), 0)
    written = leading.apply("ScatterND", positions, updates, **how).shaped(leading.shape)
    return graph.move_axes(written, 0, count, axis)


def _reduce(step: Step, x: Value) -> Value:
    if step["reduction"] == "sum":
        return widened(x).apply("ReduceSum", step["axes"])
    op = {"product": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}[step["reduction"]]
    return widened(x).apply(op, axes=step["axes"])


def _arg_reduce(step: Step, x: Value) -> Value:
    op = "ArgMax" if step["reduction"] == "max" else "ArgMin"
    return widened(x).apply(op, dtype=INT64, axis=step["axis"])


def _top_positions(step: Step, x: Value) -> Value:
    x = widened(x)
    inputs = [x, [step.shape[-1]]]
    return step.graph.nodes_of("TopK", inputs, [x.dtype, INT64], largest=int(step["descending"]))[1]


def _suppress_overlaps(step: Step, corners: Value, classes: Value, is_candidate: Value) -> Value:
    graph, real = step.graph, np.float32
    # ONNX would turn a box with swapped corners round, where MXNet gives it no area.
    low, high = (graph.cast(corners, real).apply("Slice", [i], [i + 2], [2]) for i in (0, 2))
    boxes = graph.concatenate([low, high.apply("Max", low)], 2)
    # It wants a score for each box in each class. The boxes are in order already.
    ranks = graph.cast(graph.scalar(step.shape[1]) - graph.count_to(step.shape[1]), real)
    classes -= classes.apply("ReduceMin", keepdims=0)
    numbers = graph.scalar(0).apply("Range", classes.apply("ReduceMax", keepdims=0) + 1, 1)
    is_member = classes.apply("Unsqueeze", [1]).test("Equal", numbers.apply("Unsqueeze", [1]))
    scores = (is_member & is_candidate.apply("Unsqueeze", [1])).choose(ranks, 0)
    threshold = real(step["threshold"])
    if step["suppresses_at_threshold"]:
        threshold = np.nextafter(threshold, real(0))
    limit = graph.vector([step["limit"]])
    limits = (graph.constant([x], real) for x in (np.clip(threshold, 0, 1), 0.5))
    chosen = boxes.apply("NonMaxSuppression", scores, limit, *limits, dtype=INT64)
    places = chosen.apply("Gather", [0, 2], axis=1)
    ones = graph.scalar(1).apply("Expand", graph.extent_of(places, 0))
    kept = graph.expand(graph.scalar(0), step.shape).apply("ScatterND", places, ones)
    return graph.cast(kept, BOOL) & ~(kept.apply("CumSum", 1) > limit)


def is_code(x: Value) -> bool:
    return x.dtype in (np.int8, np.uint8)


def _product_of_codes(op: str, *operands: Value, **settings: Any) -> Value:
    """In uint8 with zero points, since runtimes lack the signed forms, or let them saturate."""
    graph = operands[0].graph
    zeros = [128 if x.dtype == np.int8 else 0 for x in operands]
    codes = [
        graph.cast(widened(x) + zero if zero else x, np.uint8) for x, zero in zip(operands, zeros)
    ]
    return graph.node(op, *codes, *zeros, dtype=np.int32, **settings)


def _matmul(step: Step, a: Value, b: Value, *bias: Value) -> Value:
    graph = step.graph
    if is_code(a) and step.dtype == np.float64:
        return _product_of_codes("MatMulInteger", a, b)
    if len(a.shape) == 2 and a.dtype.kind == "f":
        (left, left_order), (right, right_order) = graph.untransposed(a), graph.untransposed(b)
        turned = {name: 1 for name, o in (("transA", left_order), ("transB", right_order)) if o[0]}
        if bias or turned:
            return left.apply("Gemm", right, *bias, **turned)
    result = widened(a).apply("MatMul", widened(b))
    return result + widened(bias[0]) if bias else result


def _geometry(step: Step, weight: Value) -> dict[str, Any]:
    return {
        "kernel_shape": weight.shape[2:],
        "strides": step["stride"],
        "pads": step["padding"] * 2,
        "dilations": step["dilation"],
        "group": step["groups"],
    }


def _convolution(step: Step, x: Value, weight: Value, *bias: Value) -> Value:
    if is_code(x):
        return _product_of_codes("ConvInteger", x, weight, **_geometry(step, weight))
    return x.apply("Conv", weight, *bias, **_geometry(step, weight))


def _transposed_convolution(step: Step, x: Value, weight: Value) -> Value:
    def beyond_reach(out: Size, n: Size, window: Size, stride: int, pad: int, gap: int) -> Size:
        return out - ((n - 1) * stride + (window - 1) * gap + 1 - 2 * pad)

    extents = (step.shape[2:], x.shape[2:], weight.shape[2:])
    axes = zip(*extents, step["stride"], step["padding"], step["dilation"])
    extra = [beyond_reach(*axis) for axis in axes]
    return x.apply("ConvTranspose", weight, output_padding=extra, **_geometry(step, weight))


def _overhangs(step: Step, x: Value) -> list[int]:
    """How much more padding at each end gives the last window, if the count is rounded down."""
    convention = step.operator_settings.get("pooling_convention")
    overhangs = []
    for sizes in zip(x.shape[2:], step.shape[2:], step["extent"], step["stride"], step["padding"]):
        extent, count, window, stride, padding = sizes
        if isinstance(window, Formula):
            raise DependsOnSize("its window", window)
        if isinstance(extent, Formula) or isinstance(count, Formula):
            overhangs.append({"full": stride - 1, "same": window - 1}.get(convention or "", 0))
        else:
            overhangs.append(max((count - 1) * stride + window - extent - 2 * padding, 0))
    return overhangs


def _pool(step: Step, x: Value) -> Value:
    kind, window, before = step["kind"], step["extent"], step["padding"]
    overhangs = _overhangs(step, x)
    shared: dict[str, Any] = {"kernel_shape": window, "strides": step["stride"]}

    def padded(image: Value, fill: float) -> Value:
        return image.apply("Pad", [0, 0, *before, 0, 0, *after], fill)

    after = before
    if kind == "mean" and any(overhangs):  # the padding counts, and the overhang does not
        x = padded(x, 0) if any(before) else x
        kind, before = "mean_of_image", [0] * len(before)
    after = [pad + more for pad, more in zip(before, overhangs)]
    # Runtimes refuse padding that can fill a window.
    is_narrow = all(pad < extent for pad, extent in zip(after, window))
    pads = {"pads": [*before, *after]} if is_narrow else {}
    if kind == "max":
        image = x if is_narrow else padded(x, np.finfo(x.dtype).min)
        return image.apply("MaxPool", **shared, **pads)
    counts_padding = int(kind != "mean_of_image")
    image = x if is_narrow else padded(x, 0)
    means = image.apply("AveragePool", count_include_pad=counts_padding, **shared, **pads)
    if kind == "sum":
        return means * math.prod(window)
    if is_narrow or counts_padding:
        return means
    ones = step.graph.constant(1, x.dtype).apply("Expand", x.apply("Shape", dtype=INT64))
    return means / padded(ones, 0).apply("AveragePool", **shared).apply(
        "Max", 1 / math.prod(window)
    )


def _softmax(step: Step, x: Value) -> Value:
    axis, source = step["axis"], step.graph.unreshaped(x)
    # Lines that a reshape has left as they were are better taken before it.
    line = (math.prod(x.shape[:axis]), x.shape[axis])
    same = [a for a, n in enumerate(source.shape) if (math.prod(source.shape[:a]), n) == line]
    if same:
        x, axis = source, same[0]
    scaled = x if step["scale"] == 1 else x * step["scale"]
    result = scaled.apply("LogSoftmax" if step["logarithm"] else "Softmax", axis=axis)
    return step.graph.reshape(result.shaped(x.shape), step.shape)


def _layer_norm(step: Step, x: Value, gamma: Value, beta: Value) -> Value:
    last = len(x.shape) - 1
    lines = step.graph.move_axes(x, step["axis"], 1, last)
    if step.graph.opset >= 17:
        result = lines.apply("LayerNormalization", gamma, beta, axis=-1, epsilon=step["epsilon"])
    else:
        real = np.promote_types(x.dtype, np.float32)
        wide, gamma, beta = (step.graph.cast(each, real) for each in (lines, gamma, beta))
        centered = wide - wide.apply("ReduceMean", axes=[-1])
        variance = centered.apply("Pow", 2).apply("ReduceMean", axes=[-1])
        result = centered / (variance + step["epsilon"]).apply("Sqrt") * gamma + beta
    return step.graph.move_axes(result.shaped(lines.shape), last, 1, step["axis"])


RULES: dict[str, Callable[..., Value]] = {
    "constant": _constant,
    "arange": _arange,
    "copy": lambda step, x: step.graph.expand(step.graph.cast(x, step.dtype), step.shape),
    "broadcast": lambda step, x: step.graph.expand(x, step.shape),
    "reshape": lambda step, x: step.graph.reshape(x, step.shape),
    "transpose": lambda step, x: step.graph.transpose(x, step["axes"]),
    "slice": _slice,
    "diagonal": _diagonal,
    "assemble": _assemble,
    "gather": _gather,
    "scatter": _scatter,
    "map": lambda step, *operands: apply_function(step["op"], list(operands)),
    "reduce": _reduce,
    "arg_reduce": _arg_reduce,
    "cumulative_sum": lambda step, x: widened(x).apply("CumSum", step.graph.scalar(step["axis"])),
    "top_positions": _top_positions,
    "suppress_overlaps": _suppress_overlaps,
    "matmul": _matmul,
    "convolution": _convolution,
    "convolution_input_gradient": _transposed_convolution,
    "pool": _pool,
    "softmax": _softmax,
    "layer_norm": _layer_norm,
    "random_key": lambda step: step.graph.constant(0, step.dtype),  # the runtime has its own
    "random_fill": lambda step, _: samplers.fill(
        step.graph, step.shape, step.dtype, step["distribution"], step["first"], step["second"]
    ),
    "random_per_element": lambda step, _, x: (
        samplers.gamma(x) if step["distribution"] == "gamma" else samplers.poisson(x)
    ),
    "random_categories": lambda step, _, weights: samplers.categories(weights, step["count"]),
}
