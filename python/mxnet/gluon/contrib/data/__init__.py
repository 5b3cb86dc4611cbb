"""Less common samplers."""

from typing import NoReturn

from .sampler import IntervalSampler

__all__ = ["IntervalSampler"]


def __getattr__(name: str) -> NoReturn:
    reason = ": the WikiText data sets are not supported" if name == "text" else ""
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}{reason}")
