"""MXNet's binary extensions, which Glueball cannot load."""

from typing import NoReturn

from .base import MXNetNotImplementedError


def load(path: str, verbose: bool = True) -> NoReturn:
    """Raises, since such a library is built against the internals of MXNet."""
    raise MXNetNotImplementedError(
        f"cannot load {path}: MXNet's extension libraries are not supported. "
        "Define the operator with mx.operator.CustomOp instead"
    )
