"""Operators that take sparse arrays."""

from .. import _operators

__getattr__ = _operators.populate(globals(), "nd.sparse", symbolic=True)
