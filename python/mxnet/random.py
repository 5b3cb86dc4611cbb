"""The seed of the random numbers, and the samplers of `nd.random`."""

from numbers import Integral

from . import _core
from .context import Context, takes_device
from .ndarray.random import *  # noqa: F403


@takes_device
def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Restarts the random numbers of one GPU or of all, and those that all CPU contexts share.

    The same seed then gives the same numbers, with any count of threads. On a CPU they are MXNet's.
    """
    if not isinstance(seed_state, Integral):
        raise ValueError(f"random.seed: expected an integer, got {seed_state!r}")
    bits = int(seed_state) % 2**64
    if isinstance(ctx, str) and ctx == "all":
        _core.seed_random(bits)
    else:
        _core.seed_random(bits, Context(ctx))
