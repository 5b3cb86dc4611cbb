"""Finds which axes of a graph's inputs can change, and which of them only together.

Shape inference takes no memory for arrays, so the graph is simply asked which sizes it accepts.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .._network import ArrayType, Network
from ..base import MXNetError

Axis = tuple[str, int]  # of an input

_LEAST_SIZES = 3  # an axis that takes fewer merely broadcasts
_MOST_COMBINATIONS = 100


@dataclass
class Dimension:
    """Axes of the inputs that always have one extent. Its position is its name in formulas."""

    axes: list[Axis]
    name: str | None
    example: int
    usual: int  # its extent while others vary; never 1, which broadcasts and squeezes

    def __str__(self) -> str:
        return self.name or f"{self.axes[0][0]}_dim{self.axes[0][1]}"


class Point(NamedTuple):
    """Sizes that the graph takes."""

    extents: tuple[int, ...]  # of each dimension
    types: list[ArrayType]  # of every output of every node


def _first_sizes(example: int) -> list[int]:
    multiples = [example * factor for factor in (2, 3, 5, 7)]
    return [*multiples, example + 1, example + 2, example - 1, example - 2, example // 2]


def _further_sizes(example: int) -> list[int]:
    """The irregular ones have other remainders deep in a network, after many halvings."""
    irregular = [example + more for more in (3, 8, 32, 45, 86, 171)]
    return [example, 2, 3, *irregular]


class Prober:
    """The first of `points` is the example. In the others, no dimension is 1."""

    def __init__(self, network: Network, example: Mapping[str, ArrayType]) -> None:
        self._network = network
        self._example = example
        self._refusal: MXNetError | None = None
        self.dimensions: list[Dimension] = []
        self.points = [Point((), network.infer(example, inner=True)[1])]

    def vary(self, axes: Mapping[Axis, str | None], must_vary: bool) -> None:
        """Makes these axes dynamic. Those that share a name are one dimension."""
        pending = dict(axes)
        while pending:
            first = next(iter(pending))
            placed = self._place(first, pending)
            if not placed and must_vary:
                raise MXNetError(
                    f"axis {first[1]} of '{first[0]}' cannot be dynamic, since the graph takes no "
                    f"other size there: {self._refusal}"
                )
            for axis in placed or [first]:
                del pending[axis]
        if not self.dimensions:
            raise MXNetError(f"no axis can be dynamic, since no other size fits: {self._refusal}")
        self.points = [Point(tuple(d.example for d in self.dimensions), self.points[0].types)]
        for dimension in self.dimensions:
            self.points += self._accepted(dimension.axes, dimension.example)
        # Some operators take only sizes that change all at once.
        for factor in (0, 1, 4, 6):
            sizes = {a: max(d.example * factor, 2) for d in self.dimensions for a in d.axes}
            self.points += filter(None, [self._infer(sizes)])

    def _extent(self, axis: Axis) -> int:
        return self._example[axis[0]].shape[axis[1]]

    def _infer(self, changes: Mapping[Axis, int]) -> Point | None:
        sizes = {axis: d.usual for d in self.dimensions for axis in d.axes} | dict(changes)
        given = {
            name: ArrayType(tuple(sizes.get((name, i), n) for i, n in enumerate(shape)), dtype)
            for name, (shape, dtype) in self._example.items()
        }
        try:
            types = self._network.infer(given, inner=True)[1]
        except MXNetError as error:
            self._refusal = self._refusal or error
            return None
        return Point(tuple(sizes[dimension.axes[0]] for dimension in self.dimensions), types)

    def _accepted(self, axes: Sequence[Axis], example: int) -> Iterator[Point]:
        for size in sorted({*_first_sizes(example), *_further_sizes(example)}):
            if size > 1 and (point := self._infer(dict.fromkeys(axes, size))):
                yield point

    def _place(self, first: Axis, pending: Mapping[Axis, str | None]) -> list[Axis]:
        """Gives an axis, and those that must change with it, to a new dimension or a known one."""
        self._refusal = None
        name, example = pending[first], self._extent(first)
        taken = {dimension.usual for dimension in self.dimensions}
        fresh = [size for size in _first_sizes(example) if size > 1 and size not in taken]
        for axes in self._companies(first, pending):
            usual = next((n for n in fresh if self._infer(dict.fromkeys(axes, n))), None)
            enough = itertools.islice(self._accepted(axes, example), _LEAST_SIZES - 1, None)
            if usual and next(enough, None):
                self.dimensions.append(Dimension(axes, name, example, usual))
                return axes
            for known in self.dimensions:
                if known.example == example and self._infer(dict.fromkeys(axes, known.usual)):
                    known.axes += axes
                    known.name = known.name or name
                    return axes
        return []

    def _companies(self, first: Axis, pending: Mapping[Axis, str | None]) -> Iterator[list[Axis]]:
        """The sets of axes that may have to change together, the smallest first."""
        name = pending[first]
        named = [axis for axis in pending if axis == first or (name and pending[axis] == name)]
        if any(self._extent(axis) != self._extent(first) for axis in named):
            raise MXNetError(f"the axes named {name!r} have different extents in in_shapes")
        peers = [a for a in pending if a not in named and self._extent(a) == self._extent(first)]
        some = (c for count in range(len(peers)) for c in itertools.combinations(peers, count))
        for company in (*itertools.islice(some, _MOST_COMBINATIONS), peers):
            yield [*named, *company]
