"""Has `multiprocessing` send an array in `cpu_shared` as its memory, and not as its values.

The extension imports this module when it makes the first such array. Plain `pickle` still stores
the values.
"""

from __future__ import annotations

from multiprocessing import reduction
from typing import Any

from .. import _core
from .._core import NDArray


def _reduce(array: NDArray) -> Any:
    place = _core.locate_shared(array)
    if place is None:
        return array.__reduce__()
    descriptor, offset = place
    form = array.shape, array.dtype, array.context, isinstance(array, _core.ndarray)
    return _rebuild, (reduction.DupFd(descriptor), offset, *form)


def _rebuild(descriptor: Any, *place_and_form: Any) -> NDArray:
    return _core.map_shared(descriptor.detach(), *place_and_form)


reduction.register(NDArray, _reduce)
reduction.register(_core.ndarray, _reduce)
