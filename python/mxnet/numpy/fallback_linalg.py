"""The functions of `mx.np.linalg` that NumPy itself computes, on copies."""

import numpy

from .fallback import borrow

__all__ = borrow(globals(), numpy.linalg, "cond lstsq matrix_power matrix_rank multi_dot")
