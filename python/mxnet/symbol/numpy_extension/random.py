"""Samplers that NumPy lacks."""

from ...numpy.samplers import ExtensionSamplers

__all__ = ExtensionSamplers(symbolic=True).export(globals())
