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
    set_printoptions,
    uint8,
    uint16,
    uint32,
    uint64,
)

from .. import _api
from .._operators import populate
from . import _internal, fallback, fallback_linalg, linalg, random
from .array_api import add_synonyms as _add_synonyms
from .array_api import boolean_dtypes, floating_dtypes, integer_dtypes, numeric_dtypes
from .arrays import array, asarray, empty, ndarray
from .creation import Creation as _Creation
from .eager import *  # noqa: F403
from .routines import *  # noqa: F403
from .selection import nan_to_num, where

if TYPE_CHECKING:
    from .._generated.numpy import *  # noqa: F403

bool = bool_
NAN = NaN = nan
PINF = inf
NINF = -inf
PZERO = 0.0
NZERO = -0.0

globals().update({name: getattr(fallback, name) for name in fallback.NAMES})
_Creation(symbolic=False).export(globals())
populate(globals(), "np")
_add_synonyms(globals())
if _api.REDEFINED:
    from . import second_generation as _second_generation

    _second_generation.redefine(globals(), "np")
    _second_generation.redefine(vars(linalg), "np.linalg")
if _api.HAS_DEFAULT_DTYPE_SWITCH:
    from .default_dtype import follow_switch as _follow_switch

    _follow_switch(globals(), vars(random))

# CPython does not cache look-ups in a module that has `__getattr__`, and calls here take little
# longer than such a look-up. So submodules must be imported above.
if TYPE_CHECKING:
    __getattr__ = populate(globals(), "np")
