"""Random samplers."""

from .. import _operators

__getattr__ = _operators.populate(globals(), "nd.random", symbolic=True)
