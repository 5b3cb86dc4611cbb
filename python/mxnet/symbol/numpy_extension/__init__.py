"""The operators of deep learning, for the symbols of `sym.np`."""

from ... import _operators

__getattr__ = _operators.populate(globals(), "npx", symbolic=True)
