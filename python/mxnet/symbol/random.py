"""Random samplers."""

from .._operators import populate
from .._samplers import Samplers
from .symbol import Symbol

globals().update(Samplers(Symbol, symbolic=True).functions())
__getattr__ = populate(globals(), "nd.random", symbolic=True)
