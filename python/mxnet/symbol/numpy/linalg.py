"""The functions of `mx.np.linalg`, for symbols."""

from ... import _operators

__getattr__ = _operators.populate(globals(), "np.linalg", symbolic=True)
