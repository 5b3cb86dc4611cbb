"""Arithmetic on shapes, which stays among the formulas of `sizes` and adds nothing to the graph."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import sizes
from .table import Node, dtype_of
from .values import BOOL, FLOAT32, INT64, Value

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Div": sizes.divide,
    "Mod": operator.mod, "Neg": operator.neg, "Pow": sizes.power, "Floor": sizes.floor,
    "Ceil": sizes.ceil, "Min": sizes.least, "Max": sizes.most, "Equal": sizes.equal,
    "Less": sizes.less, "Where": sizes.choose, "And": sizes.least, "Or": sizes.most,
    "Greater": lambda a, b: sizes.less(b, a), "Not": lambda x: 1 - x,
    "LessOrEqual": lambda a, b: 1 - sizes.less(b, a),
    "GreaterOrEqual": lambda a, b: 1 - sizes.less(a, b),
    "Sqrt": lambda x: sizes.power(x, 0.5), "Reciprocal": lambda x: 1 / x,
}  # fmt: skip
_TESTS = {"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"}
# These only move the elements of their first input, or in a Concat of all.
_MOVERS = {
    "Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile",
    "Transpose", "Unsqueeze",
}  # fmt: skip


def _objects(x: Value) -> np.ndarray:
    return np.array(x.numbers(), object).reshape(x.shape)


def _rounded(x: Any, dtype: np.dtype[Any], is_whole: bool) -> Any:
    if dtype.kind == "f":
        return sizes.as_float32(x) if dtype == FLOAT32 else x
    return x if is_whole else sizes.trunc(x)


def _mapped(function: Callable[..., Any], inputs: Sequence[Value], dtype: Any) -> list[Value]:
    results = np.frompyfunc(function, len(inputs), 1)(*map(_objects, inputs))
    return [inputs[0].graph.constant(np.array(results, object), dtype)]


def _moved(
    node: Node, inputs: Sequence[Any], convert: Callable[[Sequence[Any]], list[Value]]
) -> list[Value] | None:
    """The converter moves the elements' positions."""
    count = len(inputs) if node.op_type == "Concat" else 1
    if any(x.has_sizes for x in inputs[count:] if x):
        return None
    elements: list[Any] = []
    positions = []
    for x in inputs[:count]:
        places = np.arange(math.prod(x.shape), dtype=INT64).reshape(x.shape)
        positions.append(node.graph.constant(places + len(elements)))
        elements += x.numbers()
    results = convert([*positions, *inputs[count:]])
    if not all(x.is_small for x in results):
        return None
    pool = np.array(elements, object)
    return [
        node.graph.constant(np.array(pool[x.known()], object), inputs[0].dtype) for x in results
    ]


def fold(
    node: Node,
    inputs: Sequence[Any],
    attributes: Mapping[str, Any],
    convert: Callable[[Sequence[Any]], list[Value]],
) -> list[Value] | None:
    """The outputs of a node that computes on a few sizes, or None for any other."""
    given = [x for x in inputs if x]
    if not any(x.has_sizes for x in given):
        return None
    if not all(x.is_small and (x.has_sizes or x.is_constant) for x in given):
        return None
    if any(x.is_learned and not x.name for x in given):
        return None
    kind, x = node.op_type, given[0]
    if kind in _MOVERS:
        return _moved(node, inputs, convert)
    if kind == "ReduceProd" and x.rank == 1 and not attributes.get("noop_with_empty_axes"):
        product = np.array(math.prod(x.numbers()), object)
        return [
            node.graph.constant(
                product[None] if attributes.get("keepdims", 1) else product, x.dtype
            )
        ]
    if kind in ("Cast", "CastLike"):
        dtype = dtype_of(attributes["to"]) if kind == "Cast" else given[1].dtype
        if dtype == BOOL:
            return _mapped(lambda n: 1 - sizes.equal(n, 0), [x], dtype)
        if dtype.itemsize >= 4 and dtype.kind != "u":
            return _mapped(lambda n: _rounded(n, dtype, not x.is_float), [x], dtype)
    is_binary = len(given) == 2 or kind not in ("Min", "Max")
    if kind in _FUNCTIONS and is_binary and not attributes.get("fmod"):
        dtype = BOOL if kind in _TESTS else given[-1].dtype if kind == "Where" else x.dtype
        is_whole = kind not in ("Div", "Pow")
        return _mapped(lambda *n: _rounded(_FUNCTIONS[kind](*n), dtype, is_whole), given, dtype)
    return None
