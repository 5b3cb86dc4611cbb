"""The functions of `mx.np.linalg`, for symbols."""

from ... import _operators
from ...numpy.linalg import cholesky as cholesky
from ...numpy.linalg import cross as cross
from ...numpy.linalg import diagonal as diagonal
from ...numpy.linalg import matrix_norm as matrix_norm
from ...numpy.linalg import matrix_transpose as matrix_transpose
from ...numpy.linalg import norm as norm
from ...numpy.linalg import outer as outer
from ...numpy.linalg import pinv as pinv
from ...numpy.linalg import tensordot as tensordot
from ...numpy.linalg import trace as trace
from ...numpy.linalg import vecdot as vecdot

__getattr__ = _operators.populate(globals(), "np.linalg", symbolic=True)
