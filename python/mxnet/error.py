"""The engine's errors. Each is an `MXNetError`, and also the built-in exception that it names."""

from .base import (
    MXNetError,
    MXNetIndexError,
    MXNetMemoryError,
    MXNetNotImplementedError,
    MXNetTypeError,
    MXNetValueError,
)

__all__ = [
    "MXNetError",
    "MXNetIndexError",
    "MXNetMemoryError",
    "MXNetNotImplementedError",
    "MXNetTypeError",
    "MXNetValueError",
    "InternalError",
]


class InternalError(MXNetError):
    """A fault in the library, and not in the call."""
