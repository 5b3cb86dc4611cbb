"""The functions of `mx.np.random`, for symbols."""

from ... import _operators

__getattr__ = _operators.populate(globals(), "np.random", symbolic=True)
