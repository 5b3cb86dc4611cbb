"""Operators on images."""

from ... import _operators

__getattr__ = _operators.populate(globals(), "npx.image", symbolic=True)
