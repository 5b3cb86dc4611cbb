"""Linear algebra on the last two axes."""

from .._operators import populate

__getattr__ = populate(globals(), "nd.linalg")
