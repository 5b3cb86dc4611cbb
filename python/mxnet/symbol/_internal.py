"""Operators that other functions are built on."""

from .. import _operators

__getattr__ = _operators.populate(globals(), "nd._internal", symbolic=True)
