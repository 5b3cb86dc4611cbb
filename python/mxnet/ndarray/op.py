"""The operators of `mx.nd`, exactly as the operator table defines them."""

from .._operators import populate

__getattr__ = populate(globals(), "nd")
