"""Which of NumPy's functions run in `mx.np`, with gradients, when they are given its arrays."""

from typing import TypeVar

import numpy

from . import numpy as _np

_Function = TypeVar("_Function")


def with_array_function_protocol(func: _Function) -> _Function:
    """Gives `func` back: every supported NumPy has the protocol."""
    return func


with_array_ufunc_protocol = with_array_function_protocol

_SHARED = {
    name: function
    for name, function in vars(numpy).items()
    if name in vars(_np) and name not in _np.fallback.__all__
}
_NUMPY_ARRAY_UFUNC_LIST = [name for name in _SHARED if isinstance(_SHARED[name], numpy.ufunc)]
_NUMPY_ARRAY_FUNCTION_LIST = [name for name in _SHARED if type(_SHARED[name]) is type(numpy.sum)]
