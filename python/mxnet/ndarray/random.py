"""Random samplers."""

from typing import TYPE_CHECKING

from .._core import NDArray
from .._operators import populate
from .._samplers import Samplers

if TYPE_CHECKING:
    from .._generated.ndarray_random import *  # noqa: F403

globals().update(Samplers(NDArray, symbolic=False).functions())
__getattr__ = populate(globals(), "nd.random")
