"""The operators of the table, without the functions that wrap them."""

from .. import _operators

__getattr__ = _operators.populate(globals(), "nd", symbolic=True)
