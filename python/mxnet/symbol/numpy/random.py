"""The functions of `mx.np.random`, for symbols."""

from ... import _operators
from ...numpy.samplers import Samplers

__all__ = Samplers(symbolic=True).export(globals())
__getattr__ = _operators.populate(globals(), "np.random", symbolic=True)
