"""`mx.np`: arrays that follow NumPy's rules, with gradients. The default dtype is float32."""

from typing import TYPE_CHECKING

from numpy import (
    bool_,
    dtype,
    e,
    euler_gamma,
    finfo,
    float16,
    float32,
    float64,
    iinfo,
    inf,
    int8,
    int16,
    int32,
    int64,
    nan,
    newaxis,
    pi,
    uint8,
    uint16,
    uint32,
    uint64,
)

from .._operators import populate
from . import linalg
from .multiarray import array, asarray, empty, ndarray
from .selection import nan_to_num, where

if TYPE_CHECKING:
    from .._generated.numpy import *  # noqa: F403

bool = bool_
NAN = NaN = nan
PINF = inf
NINF = -inf
PZERO = 0.0
NZERO = -0.0

populate(globals(), "np")

# CPython does not cache look-ups in a module that has `__getattr__`, and calls here take little
# longer than such a look-up. So submodules must be imported above.
if TYPE_CHECKING:
    __getattr__ = populate(globals(), "np")
