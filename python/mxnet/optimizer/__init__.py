"""Rules that turn gradients into changes of weights."""

from .. import _api
from . import adaptive, contrib, optimizer
from .adaptive import *  # noqa: F403
from .contrib import *  # noqa: F403
from .optimizer import *  # noqa: F403

__all__ = [*optimizer.__all__, *adaptive.__all__, "contrib", "optimizer"]

if _api.REDEFINED_OPTIMIZERS:
    from . import second_generation as _second_generation

    _second_generation.redefine(globals())
