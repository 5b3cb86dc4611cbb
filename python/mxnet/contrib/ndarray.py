"""Another name for `mx.ndarray.contrib`."""

from ..ndarray.contrib import *  # noqa: F403
