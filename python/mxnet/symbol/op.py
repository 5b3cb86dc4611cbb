"""The operators of the table, without the functions that wrap them."""

from .. import _operators
from .functions import Custom  # noqa: F401

__getattr__ = _operators.populate(globals(), "nd", symbolic=True)
