"""The operators of `mx.nd`, exactly as the operator table defines them."""

from .._operators import populate
from .custom import Custom  # noqa: F401

__getattr__ = populate(globals(), "nd")
