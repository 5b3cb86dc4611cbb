"""Operators that read or write elements by position. A position out of range is an error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from . import sizes
from .table import Node, converts, supported
from .values import BOOL, FLOAT32, INT64, WHOLE, Value, integers, number, numbers

_BEYOND_ANY_EXTENT = 2**62


@converts("Slice")
def _slice(
    node: Node, x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> Value:
    starts, ends = numbers(starts), numbers(ends)
    chosen = [x.axis(axis) for axis in integers(axes)] or range(len(starts))
    bounds: list[Any] = [(None, None, None)] * x.rank
    shape: list[Any] = list(x.shape)
    for axis, start, end, step in zip(chosen, starts, ends, numbers(steps) or [1] * len(starts)):
        extent = x.shape[axis]
        if not sizes.is_never_negative(step) and not sizes.is_never_negative(start) and start != -1:
            start = sizes.most(start, -extent)  # going back, ONNX keeps the first element
        start, end = (_within_reach(bound) for bound in (start, end))
        if (start, step) == (0, 1) and end in (extent, _BEYOND_ANY_EXTENT):
            continue
        bounds[axis] = start, end, step
        is_fixed = sizes.are_fixed([extent, start, end, step])
        shape[axis] = len(range(extent)[start:end:step]) if is_fixed else None
    if not any(step is not None for _, _, step in bounds):
        return x
    begin, end, step = zip(*bounds)
    return x.apply("_npi_slice", begin=begin, end=end, step=step).shaped(shape)


def _within_reach(bound: Any) -> Any:
    if not sizes.are_fixed([bound]):
        return bound
    return max(min(bound, _BEYOND_ANY_EXTENT), -_BEYOND_ANY_EXTENT)


@converts("Gather")
def _gather(node: Node, x: Value, indices: Value, *, axis: int = 0) -> Value:
    axis = x.axis(axis)
    if isinstance(position := indices.as_scalar(), int):
        return x.subscript(*[WHOLE] * axis, position)
    return x.apply("_npi_take", indices, axis=axis, mode="raise")


def _grid(like: Value, axis: int, rank: int) -> Value:
    return like.graph.arange(like.shape[axis]).along(axis, rank)


def _element_key(indices: Value, axis: int) -> list[Value]:
    return [indices if i == axis else _grid(indices, i, indices.rank) for i in range(indices.rank)]


def _columns(indices: Value) -> list[Value]:
    return [indices.subscript("...", i) for i in range(indices.shape[-1])]


@converts("GatherElements")
def _gather_elements(node: Node, x: Value, indices: Value, *, axis: int = 0) -> Value:
    return x.subscript(*_element_key(indices, x.axis(axis))).shaped(indices.shape)


@converts("GatherND")
def _gather_nd(node: Node, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    key = [_grid(indices, axis, indices.rank - 1) for axis in range(batch_dims)] + _columns(indices)
    return x.subscript(*key).shaped([*indices.shape[:-1], *x.shape[len(key) :]])


def _scattered(x: Value, key: Sequence[Value], updates: Value, reduction: str) -> Value:
    spelling = ", ".join(["array"] * len(key))
    if reduction == "none":
        return x.apply("_subscript_assign", updates, *key, key=spelling)
    places = x.graph.arange(math.prod(x.shape)).reshape(x.shape).subscript(*key).reshape([-1])
    flat, values = x.reshape([-1]), updates.reshape([-1])
    if reduction == "add":
        return flat.apply("_npx_index_add", places.reshape([1, -1]), values).reshape(x.shape)
    supported(reduction in ("min", "max"), f"the reduction '{reduction}'")
    # Of several writes to one place, the last stays.
    order = values.apply("_npi_argsort", is_ascend=reduction == "max", dtype=INT64)
    written = flat.apply(
        "_subscript_assign", values.subscript(order), places.subscript(order), key="array"
    )
    return x.graph.binary(f"{reduction}imum", flat, written).reshape(x.shape)


@converts("Scatter", "ScatterElements")
def _scatter_elements(
    node: Node, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    return _scattered(x, _element_key(indices, x.axis(axis)), updates, reduction)


@converts("ScatterND")
def _scatter_nd(
    node: Node, x: Value, indices: Value, updates: Value, *, reduction: str = "none"
) -> Value:
    return _scattered(x, _columns(indices), updates, reduction)


@converts("TensorScatter")
def _update_cache(
    node: Node,
    cache: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    axis = cache.axis(axis)
    steps = _grid(update, axis, update.rank)
    steps = steps if starts is None else steps + starts.along(0, update.rank)
    key = [_grid(update, i, update.rank) for i in range(update.rank)]
    key[axis] = steps % cache.shape[axis] if mode == "circular" else steps
    return _scattered(cache, key, update, "none")


@converts("OneHot")
def _one_hot(node: Node, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    axis, count = indices.axis(axis, 1), sizes.trunc(depth.number())
    chosen = indices.cast(INT64).apply("_npi_expand_dims", axis=axis)
    if node.version >= 11:
        chosen = chosen.test("less", 0).choose(chosen + count, chosen)
    is_hot = chosen.test("equal", node.graph.arange(count).along(axis, indices.rank + 1))
    hot = is_hot.choose(values.subscript(1), values.subscript(0))
    return hot.shaped([*indices.shape[:axis], count, *indices.shape[axis:]])


def _true_places(x: Value) -> Value:
    """A row for each."""
    return x.apply("_npx_nonzero", gives=INT64)


@converts("NonZero")
def _nonzero(node: Node, x: Value) -> Value:
    supported(x.rank, "a scalar")
    return _true_places(x).transpose([1, 0]).shaped([x.rank, None])


@converts("Compress")
def _compress(node: Node, x: Value, condition: Value, *, axis: int | None = None) -> Value:
    x, axis = (x.reshape([-1]), 0) if axis is None else (x, x.axis(axis))
    kept = x.apply(
        "_npi_take", _true_places(condition).subscript(WHOLE, 0), axis=axis, mode="raise"
    )
    return kept.shaped([*x.shape[:axis], None, *x.shape[axis + 1 :]])


@converts("ReverseSequence")
def _reverse_sequences(
    node: Node, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0
) -> Value:
    key = [_grid(x, axis, 2) for axis in range(2)]
    mirrored = lengths.along(batch_axis, 2) - 1 - key[time_axis]
    key[time_axis] = mirrored.test("less", 0).choose(key[time_axis], mirrored)
    return x.subscript(*key)


@converts("Unique")
def _unique(node: Node, x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    x, axis = (x.reshape([-1]), 0) if axis is None else (x, x.axis(axis))
    settings = dict.fromkeys(("return_index", "return_inverse", "return_counts"), True)
    dtypes = [x.dtype, INT64, INT64, INT64]
    y, first, inverse, counts = node.graph.apply_for_all(
        "_npi_unique", [x], dtypes, {**settings, "axis": axis}
    )
    if not sorted:
        order = first.apply("_npi_argsort", dtype=INT64)
        y, first, counts = (
            y.apply("_npi_take", order, axis=axis),
            first.subscript(order),
            counts.subscript(order),
        )
        inverse = order.apply("_npi_argsort", dtype=INT64).subscript(inverse)
    y.shaped([*x.shape[:axis], None, *x.shape[axis + 1 :]])
    return [y, *(vector.shaped([None]) for vector in (first, inverse, counts))]


@converts("NonMaxSuppression")
def _suppress(
    node: Node,
    boxes: Value,
    scores: Value,
    most: Value | None = None,
    overlap: Value | None = None,
    least_score: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    graph, boxes = node.graph, boxes.subscript(WHOLE, "None")
    a, b = boxes.slice(3, 0, 2), boxes.slice(3, 2, 4)
    a, b = (a - b / 2, a + b / 2) if center_point_box else (a, b)
    corners = graph.concatenate([graph.binary(end, a, b) for end in ("minimum", "maximum")], 3)
    numbered = graph.arange(scores.shape[2], FLOAT32).reshape([-1, 1])
    columns = [(numbered, 1), (scores.subscript("...", "None"), 1), (corners, 4)]
    rows = [x.apply("_npi_broadcast_to", shape=[*scores.shape, width]) for x, width in columns]
    thresholds = {
        "overlap_thresh": number(overlap or 0.0),
        "valid_thresh": number(least_score or -math.inf),
    }
    survivors = (
        graph.concatenate(rows, 3).apply("_contrib_box_nms", **thresholds).subscript("...", 0)
    )
    is_kept = survivors.test("greater_equal", 0)
    ranks = is_kept.cast(INT64).apply("_np_cumsum", axis=2)
    places = _true_places(
        is_kept.apply("_npi_logical_and", ranks.test("less_equal", most or 0), gives=BOOL)
    )
    image, kind, rank = (places.subscript(WHOLE, i) for i in range(3))
    chosen = survivors.subscript(image, kind, rank).cast(INT64)
    return graph.stack([image, kind, chosen], 1).shaped([None, 3])
