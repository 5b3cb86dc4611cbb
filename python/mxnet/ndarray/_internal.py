"""The operators whose names start with an underscore."""

from .._operators import populate

__getattr__ = populate(globals(), "nd._internal")
