"""Functions of `mx.np` that need to know shapes or values, and so have no form for symbols."""

from typing import Any

import numpy

from ..base import MXNetValueError
from ..context import Context
from ._forms import operators
from .arrays import array, ndarray

__all__ = ["broadcast_arrays", "genfromtxt", "meshgrid", "ndim", "nonzero", "shape", "size"]


def shape(a: Any) -> tuple[int, ...]:
    """The extent of each axis."""
    return a.shape if isinstance(a, ndarray) else numpy.shape(a)


def ndim(a: Any) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: Any, axis: int | None = None) -> int:
    """The number of elements, in all or along one axis."""
    if axis is not None:
        return shape(a)[axis]
    return a.size if isinstance(a, ndarray) else numpy.size(a)


def nonzero(a: ndarray) -> tuple[ndarray, ...]:
    """The positions of the elements that are not zero, as an array for each axis."""
    return tuple(operators(False).nonzero(a).T)


def broadcast_arrays(*args: ndarray) -> list[ndarray]:
    """The arrays, each repeated to the shape that they broadcast to together."""
    common = numpy.broadcast_shapes(*map(shape, args))
    return [operators(False).broadcast_to(item, common) for item in args]


def meshgrid(
    *xi: ndarray, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> list[ndarray]:
    """Spreads each vector along its own axis of a grid. Unlike "ij", "xy" swaps the first two.

    With `sparse`, the other axes have extent 1. The results always behave as copies.
    """
    if indexing not in ("xy", "ij"):
        raise MXNetValueError(f"np.meshgrid: expected indexing 'xy' or 'ij', got {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [
        operators(False).reshape(vector, [-1 if i == axis else 1 for i in range(len(xi))])
        for vector, axis in zip(xi, axes)
    ]
    return lines if sparse else broadcast_arrays(*lines)


def genfromtxt(*args: Any, ctx: Context | None = None, **kwargs: Any) -> ndarray:
    """Reads a table of numbers from text, with the arguments of `numpy.genfromtxt`."""
    return array(numpy.genfromtxt(*args, **kwargs), ctx=ctx)
