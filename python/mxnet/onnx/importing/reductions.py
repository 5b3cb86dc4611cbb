"""Reductions, running sums and rankings."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .table import Node, converts
from .values import BOOL, FLOAT32, FLOAT64, INT64, Value, integers, number


def _extreme(kind: str, x: Value, axes: list[int], keepdims: bool) -> Value:
    if x.dtype == BOOL:
        return x.apply("_np_any" if kind == "max" else "_np_all", axis=axes, keepdims=keepdims)
    if 0 not in x.shape:
        return x.apply(f"_np_{kind}", axis=axes, keepdims=keepdims)
    limits = (-math.inf, math.inf) if x.is_float else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return x.sum(axes, keepdims) + limits[kind == "min"]


def _real(x: Value) -> Value:
    return x.cast(FLOAT32 if x.is_float and x.dtype != FLOAT64 else FLOAT64)


def _log_sum_exp(x: Value, axes: list[int], keepdims: bool) -> Value:
    most = _extreme("max", x, axes, True)
    shift = most.apply("_npi_isfinite", gives=BOOL).choose(most, 0).apply("BlockGrad")
    logarithm = (x - shift).apply("_npi_exp").sum(axes, True).apply("_npi_log") + shift
    return logarithm if keepdims else logarithm.apply("_np_squeeze", axis=axes)


_REDUCTIONS: dict[str, Callable[[Value, list[int], bool], Value]] = {
    "ReduceSum": Value.sum,
    "ReduceMean": lambda x, *how: _real(x).mean(*how),
    "ReduceProd": lambda x, axes, keep: x.apply(
        "_np_prod", axis=axes, keepdims=keep, dtype=x.dtype
    ),
    "ReduceMax": lambda *all_of_it: _extreme("max", *all_of_it),
    "ReduceMin": lambda *all_of_it: _extreme("min", *all_of_it),
    "ReduceL1": lambda x, *how: x.apply("_npi_absolute").sum(*how),
    "ReduceL2": lambda x, *how: _real((x * x).sum(*how)).apply("_npi_sqrt"),
    "ReduceSumSquare": lambda x, *how: (x * x).sum(*how),
    "ReduceLogSum": lambda x, *how: _real(x.sum(*how)).apply("_npi_log"),
    "ReduceLogSumExp": lambda x, *how: _log_sum_exp(_real(x), *how),
}


@converts(*_REDUCTIONS)
def _reduce(
    node: Node, x: Value, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Value:
    chosen = [x.axis(axis) for axis in integers(axes)]
    if not chosen and not noop_with_empty_axes:
        chosen = list(range(x.rank))
    shape = [1 if i in chosen else n for i, n in enumerate(x.shape) if keepdims or i not in chosen]
    if not chosen:  # each element is reduced on its own
        x, chosen, keepdims = x.apply("_npi_expand_dims", axis=0).shaped([1, *x.shape]), [0], 0
    return _REDUCTIONS[node.op_type](x, chosen, bool(keepdims)).shaped(shape)


@converts("ArgMax", "ArgMin")
def _best_place(
    node: Node, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Value:
    axis = x.axis(axis)
    ordered = x.apply("_npi_flip", axis=axis) if select_last_index else x
    place = ordered.apply(
        f"_npi_{node.op_type.lower()}", axis=axis, keepdims=bool(keepdims), gives=INT64
    )
    return node.graph.like(place, x.shape[axis] - 1) - place if select_last_index else place


@converts("TopK")
def _top(
    node: Node, x: Value, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value]:
    axis, count = x.axis(axis), number(k)
    shape = [*x.shape[:axis], count, *x.shape[axis + 1 :]]
    settings = {"axis": axis, "k": count, "is_ascend": not largest}
    values = x.apply("topk", ret_typ="value", **settings)
    places = x.apply("topk", dtype=INT64, **settings)
    # To MXNet, a k of 0 means all.
    return [y.slice(axis, 0, count).shaped(shape) for y in (values, places)]


def _shifted(x: Value, axis: int, shape: Any, count: int, filling: int) -> Value:
    widths = [(count if i == axis else 0, 0) for i in range(len(shape))]
    return x.apply("_npi_pad", pad_width=widths, constant_value=filling).slice(axis, 0, -count)


@converts("CumSum", "CumProd")
def _running(node: Node, x: Value, along: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    axis, is_product = x.axis(integers(along)[0]), node.op_type == "CumProd"
    y = x.apply("_npi_flip", axis=axis) if reverse else x
    y = _shifted(y, axis, x.shape, 1, int(is_product)) if exclusive else y
    if is_product:
        for doubling in range((int(x.shape[axis]) - 1).bit_length()):
            y = y * _shifted(y, axis, x.shape, 2**doubling, 1)
    else:
        y = y.apply("_np_cumsum", axis=axis, dtype=x.dtype)
    return y.apply("_npi_flip", axis=axis) if reverse else y
