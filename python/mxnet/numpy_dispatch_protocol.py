"""Which of NumPy's functions run in `mx.np`, with gradients, when they are given its arrays."""

from typing import TypeVar

import numpy

from . import _api
from . import numpy as _np

_Function = TypeVar("_Function")


def with_array_function_protocol(func: _Function) -> _Function:
    """Gives `func` back: every supported NumPy has the protocol."""
    return func


with_array_ufunc_protocol = with_array_function_protocol

# MXNet's lists leave these out, mostly because they take no array.
_LEFT_OUT = """
    astype average bitwise_left_shift bitwise_right_shift blackman can_cast deg2rad divide eye
    fill_diagonal from_dlpack full genfromtxt hamming hanning histogram identity indices linspace
    logspace may_share_memory moveaxis ones rad2deg radians rot90 row_stack set_printoptions
    shares_memory tri tril_indices triu_indices unique_all unique_inverse unique_values
"""
_UNLISTED = {*_LEFT_OUT.split(), *_api.UNLISTED, *_np.array_api.SYNONYMS, *_np.fallback.NAMES}
_SHARED = {
    name: function
    for name, function in vars(numpy).items()
    if name in vars(_np) and name not in _UNLISTED
}
_NUMPY_ARRAY_UFUNC_LIST = [name for name in _SHARED if isinstance(_SHARED[name], numpy.ufunc)]
_NUMPY_ARRAY_FUNCTION_LIST = [name for name in _SHARED if type(_SHARED[name]) is type(numpy.sum)]
