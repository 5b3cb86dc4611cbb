"""`mx.np.linalg`. Its functions work on the last two axes, and have gradients."""

from numbers import Real
from typing import Any

from .._operators import functions, populate
from ..ndarray import NDArray
from .fallback_linalg import *  # noqa: F403

# How a graph says which norm it means: see src/ops/linalg/factorisations.cc.
_NORM_OF_ALL, _NORM_BY_ORDER = -2, -1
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


def pinv(a: Any, rcond: Any = 1e-15, hermitian: bool = False) -> Any:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero."""
    name = "_pinv_scalar_rcond" if isinstance(rcond, Real) else "_pinv"
    return _operator(name, a)(a, rcond=rcond, hermitian=hermitian)


__getattr__ = populate(globals(), "np.linalg")
