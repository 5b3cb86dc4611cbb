"""Functions of `mx.np` that need to know shapes or values, and so have no form for symbols."""

from typing import Any, NamedTuple

import numpy

from .. import ndarray as nd
from ..base import MXNetValueError
from ..context import Context, takes_device
from ._forms import operators
from .arrays import array, asarray, ndarray

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "can_cast",
    "fill_diagonal",
    "flatnonzero",
    "from_dlpack",
    "genfromtxt",
    "meshgrid",
    "ndim",
    "nonzero",
    "rollaxis",
    "shape",
    "size",
    "tril_indices",
    "triu_indices",
    "unique_all",
    "unique_inverse",
]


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


def _as_one_array(value: Any) -> ndarray:
    if isinstance(value, list | tuple) and any(isinstance(item, ndarray) for item in value):
        return operators(False).stack([_as_one_array(item) for item in value])
    return asarray(value)


def _with_least_rank(rank: int) -> Any:
    operator = getattr(operators(False), f"atleast_{rank}d")

    def widen(*arys: Any) -> Any:
        """Each argument as an array, with new axes of extent 1 if it has too few."""
        return operator(*map(_as_one_array, arys))

    return widen


atleast_1d, atleast_2d, atleast_3d = map(_with_least_rank, (1, 2, 3))


def flatnonzero(a: Any) -> ndarray:
    """The positions of the elements that are not zero, in the flattened array."""
    return nonzero(asarray(a).reshape(-1))[0]


def rollaxis(a: ndarray, axis: int, start: int = 0) -> ndarray:
    """Moves an axis to before the one that is now at `start`."""
    # NumPy checks and moves the axes of a stand-in whose extents are the axes' numbers.
    stand_in = numpy.broadcast_to(False, tuple(range(ndim(a))))
    return asarray(a).transpose(numpy.rollaxis(stand_in, axis, start).shape)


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


@takes_device
def genfromtxt(*args: Any, ctx: Context | None = None, **kwargs: Any) -> ndarray:
    """Reads a table of numbers from text, with the arguments of `numpy.genfromtxt`."""
    return array(numpy.genfromtxt(*args, **kwargs), ctx=ctx)


def tril_indices(
    n: int, k: int = 0, m: int | None = None, device: Context | None = None
) -> tuple[ndarray, ...]:
    """The rows and the columns of a matrix's elements up to `k` places above the diagonal."""
    return tuple(operators(False).tril_indices(n, k, m, device))


def triu_indices(
    n: int, k: int = 0, m: int | None = None, device: Context | None = None
) -> tuple[ndarray, ...]:
    """The rows and the columns of a matrix's elements from `k` places above the diagonal on."""
    return nonzero(operators(False).tri(n, m, k - 1, ctx=device) == 0)


def fill_diagonal(a: ndarray, val: Any, wrap: bool = False) -> None:
    """Writes `val`, over and over, along the diagonal. With `wrap`, a tall matrix has several."""
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise MXNetValueError(f"np.fill_diagonal: expected a matrix or a cube, got shape {a.shape}")
    step = sum(a.shape[1] ** axis for axis in range(a.ndim))
    end = min(a.size, a.shape[1] ** 2) if a.ndim == 2 and not wrap else a.size
    places = numpy.unravel_index(numpy.arange(0, end, step), a.shape)
    values = asarray(val, a.dtype, a.ctx).reshape(-1)
    if values.size and places[0].size:
        cycle = array(numpy.arange(places[0].size) % values.size, ctx=a.ctx)
        a[tuple(array(each, ctx=a.ctx) for each in places)] = values[cycle]


class UniqueInverseResult(NamedTuple):
    """The different elements, and for each of the array's which of them it is."""

    values: ndarray
    inverse_indices: ndarray


class UniqueAllResult(NamedTuple):
    """Also where each of the different elements first occurs, and how often."""

    values: ndarray
    indices: ndarray
    inverse_indices: ndarray
    counts: ndarray


def unique_inverse(x: ndarray) -> UniqueInverseResult:
    """`unique`, with positions in the shape of `x` that rebuild it."""
    values, inverse = operators(False).unique(x, False, True, False, None)
    return UniqueInverseResult(values, inverse.reshape(x.shape))


def unique_all(x: ndarray) -> UniqueAllResult:
    """`unique`, with all that it can tell."""
    values, indices, inverse, counts = operators(False).unique(x, True, True, True, None)
    return UniqueAllResult(values, indices, inverse.reshape(x.shape), counts)


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether the values of an array, or of a dtype, fit the dtype `to`."""
    return bool(numpy.can_cast(from_.dtype if isinstance(from_, ndarray) else from_, to, casting))


def from_dlpack(x: Any) -> ndarray:
    """An array on the memory of another library's, or of a DLPack capsule."""
    return nd.from_dlpack(x).as_np_ndarray()
