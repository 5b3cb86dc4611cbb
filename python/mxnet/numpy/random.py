"""`mx.np.random`: NumPy's samplers, which give float32 by default. `mx.random.seed` seeds them."""

from .._operators import populate
from ..random import seed
from .samplers import Samplers

__all__ = ["seed"]
__all__ += Samplers(symbolic=False).export(globals())
__getattr__ = populate(globals(), "np.random")
