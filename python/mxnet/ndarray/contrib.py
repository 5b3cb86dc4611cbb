"""Operators that MXNet called experimental."""

from typing import TYPE_CHECKING, Any

from .. import _samplers
from .._operators import populate
from ..util import np_shape
from . import _internal, random
from ._later_optimizers import *  # noqa: F403
from ._optimizers import *  # noqa: F403
from .control_flow import cond, foreach, while_loop  # noqa: F401

if TYPE_CHECKING:
    from .._generated.ndarray_contrib import *  # noqa: F403

__getattr__ = populate(globals(), "nd.contrib")


def rand_zipfian(true_classes: Any, num_sampled: int, range_max: int, ctx: Any = None) -> Any:
    """Draws classes below `range_max`, with chances in proportion to `log((k + 2) / (k + 1))`.

    Also gives how often each true class, and each drawn one, is expected among the draws.
    """
    return _samplers.rand_zipfian(random, true_classes, num_sampled, range_max, ctx=ctx)


def allclose(a: Any, b: Any, *args: Any, **kwargs: Any) -> Any:
    """1 if `|a - b| <= atol + rtol * |b|` everywhere, or else 0. The result has no axes."""
    with np_shape():
        return _internal._contrib_allclose(a, b, *args, **kwargs)
