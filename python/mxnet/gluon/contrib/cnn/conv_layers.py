"""The deformable convolutions, where MXNet 1.9.1 has them."""

from ...nn import DeformableConvolution, ModulatedDeformableConvolution

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]
