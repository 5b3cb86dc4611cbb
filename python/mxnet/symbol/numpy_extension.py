"""The operators of deep learning, for the symbols of `sym.np`."""

from types import SimpleNamespace

from .. import _operators
from ..numpy.samplers import ExtensionSamplers

__getattr__ = _operators.populate(globals(), "npx", symbolic=True)
image = SimpleNamespace(**_operators.functions("npx.image", symbolic=True))
random = SimpleNamespace()
ExtensionSamplers(symbolic=True).export(vars(random))
