"""Operators on images."""

from typing import TYPE_CHECKING

from .._operators import populate

if TYPE_CHECKING:
    from .._generated.ndarray_image import *  # noqa: F403

__getattr__ = populate(globals(), "nd.image")
