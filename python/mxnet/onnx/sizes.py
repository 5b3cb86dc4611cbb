"""Numbers that depend on the dynamic dimensions.

Operators are lowered for concrete shapes. So a graph is lowered at many sizes, its *probes*, and a
number that differs among them is kept as all of its values. Where the ONNX graph needs it at run
time, a formula in the extents of arrays is sought. A few probes decide the formula, and
all the others must confirm it.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..base import MXNetNotImplementedError

_MOST_FACTORS = 4
_LARGEST_DIVISOR = 4


@dataclass(frozen=True)
class Varying:
    """An integer's value in each probe. They are not all equal."""

    values: tuple[int, ...]


Size = int | Varying
Shape = tuple[Size, ...]


class DependsOnSize(MXNetNotImplementedError):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what} depends on a dynamic dimension")


def per_probe(*sizes: Any) -> Iterator[tuple[Any, ...]]:
    """The values that the sizes have together."""
    count = max((len(size.values) for size in sizes if isinstance(size, Varying)), default=1)
    columns = [size.values if isinstance(size, Varying) else [size] * count for size in sizes]
    return zip(*columns) if sizes else iter([()])


def each(function: Callable[..., int], *sizes: Size) -> Size:
    """Does arithmetic on sizes."""
    return merge([function(*values) for values in per_probe(*sizes)])


def product(sizes: Sequence[Size]) -> Size:
    return each(lambda *factors: math.prod(factors), *sizes)


def merge(versions: Sequence[Any]) -> Any:
    """One nest of tuples, lists and dicts from one for each probe. Only integers may differ."""
    first = versions[0]
    if any(type(version) is not type(first) for version in versions):
        raise DependsOnSize("what it computes")
    if isinstance(first, np.ndarray):
        return _merge_arrays(versions)
    if isinstance(first, tuple | list | dict):
        if any(len(version) != len(first) for version in versions):
            raise DependsOnSize("what it computes")
        if isinstance(first, dict):
            return {key: merge([version.get(key) for version in versions]) for key in first}
        return tuple(merge(items) for items in zip(*versions))
    if versions.count(first) == len(versions) or all(x != x for x in versions):  # or all NaN
        return first
    if type(first) is not int:
        raise DependsOnSize("what it computes")
    return Varying(tuple(versions))


def _merge_arrays(versions: Sequence[np.ndarray]) -> np.ndarray | Size:
    if all(np.array_equal(version, versions[0], equal_nan=True) for version in versions):
        return versions[0]
    if all(version.size == 1 and float(version.item()).is_integer() for version in versions):
        return Varying(tuple(int(version.item()) for version in versions))
    raise DependsOnSize("a constant that it uses")


@dataclass(frozen=True)
class Formula:
    """(scale * (the product of `factors` - `less`) + offset) // divisor, but at most `most`."""

    factors: tuple[Varying, ...]
    less: Varying | None = None
    scale: int = 1
    offset: int = 0
    divisor: int = 1
    most: int | None = None


def fit(size: Varying, extents: Sequence[Varying]) -> Formula:
    """The simplest formula for `size`, preferring the extents that come first."""
    if size in extents:
        return Formula((size,))
    terms: list[tuple[tuple[Varying, ...], Varying | None]] = [
        (factors, None)
        for count in range(1, _MOST_FACTORS + 1)
        for factors in itertools.combinations_with_replacement(extents, count)
    ]
    terms += [((extent,), less) for extent, less in itertools.permutations(extents, 2)]
    for fit_line in (_exact_line, _rounded_line):
        for factors, less in terms:
            term = each(int.__sub__, product(factors), less or 0)
            points = sorted(set(per_probe(term, size)))
            # Two points lie on a line, whatever made them.
            if len(points) > 2 and isinstance(term, Varying) and (line := fit_line(points)):
                return Formula(factors, less, *line)
    most = max(size.values)
    for extent in extents:
        if each(min, extent, most) == size:
            return Formula((extent,), most=most)
    raise DependsOnSize("a size, for which no formula was found,")


def _exact_line(points: list[tuple[int, int]]) -> tuple[int, int, int] | None:
    (x0, y0), (x1, y1) = points[0], points[-1]
    common = math.gcd(y1 - y0, x1 - x0)
    scale, divisor = (y1 - y0) // common, (x1 - x0) // common
    offset = y0 * divisor - x0 * scale
    is_exact = all(scale * x + offset == y * divisor for x, y in points)
    return (scale, offset, divisor) if is_exact else None


def _rounded_line(points: list[tuple[int, int]]) -> tuple[int, int, int] | None:
    """It is taken only if the points leave no choice of how to round."""
    (x0, y0), (x1, y1) = points[0], points[-1]
    for divisor in range(2, _LARGEST_DIVISOR + 1):
        scale = round((y1 - y0) * divisor / (x1 - x0))
        least_offsets = [y * divisor - x * scale for x, y in points]
        offset = max(least_offsets)
        # ONNX rounds a negative quotient the other way.
        if scale and offset == min(least_offsets) + divisor - 1 and min(y0, y1) >= 0:
            return scale, offset, divisor
    return None
