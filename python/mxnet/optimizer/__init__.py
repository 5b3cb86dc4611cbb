"""Rules that turn gradients into changes of weights."""

from . import contrib, optimizer
from .contrib import *  # noqa: F403
from .optimizer import *  # noqa: F403

__all__ = [*optimizer.__all__, "contrib", "optimizer"]
