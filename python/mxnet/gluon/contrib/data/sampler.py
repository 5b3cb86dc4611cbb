"""The less common samplers, where MXNet 1.9.1 has them."""

from ...data import IntervalSampler

__all__ = ["IntervalSampler"]
