"""The named sizes of one graph, and the formulas in them that its arrays have for extents."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .._core import Formula
from .builder import DependsOnSize, Shape, Size
from .dimensions import Dimension, Prober

Column = tuple[int, ...]  # the values of a size at the prober's points
Shapes = Sequence[Sequence[int]]  # of one array at those points

# A formula may hold the one before it twice, and so double with each operator.
_LONGEST_FORMULA = 32


class Extents:
    """The first names are the dimensions. Others stand for extents that have no short formula."""

    def __init__(self, prober: Prober) -> None:
        self._dimensions = prober.dimensions
        self._points = [list(point.extents) for point in prober.points]
        self._known: dict[Column, Size] = {}
        self._abbreviations: dict[Size, Size] = {}
        self.learn(Formula.named(name, 1) for name in range(len(self._dimensions)))

    @property
    def samples(self) -> list[list[int]]:
        """Values of the names. The example is left out if it can be, since it may have 1s."""
        return self._points[1:] or self._points

    def _column(self, size: Size) -> Column:
        return tuple(size if isinstance(size, int) else size.evaluate(p) for p in self._points)

    def learn(self, sizes: Iterable[Size]) -> None:
        for size in sizes:
            self._known.setdefault(self._column(size), size)

    def _new_name(self, column: Column) -> Formula:
        for point, value in zip(self._points, column):
            point.append(value)
        return Formula.named(len(self._points[0]) - 1, min(1, *column))

    def _find(self, column: Column) -> Size | None:
        return column[0] if len(set(column)) == 1 else self._known.get(column)

    def are_known(self, shapes: Shapes) -> bool:
        return all(self._find(column) is not None for column in zip(*shapes))

    def name(self, shapes: Shapes) -> Shape:
        """The shape of an array that no operator computes from others, such as a label."""
        found = ((column, self._find(column)) for column in zip(*shapes))
        return tuple(self._new_name(column) if size is None else size for column, size in found)

    def shorten(self, shape: Shape) -> Shape:
        for size in shape:
            is_long = isinstance(size, Formula) and size.length > _LONGEST_FORMULA
            if is_long and size not in self._abbreviations:
                self._abbreviations[size] = self._new_name(self._column(size))
        return tuple(self._abbreviations.get(size, size) for size in shape)

    def check(self, shape: Shape, inferred: Shapes, operands: Sequence[Shape]) -> None:
        """Raises unless formulas agree with shape inference. They may not where an extent is 1."""
        causes = [size for operand in operands for size in operand]
        if any(len(found) != len(shape) for found in inferred):
            raise DependsOnSize("the rank of its result", *causes)
        for size, column in zip(shape, zip(*inferred)):
            if self._column(size) != column:
                raise DependsOnSize("how it finds the shape of its result", *causes)

    def dimensions_of(self, sizes: Sequence[Size]) -> list[Dimension]:
        """Those that change any of the sizes, while all others keep their usual extents."""
        columns, found = [self._column(size) for size in sizes], []
        for name, dimension in enumerate(self._dimensions):
            others = [(i, d.usual) for i, d in enumerate(self._dimensions) if i != name]
            alone = [k for k, p in enumerate(self._points) if all(p[i] == n for i, n in others)]
            if any(len({column[k] for k in alone}) > 1 for column in columns):
                found.append(dimension)
        return found
