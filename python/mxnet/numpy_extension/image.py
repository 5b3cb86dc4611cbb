"""Operators on images."""

from .._operators import populate

__getattr__ = populate(globals(), "npx.image")
