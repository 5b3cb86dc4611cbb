"""Operators of linear algebra, on batches of matrices."""

from .. import _operators

__getattr__ = _operators.populate(globals(), "nd.linalg", symbolic=True)
