"""An ONNX graph under construction.

Equal nodes are made once, a reshape or transpose of another starts from that one's source, and
nodes that no output needs are left out at the end. So rules may be written without care for waste.
Values are numbered until then, and named last.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._core import Formula
from ..base import MXNetNotImplementedError

BOOL, INT64 = np.dtype(bool), np.dtype(np.int64)
DEFAULT_OPSET, LEAST_OPSET = 17, 13

Size = int | Formula
Shape = tuple[Size, ...]


class DependsOnSize(MXNetNotImplementedError):
    """ONNX needs something fixed that changes with `causes`."""

    def __init__(self, what: str, *causes: Size) -> None:
        super().__init__(f"{what} depends on a dynamic dimension")
        self.causes = causes


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor. Only the operands and results of primitives and operators know their shapes."""

    graph: Builder
    number: int
    dtype: np.dtype
    shape: Shape = ()

    def shaped(self, shape: Sequence[Size]) -> Value:
        return replace(self, shape=tuple(shape))

    def apply(self, op: str, *others: Any, **attributes: Any) -> Value:
        return self.graph.node(op, self, *others, **attributes)

    def test(self, op: str, *others: Any) -> Value:
        return self.graph.node(op, self, *others, dtype=BOOL)

    def choose(self, if_true: Any, if_false: Any) -> Value:
        """At least one of the two is a `Value`."""
        dtype = (if_true if isinstance(if_true, Value) else if_false).dtype
        branches = (self.graph.operand(branch, dtype) for branch in (if_true, if_false))
        return self.graph.node("Where", self, *branches, dtype=dtype)

    def __neg__(self) -> Value:
        return self.apply("Neg")

    def __abs__(self) -> Value:
        return self.apply("Abs")

    def __add__(self, other: Any) -> Value:
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> Value:
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> Value:
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> Value:
        return self.apply("Div", other)

    def __lt__(self, other: Any) -> Value:
        return self.test("Less", other)

    def __gt__(self, other: Any) -> Value:
        return self.test("Greater", other)

    def __and__(self, other: Value) -> Value:
        return self.apply("And", other)

    def __or__(self, other: Value) -> Value:
        return self.apply("Or", other)

    def __invert__(self) -> Value:
        return self.apply("Not")


@dataclass
class Node:
    op: str
    inputs: list[int | None]
    outputs: list[int]
    attributes: dict[str, Any]
    scope: str  # the name of the MXNet node that it comes from


def _require_fixed(op: str, attributes: dict[str, Any]) -> None:
    for name, setting in attributes.items():
        items = setting if isinstance(setting, list | tuple) else [setting]
        if formulas := [item for item in items if isinstance(item, Formula)]:
            raise DependsOnSize(f"the setting '{name}' of its {op}", *formulas)


