"""Another name for `mx.symbol.contrib`."""

from ..symbol.contrib import *  # noqa: F403
