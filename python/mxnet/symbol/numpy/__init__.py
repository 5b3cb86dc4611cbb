"""The functions of `mx.np`, for symbols."""

from ... import _operators
from ...numpy.array_api import add_synonyms as _add_synonyms
from ...numpy.creation import Creation as _Creation
from ...numpy.routines import *  # noqa: F403
from ...numpy.selection import nan_to_num, where
from . import _internal, linalg, random
from .symbol import _Symbol

_Creation(symbolic=True).export(globals())
__getattr__ = _operators.populate(globals(), "np", symbolic=True)
_add_synonyms(globals())
__all__ = [name for name in globals() if not name.startswith("_")]
__all__ += ["_Symbol", "linalg", "random"]
