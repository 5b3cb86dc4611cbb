"""Operators that MXNet called experimental."""

from .._operators import populate

__getattr__ = populate(globals(), "nd.contrib")