@dataclass
class Builder:
    opset: int
    nodes: list[Node] = field(default_factory=list)
    constants: dict[int, np.ndarray] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)  # wishes, which need not be distinct
    scope: str = ""
    # The value and axis from which each extent can be read at run time.
    extents: dict[Formula, tuple[Value, int]] = field(default_factory=dict)
    random_node_count: int = 0
    _count: int = 0
    _made: dict[Any, list[Value]] = field(default_factory=dict)
    _reshaped: dict[int, Value] = field(default_factory=dict)
    _transposed: dict[int, tuple[Value, tuple[int, ...]]] = field(default_factory=dict)
    _widened: dict[int, Value] = field(default_factory=dict)
    _cast: dict[int, Value] = field(default_factory=dict)

    def new_value(self, dtype: Any, name: str | None = None) -> Value:
        self._count += 1
        if name is not None:
            self.names[self._count] = name
        return Value(self, self._count, np.dtype(dtype))

    def constant(self, elements: Any, dtype: Any = None, role: str | None = None) -> Value:
        array = np.asarray(elements, dtype)
        key = (array.dtype, array.shape, array.tobytes(), role and self.scope)
        if key not in self._made:
            value = self.new_value(array.dtype, f"{self.scope}/{role or 'constant'}")
            self.constants[value.number] = array
            self._made[key] = [value.shaped(array.shape)]
        return self._made[key][0]

    def operand(self, given: Any, dtype: np.dtype) -> Value:
        """A number becomes a constant of `dtype`, and a list of sizes a vector of int64."""
        if isinstance(given, list | tuple):
            return self.vector(given)
        if isinstance(given, Formula):
            return self.scalar(given, dtype)
        return given if isinstance(given, Value) else self.constant(given, dtype)

    def nodes_of(
        self, op: str, inputs: Sequence[Any], dtypes: Sequence[Any], **attributes: Any
    ) -> list[Value]:
        """A node with several outputs. None stands for an input that is left out."""
        like = next(x.dtype for x in inputs if isinstance(x, Value))
        if op.startswith("Reduce") and "axes" in attributes and self.opset >= 18:
            inputs = [*inputs, attributes.pop("axes")]
        numbers = [None if x is None else self.operand(x, like).number for x in inputs]
        _require_fixed(op, attributes)
        key = (op, *numbers, repr(attributes), len(dtypes))
        if key not in self._made:
            outputs = self._made[key] = [self.new_value(dtype) for dtype in dtypes]
            self.nodes.append(
                Node(op, numbers, [x.number for x in outputs], attributes, self.scope)
            )
        return self._made[key]

    def node(self, op: str, *inputs: Any, dtype: Any = None, **attributes: Any) -> Value:
        """A node with one output, by default of its first input's dtype."""
        result = next(x.dtype for x in inputs if isinstance(x, Value)) if dtype is None else dtype
        return self.nodes_of(op, inputs, [result], **attributes)[0]

    def random_node(self, op: str, x: Value, dtype: Any, **attributes: Any) -> Value:
        """Unlike other nodes, equal ones stay apart. `x` gives the shape or the chances."""
        attributes["dtype"] = np.dtype(dtype)
        _require_fixed(op, attributes)
        self.random_node_count += 1
        result = self.new_value(dtype)
        self.nodes.append(Node(op, [x.number], [result.number], attributes, self.scope))
        return result

    def learn_extents(self, value: Value) -> None:
        for axis, extent in enumerate(value.shape):
            if isinstance(extent, Formula):
                self.extents.setdefault(extent, (value, axis))

    def extent_of(self, x: Value, axis: int) -> Value:
        """A vector of one element."""
        if self.opset < 15:
            return x.apply("Shape", dtype=INT64).apply("Slice", [axis], [axis + 1])
        return x.apply("Shape", dtype=INT64, start=axis, end=axis + 1)

    def _computed(self, size: Size) -> Value:
        """A vector of one element."""
        if not isinstance(size, Formula):
            return self.constant([size], INT64)
        if size in self.extents:
            return self.extent_of(*self.extents[size])
        if size.atom is not None:
            return self._computed_atom(size, *size.atom)
        terms = []
        for coefficient, atoms in size.terms:
            term = functools.reduce(operator.mul, map(self._computed, atoms))
            terms.append(term if coefficient == 1 else term * coefficient)
        total = functools.reduce(operator.add, terms)
        return total + size.offset if size.offset else total

    def _computed_atom(self, size: Formula, kind: str, first: Size, second: Any) -> Value:
        if kind == "name":
            raise DependsOnSize("a size that no input has", size)
        x = self._computed(first)
        if kind == "scaled":
            return self.cast(self.cast(x, np.float32) * second, INT64)
        y = self._computed(second)
        if kind != "quotient":
            return x.apply({"least": "Min", "most": "Max"}[kind], y)
        if isinstance(second, Formula) and second.lowest < 1:
            y = y.apply("Max", 1)  # dividing by 0 stops some runtimes
        # ONNX rounds a negative quotient up. ONNX Runtime turns `1 / n * m` into `m / n`.
        is_plain = isinstance(first, Formula) and first.lowest >= 0
        return (x if is_plain else x - x.apply("Mod", y)) / y

    def vector(self, sizes: Sequence[Size]) -> Value:
        if not any(isinstance(size, Formula) for size in sizes):
            return self.constant(sizes, INT64)
        return self.concatenate([self._computed(size) for size in sizes], 0)

    def scalar(self, number: Size | float, dtype: Any = INT64) -> Value:
        if not isinstance(number, Formula):
            return self.constant(number, dtype)
        return self.cast(self._computed(number).apply("Squeeze", [0]), dtype)

    def count_to(self, count: Size) -> Value:
        """0, 1, ..., count - 1."""
        zero = self.scalar(0)
        return zero.apply("Range", self.scalar(count), 1).shaped([count])

    def concatenate(self, parts: Sequence[Value], axis: int) -> Value:
        return parts[0] if len(parts) == 1 else self.node("Concat", *parts, axis=axis)

    def cast(self, x: Value, dtype: Any) -> Value:
        dtype = np.dtype(dtype)
        source = self._widened.get(x.number, x)  # a cast that lost nothing can be undone
        if dtype in (x.dtype, source.dtype):
            return (x if dtype == x.dtype else source).shaped(x.shape)
        if x.number in self.constants and np.can_cast(x.dtype, dtype, "same_kind"):
            return self.constant(self.constants[x.number].astype(dtype)).shaped(x.shape)
        result = source.apply("Cast", dtype=dtype, to=dtype)
        self._cast[result.number] = source
        if source.dtype == BOOL or (source.dtype, dtype) == (np.float16, np.float32):
            self._widened[result.number] = source
        return result.shaped(x.shape)

    def before_cast(self, x: Value) -> Value:
        return self._cast.get(x.number, x)

    def expand(self, x: Value, shape: Shape) -> Value:
        if x.shape == shape:
            return x
        return x.apply("Expand", shape).shaped(shape)

    def unreshaped(self, x: Value) -> Value:
        return self._reshaped.get(x.number, x)

    def reshape(self, x: Value, shape: Sequence[Size]) -> Value:
        shape, source = tuple(shape), self.unreshaped(x)
        if shape in (x.shape, source.shape):
            return x if shape == x.shape else source
        if source.number in self.constants and not any(isinstance(n, Formula) for n in shape):
            return self.constant(self.constants[source.number].reshape(shape))
        result = self._reshape(source, shape)
        self._reshaped[result.number] = source
        return result.shaped(shape)

    def _reshape(self, x: Value, shape: Shape) -> Value:
        if len(x.shape) > 2 and shape == (x.shape[0], math.prod(x.shape[1:])):
            return x.apply("Flatten", axis=1)
        if 0 in shape:
            return x.apply("Reshape", shape, allowzero=1)
        # In a target, 0 keeps the input's extent and -1 takes what is left.
        target = [
            0 if isinstance(extent, Formula) and x.shape[axis : axis + 1] == (extent,) else extent
            for axis, extent in enumerate(shape)
        ]
        open_axes = [axis for axis, extent in enumerate(target) if isinstance(extent, Formula)]
        if open_axes:
            unread = [axis for axis in open_axes if target[axis] not in self.extents]
            target[(unread or open_axes)[-1]] = -1
        return x.apply("Reshape", target)

    def untransposed(self, x: Value) -> tuple[Value, tuple[int, ...]]:
        """What `x` is a transpose of, and by which order of axes."""
        return self._transposed.get(x.number, (x, tuple(range(len(x.shape)))))

    def transpose(self, x: Value, axes: Sequence[int]) -> Value:
        source, earlier = self.untransposed(x)
        order = tuple(earlier[axis] for axis in axes)
        if list(order) == sorted(order):
            return source
        result = source.apply("Transpose", perm=order)
        self._transposed[result.number] = source, order
        return result.shaped([x.shape[axis] for axis in axes])

    def move_axes(self, x: Value, first: int, count: int, destination: int) -> Value:
        """Moves `count` neighbouring axes so that they start at `destination`."""
        order = [axis for axis in range(len(x.shape)) if not first <= axis < first + count]
        order[destination:destination] = range(first, first + count)
        return self.transpose(x, order)
