"""Operators on images."""

from .. import _operators

__getattr__ = _operators.populate(globals(), "nd.image", symbolic=True)
