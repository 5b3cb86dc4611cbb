"""Operators that make arrays, tell their shapes or change them."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import sizes
from .sizes import Number
from .table import Node, converts, dtype_of, supported
from .values import FLOAT32, INT64, Value, integers, number, numbers


@converts("Constant")
def _constant(node: Node, **given: Any) -> Value:
    ((name, value),) = given.items()
    supported("string" not in name and "sparse" not in name, f"the attribute {name}")
    dtype = None if name == "value" else FLOAT32 if "float" in name else INT64
    return node.graph.constant(value, dtype)


@converts("ConstantOfShape")
def _filled(node: Node, shape: Value, *, value: Any = np.float32(0)) -> Value:  # noqa: B008
    return node.graph.full(shape.numbers(), value.item(), value.dtype)


@converts("Range")
def _range(node: Node, *bounds: Value, stash_type: int = 1) -> Value:
    start, stop, step = (x.number() for x in bounds)
    dtype = FLOAT32 if bounds[0].dtype == np.float16 else bounds[0].dtype
    is_count = start == 0 and step == 1 and sizes.is_never_negative(stop) and dtype.kind != "f"
    count = stop if is_count else sizes.most(sizes.ceil((stop - start) / step), 0)
    positions = node.graph.arange(count, dtype)
    return (
        positions if is_count else (positions * step + start).cast(bounds[0].dtype).shaped([count])
    )


@converts("EyeLike")
def _eye(node: Node, x: Value, *, dtype: int = 0, k: int = 0) -> Value:
    rows, columns = x.shape
    return node.graph.apply(
        "_npi_eye", N=rows, M=columns, k=k, dtype=dtype_of(dtype) if dtype else x.dtype
    )


@converts("Shape")
def _shape(node: Node, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return node.graph.constant(np.array(x.shape[start:end], object), INT64)


@converts("Size")
def _size(node: Node, x: Value) -> Value:
    return node.graph.constant(math.prod(x.shape), INT64)


def _remaining(whole: Sequence[Number], parts: Sequence[Number]) -> Number | None:
    """The extent that -1 stands for, if it is plain to see."""
    left, right = Counter(whole) - Counter(parts), Counter(parts) - Counter(whole)
    if left.total() == 1 and not right:
        return next(iter(left))
    if sizes.are_fixed([*left, *right]) and 0 not in right:
        return math.prod(left.elements()) // math.prod(right.elements())
    return None


@converts("Reshape")
def _reshape(node: Node, x: Value, shape: Any, *, allowzero: int = 0) -> Value:
    wanted = numbers(shape)
    for axis, extent in enumerate(wanted):
        may_be_zero = extent == 0 or (
            sizes.are_fixed([extent]),
            sizes.is_never_negative(extent),
        ) == (False, False)
        if may_be_zero and not allowzero and axis < x.rank:
            wanted[axis] = sizes.choose(sizes.equal(extent, 0), x.shape[axis], extent)
    old = x.extents or ()
    extents = [n if sizes.is_never_negative(n) else None for n in wanted]
    if wanted.count(-1) == extents.count(None) == 1 and x.extents is not None:
        extents[wanted.index(-1)] = _remaining(old, [n for n in wanted if n != -1])
    # MXNet's own operator will do if each size that can change stays where it is.
    codes = [
        0 if not sizes.are_fixed([n]) and old[i : i + 1] == (n,) else n
        for i, n in enumerate(wanted)
    ]
    if wanted and 0 not in wanted and sizes.are_fixed(codes):
        return x.apply("Reshape", shape=codes).shaped(extents)
    return x.reshape(wanted).shaped(extents)


@converts("Flatten")
def _flatten(node: Node, x: Value, *, axis: int = 1) -> Value:
    shape = [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])]
    return x.apply("Flatten").shaped(shape) if axis == 1 and x.rank > 1 else x.reshape(shape)


@converts("Squeeze")
def _squeeze(node: Node, x: Value, axes: Any = None) -> Value:
    dropped = [x.axis(axis) for axis in integers(axes)]
    if axes is None:
        dropped = [axis for axis, extent in enumerate(x.shape) if int(extent) == 1]
    kept = [extent for axis, extent in enumerate(x.shape) if axis not in dropped]
    return x.apply("_np_squeeze", axis=dropped).shaped(kept) if dropped else x


@converts("Unsqueeze")
def _unsqueeze(node: Node, x: Value, axes: Any) -> Value:
    added, shape = integers(axes), list(x.shape)
    for axis in sorted(x.axis(axis, len(added)) for axis in added):
        shape.insert(axis, 1)
        x = x.apply("_npi_expand_dims", axis=axis).shaped(shape)
    return x


@converts("Transpose")
def _transpose(node: Node, x: Value, *, perm: Sequence[int] = ()) -> Value:
    return x.transpose(perm or list(reversed(range(x.rank))))


@converts("Concat")
def _concatenate(node: Node, *parts: Value, axis: int = 1) -> Value:
    return node.graph.concatenate(parts, parts[0].axis(axis))


@converts("Split")
def _split(
    node: Node, x: Value, split: Any = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Value]:
    axis, lengths = x.axis(axis), numbers(split)
    if not lengths:
        count, extent = num_outputs or node.output_count, x.shape[axis]
        each = sizes.quotient_up(extent, count)
        lengths = [each] * (count - 1) + [extent - each * (count - 1)]
    ends = itertools.accumulate(lengths)
    return [
        x.slice(axis, end - length, end).shaped([*x.shape[:axis], length, *x.shape[axis + 1 :]])
        for length, end in zip(lengths, ends)
    ]


def _broadcast(a: Number, b: Number) -> Number:
    if a in (1, b):
        return b
    if b == 1 or sizes.are_fixed([a]):
        return a
    return b if sizes.are_fixed([b]) else sizes.choose(sizes.equal(a, 1), b, a)


@converts("Expand")
def _expand(node: Node, x: Value, shape: Value) -> Value:
    pairs = itertools.zip_longest(reversed(x.shape), reversed(shape.numbers()), fillvalue=1)
    extents = [_broadcast(a, b) for a, b in pairs][::-1]
    if tuple(extents) == x.shape:
        return x
    return x.apply("_npi_broadcast_to", shape=extents).shaped(extents)


@converts("Tile")
def _tile(node: Node, x: Value, repeats: Value) -> Value:
    counts = repeats.numbers()
    return x.apply("_npi_tile", reps=counts).shaped([n * k for n, k in zip(x.shape, counts)])


@converts("Pad")
def _pad(
    node: Node,
    x: Value,
    pads: Any,
    value: Any = None,
    axes: Value | None = None,
    *,
    mode: str = "constant",
) -> Value:
    given, chosen = numbers(pads), [x.axis(axis) for axis in integers(axes)] or range(x.rank)
    by_axis = dict(zip(chosen, zip(given, given[len(chosen) :])))
    pairs = [by_axis.get(axis, (0, 0)) for axis in range(x.rank)]
    shape = [n + before + after for n, (before, after) in zip(x.shape, pairs)]
    widths = [[n if sizes.is_never_negative(n) else sizes.most(n, 0) for n in p] for p in pairs]
    cuts = [(i, width[0] - pairs[i][0]) for i, width in enumerate(widths) if (*width,) != pairs[i]]
    if mode != "constant":  # what is cut off is not mirrored or repeated
        for axis, cut in cuts:
            x = x.slice(axis, cut, shape[axis] + cut - sum(widths[axis]))
        return x.apply("_npi_pad", pad_width=widths, mode=mode).shaped(shape)
    x = x.apply("_npi_pad", pad_width=widths, constant_value=number(value or 0) + 0)
    for axis, cut in cuts:
        x = x.slice(axis, cut, cut + shape[axis])
    return x.shaped(shape)


@converts("DepthToSpace")
def _depth_to_space(node: Node, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    if mode == "DCR":
        return x.apply("depth_to_space", block_size=blocksize)
    blocks = x.apply("Reshape", shape=(0, -4, -1, blocksize**2, -2))
    blocks = blocks.apply("Reshape", shape=(0, 0, -4, blocksize, blocksize, -2))
    return blocks.transpose([0, 1, 4, 2, 5, 3]).apply("Reshape", shape=(0, 0, -3, -3))


@converts("SpaceToDepth")
def _space_to_depth(node: Node, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    if mode == "DCR":
        return x.apply("space_to_depth", block_size=blocksize)
    blocks = x.apply("Reshape", shape=(0, 0, -4, -1, blocksize, -2))
    blocks = blocks.apply("Reshape", shape=(0, 0, 0, 0, -4, -1, blocksize))
    moved = blocks.transpose([0, 1, 3, 5, 2, 4]).apply("Reshape", shape=(0, -3, -2))
    return moved.apply("Reshape", shape=(0, -3, -2))


@converts("Trilu")
def _triangle(node: Node, x: Value, k: Any = 0, *, upper: int = 1) -> Value:
    rows, columns = (node.graph.arange(n) for n in x.shape[-2:])
    diagonals = columns - rows.reshape([x.shape[-2], 1])
    return diagonals.test("greater_equal" if upper else "less_equal", k).choose(x, 0)
