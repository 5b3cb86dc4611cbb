"""Operators that MXNet called experimental."""

from typing import TYPE_CHECKING

from .._control_flow import cond, foreach, while_loop  # noqa: F401
from .._operators import populate

if TYPE_CHECKING:
    from .._generated.ndarray_contrib import *  # noqa: F403

__getattr__ = populate(globals(), "nd.contrib")
