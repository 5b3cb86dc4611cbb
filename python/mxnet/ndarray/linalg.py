"""Linear algebra on the last two axes."""

from typing import TYPE_CHECKING

from .._operators import populate

if TYPE_CHECKING:
    from .._generated.ndarray_linalg import *  # noqa: F403

__getattr__ = populate(globals(), "nd.linalg")
