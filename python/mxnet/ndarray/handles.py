"""What monitors and hooks are given. MXNet passes a C pointer, so their code begins with

    array = NDArray(ctypes.cast(handle, NDArrayHandle), writable=False)

That works here too, although the handle is already an array.
"""

import weakref
from typing import Any

from .._core import NDArray
from ..base import MXNetTypeError, NDArrayHandle

_by_address: weakref.WeakValueDictionary[int, NDArray] = weakref.WeakValueDictionary()


class Handle(NDArray):
    """An array that `ctypes` takes for a pointer."""

    @property
    def _as_parameter_(self) -> NDArrayHandle:
        _by_address[id(self)] = self
        return NDArrayHandle(id(self))


def array_for(pointer: Any) -> NDArray:
    """The array that a `Handle` was cast from."""
    array = _by_address.get(pointer.value or 0) if isinstance(pointer, NDArrayHandle) else None
    if array is None:
        raise MXNetTypeError(
            f"expected an array's handle, got {type(pointer).__name__}; use array() to make one"
        )
    return array
