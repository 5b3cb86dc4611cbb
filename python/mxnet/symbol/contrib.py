"""Further operators, and control flow."""

from typing import TYPE_CHECKING

from .. import _operators
from .control_flow import cond, foreach, while_loop  # noqa: F401

if TYPE_CHECKING:
    from .._generated.symbol_contrib import *  # noqa: F403

__getattr__ = _operators.populate(globals(), "nd.contrib", symbolic=True)
