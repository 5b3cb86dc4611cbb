"""The functions of `mx.np`, for symbols."""

from ... import _operators
from ...numpy.selection import nan_to_num, where
from . import linalg, random
from .symbol import _Symbol

__getattr__ = _operators.populate(globals(), "np", symbolic=True)
__all__ = [name for name in globals() if not name.startswith("_")]
__all__ += ["_Symbol", "linalg", "random"]
