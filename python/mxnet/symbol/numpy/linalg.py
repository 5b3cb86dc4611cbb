"""The functions of `mx.np.linalg`, for symbols."""

from ... import _operators
from ...numpy.linalg import norm as norm
from ...numpy.linalg import pinv as pinv

__getattr__ = _operators.populate(globals(), "np.linalg", symbolic=True)
