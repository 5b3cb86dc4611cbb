"""Further operators, and control flow."""

from .. import _operators
from .control_flow import cond, foreach, while_loop  # noqa: F401

__getattr__ = _operators.populate(globals(), "nd.contrib", symbolic=True)
