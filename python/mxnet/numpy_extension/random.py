"""`mx.npx.random`: the seed, and samplers that NumPy lacks."""

from .. import random as _classic
from .._operators import populate
from ..context import Context, takes_device
from ..numpy.samplers import ExtensionSamplers


@takes_device
def seed(seed: int, ctx: Context | str = "all") -> None:
    """Restarts the random numbers of one context, or of all: see `mx.random.seed`."""
    _classic.seed(seed, ctx)


__all__ = ["seed"]
__all__ += ExtensionSamplers(symbolic=False).export(globals())
__getattr__ = populate(globals(), "npx.random")
