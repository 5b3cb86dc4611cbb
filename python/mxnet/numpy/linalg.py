"""`mx.np.linalg`. Its functions work on the last two axes, and have gradients."""

import math
from numbers import Integral, Real
from typing import Any

import numpy

from .._operators import functions, populate
from ..ndarray import NDArray
from . import routines
from ._forms import operators_for
from .dispatch import call_in_numpy
from .fallback_linalg import *  # noqa: F403

# How a graph says which norm it means: see src/ops/linalg/factorisations.cc.
_NORM_OF_ALL, _NORM_BY_ORDER = -2, -1
_FLOATS = (numpy.float32, numpy.float64)
_NAMED_NORMS = {None: 1, "fro": 1, "f": 1, "nuc": 2}
_OPERATORS = {symbolic: functions("np.linalg", symbolic) for symbolic in (False, True)}


def _operator(name: str, operand: Any) -> Any:
    return _OPERATORS[not isinstance(operand, NDArray)][name]


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """A vector norm over one axis, or a matrix norm over two. By default, the 2-norm of all."""
    if ord is None and axis is None:
        ord, flag = 2, _NORM_OF_ALL
    elif ord in _NAMED_NORMS:
        ord, flag = 2, _NAMED_NORMS[ord]
    else:
        flag = _NORM_BY_ORDER
    return _operator("_norm", x)(x, ord=ord, axis=axis, keepdims=keepdims, flag=flag)


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero.

    `rtol` is another name for that, whose default is 1e-15.
    """
    rcond = next(given for given in (rcond, rtol, 1e-15) if given is not None)
    name = "_pinv_scalar_rcond" if isinstance(rcond, Real) else "_pinv"
    return _operator(name, a)(a, rcond=rcond, hermitian=hermitian)


def cholesky(a: Any, upper: bool = False) -> Any:
    """The lower Cholesky factor, or the upper one."""
    # MXNet 1.9.1 cannot load a graph that spells out `lower`.
    return _operator("_cholesky", a)(a, False) if upper else _operator("_cholesky", a)(a)


def _triangle(UPLO: str | bool, upper: bool) -> str:
    """MXNet 2.0 has the flag `upper` in the place of `UPLO`."""
    return "U" if upper or UPLO is True else UPLO or "L"


def eigh(a: Any, UPLO: str | bool = "L", *, upper: bool = False, **kwargs: Any) -> Any:
    """A symmetric matrix's ascending eigenvalues, and eigenvectors in columns, from a triangle."""
    return _operator("eigh", a)(a, _triangle(UPLO, upper), **kwargs)


def eigvalsh(a: Any, UPLO: str | bool = "L", *, upper: bool = False, **kwargs: Any) -> Any:
    """The eigenvalues of `eigh`."""
    return _operator("eigvalsh", a)(a, _triangle(UPLO, upper), **kwargs)


def qr(a: Any, mode: str | None = "reduced") -> Any:
    """Q with orthonormal columns and a triangular R. Any other `mode` runs in NumPy."""
    if mode not in ("reduced", None) or not isinstance(a, NDArray) or a.dtype not in _FLOATS:
        return call_in_numpy(numpy.linalg.qr, (a, mode or "reduced"), {})
    return tuple(operators_for(a).qr(a))


def matrix_transpose(a: Any) -> Any:
    """Swaps the last two axes."""
    return operators_for(a).swapaxes(a, -2, -1)


def diagonal(a: Any, offset: int = 0) -> Any:
    """The diagonal `offset` places above the main one."""
    return operators_for(a).diagonal(a, offset, -2, -1)


def trace(a: Any, offset: int = 0, dtype: Any = None) -> Any:
    """The sum of `diagonal`."""
    return diagonal(a, offset).sum(axis=-1, dtype=dtype)


def cross(a: Any, b: Any, axis: int = -1) -> Any:
    """Cross products of the vectors along an axis."""
    return routines.cross(a, b, axis=axis)


def vecdot(a: Any, b: Any, axis: int | None = None) -> Any:
    """Dot products of the vectors along an axis, by default the last."""
    return (a * b).sum(axis=-1 if axis is None else axis)


def svdvals(a: Any) -> Any:
    """The singular values, from the largest down."""
    is_tall = isinstance(a, NDArray) and a.ndim >= 2 and a.shape[-2] > a.shape[-1]
    return _operator("svd", a)(matrix_transpose(a) if is_tall else a)[1]


def matrix_norm(x: Any, ord: Any = "fro", axis: Any = (-2, -1), keepdims: bool = False) -> Any:
    """`norm` over two axes."""
    if not isinstance(axis, tuple) or len(axis) != 2:
        raise ValueError(f"np.linalg.matrix_norm: expected two axes, got {axis!r}")
    return norm(x, ord, axis, keepdims)


def vector_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """`norm` of the vectors that the elements along any axes form, by default along all."""
    if isinstance(axis, Integral):
        return norm(x, ord, axis, keepdims)
    axes = tuple(range(x.ndim) if axis is None else axis)
    moved = operators_for(x).moveaxis(x, axes, tuple(range(len(axes))))
    vectors = moved.reshape(math.prod(moved.shape[: len(axes)]), *moved.shape[len(axes) :])
    norms = norm(vectors, ord, 0)
    reduced = {each % x.ndim for each in axes}
    kept = [1 if each in reduced else extent for each, extent in enumerate(x.shape)]
    return norms.reshape(kept) if keepdims else norms


outer = routines.outer
tensordot = routines.tensordot

__getattr__ = populate(globals(), "np.linalg")
