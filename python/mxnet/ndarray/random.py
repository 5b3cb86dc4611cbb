"""Random samplers."""

from .._core import NDArray
from .._operators import populate
from .._samplers import Samplers

globals().update(Samplers(NDArray, symbolic=False).functions())
__getattr__ = populate(globals(), "nd.random")
