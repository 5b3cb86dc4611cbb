"""Functions of `mx.np` and `mx.sym.np` whose arguments decide which operator they call."""

from typing import Any

import numpy

from ._forms import is_number, operators_for
from .arrays import ndarray


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """Takes `x` where the condition holds, else `y`. Each is a number or broadcasts to the result.

    With the condition alone, gives the positions where it holds, as `nonzero` does.
    """
    if x is None and y is None:
        return condition.nonzero()
    if x is None or y is None:
        raise ValueError("np.where: expected both x and y, or neither, got one of them")
    if is_number(condition):
        return x if condition else y
    forms = operators_for(condition)
    if not is_number(x):
        return (forms.where_rscalar if is_number(y) else forms.where)(condition, x, y)
    if is_number(y):
        return forms.where_scalar2(condition, x, y)
    return forms.where_lscalar(condition, y, x)


def nan_to_num(
    x: Any,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Any:
    """Replaces NaN and infinities, by default with zero and the largest finite numbers.

    Without `copy`, an array is changed in place.
    """
    if is_number(x):
        return numpy.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
    out = x if not copy and isinstance(x, ndarray) else None
    return operators_for(x).nan_to_num(x, nan, posinf, neginf, out)
