"""Symbols: graphs of operators, which are built first and run later."""

from typing import TYPE_CHECKING

from .. import _operators
from . import _internal, contrib, image, linalg, op, random, sparse
from . import numpy as np
from . import numpy_extension as npx
from .base import Group, Symbol, Variable, fromjson, load, load_json, split_v2, var
from .functions import *  # noqa: F403
from .recorder import Recorder, trace_function

if TYPE_CHECKING:
    from .._generated.symbol import *  # noqa: F403

__getattr__ = _operators.populate(globals(), "nd", symbolic=True)
__all__ = [name for name in globals() if not name.startswith("_")]
__all__ += ["Group", "Symbol", "Variable", "fromjson", "load", "load_json", "var", "_internal"]
__all__ += ["Recorder", "trace_function"]
__all__ += ["contrib", "image", "linalg", "np", "npx", "op", "random", "sparse"]
