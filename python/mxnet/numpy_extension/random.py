"""`mx.npx.random`: the seed, and samplers that NumPy lacks."""

from typing import Any

from .. import _counts
from .. import random as _classic
from .._operators import populate
from ..context import Context, takes_device
from ..numpy.samplers import ExtensionSamplers


@takes_device
def seed(seed: int, ctx: Context | str = "all") -> None:
    """Restarts the random numbers of one context, or of all: see `mx.random.seed`."""
    _classic.seed(seed, ctx)


@takes_device
def multinomial(*args: Any, **kwargs: Any) -> Any:
    """Draws how often each outcome on the last axis of `p` comes up in `n` trials."""
    return _counts.multinomial(*args, **kwargs).as_np_ndarray()


__all__ = ["multinomial", "seed"]
__all__ += ExtensionSamplers(symbolic=False).export(globals())
__getattr__ = populate(globals(), "npx.random")
