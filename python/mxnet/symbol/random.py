"""Random samplers."""

from typing import TYPE_CHECKING

from .._operators import populate
from .._samplers import Samplers
from .base import Symbol

if TYPE_CHECKING:
    from .._generated.symbol_random import *  # noqa: F403

globals().update(Samplers(Symbol, symbolic=True).functions())
__getattr__ = populate(globals(), "nd.random", symbolic=True)
