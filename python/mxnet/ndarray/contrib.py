"""Operators that MXNet called experimental."""

from .._control_flow import cond, foreach, while_loop  # noqa: F401
from .._operators import populate

__getattr__ = populate(globals(), "nd.contrib")
