"""The functions of `mx.np` that NumPy itself computes, on copies. They cannot be recorded.

Those that the installed NumPy has dropped without a successor are absent here too.
"""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any

import numpy

from .. import _api
from .dispatch import call_in_numpy

_NAMES = """
    allclose alltrue apply_along_axis apply_over_axes argpartition argwhere array_equal array_equiv
    choose compress corrcoef correlate count_nonzero cov digitize divmod extract
    float_power frexp heaviside histogram2d histogram_bin_edges histogramdd i0 in1d interp
    intersect1d isclose isin ix_ lexsort min_scalar_type modf msort nanargmax nanargmin nancumprod
    nancumsum nanmax nanmedian nanmin nanpercentile nanprod nanquantile packbits partition piecewise
    poly polyadd polydiv polyfit polyint polymul polysub promote_types ptp real result_type
    roots searchsorted select setdiff1d setxor1d signbit spacing take_along_axis trapz
    tril_indices_from trim_zeros triu_indices_from union1d unpackbits unwrap vander
    cumprod nanstd nansum nanvar
"""
_SUCCESSORS = {"alltrue": "all", "trapz": "trapezoid"}


def _wrap(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def on_copies(*args: Any, **kwargs: Any) -> Any:
        return call_in_numpy(function, args, kwargs)

    return on_copies


def borrow(scope: dict[str, Any], source: ModuleType, names: str) -> list[str]:
    """Adds functions of a NumPy module to a module's `globals()`, and names those it found."""
    available = vars(source)
    found = {
        name: available.get(_SUCCESSORS.get(name, name)) or available.get(name)
        for name in names.split()
    }
    wrapped = {name: _wrap(function) for name, function in found.items() if function is not None}
    scope.update(wrapped)
    return list(wrapped)


NAMES = borrow(globals(), numpy, _NAMES)
__all__ = [name for name in NAMES if name not in _api.UNLISTED]
