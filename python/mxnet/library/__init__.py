"""Operators from shared libraries that were built against MXNet 1.9's `lib_api.h`."""

import functools
import os
from collections.abc import Callable
from typing import Any

from .. import _core, ndarray, symbol
from ..ndarray.custom import registry
from ..symbol.functions import custom_node
from .abi import Library
from .operators import LibraryProp

__all__ = ["compiled_with_gcc_cxx11_abi", "load"]


def load(path: str | os.PathLike[str], verbose: bool = True) -> None:
    """Adds the library's operators to `mx.nd` and `mx.sym`. This runs the library's code.

    They take dense arrays, and run on the CPU. Partitioners and graph passes are not used.
    """
    for definition in Library(os.path.abspath(path)).operators():
        name = definition.name
        registry[name] = functools.partial(LibraryProp, definition)
        _core.define_python_operator(name)
        _publish(ndarray, name, functools.partial(ndarray.Custom, op_type=name))
        _publish(symbol, name, functools.partial(custom_node, name))
        if verbose:
            print(f"Loaded the operator {name} from {path}")


def compiled_with_gcc_cxx11_abi() -> int:
    """1: libraries are called through plain C, so they may use the present ABI of GCC's C++."""
    return 1


def _publish(front_end: Any, name: str, function: Callable[..., Any]) -> None:
    for module in (front_end._internal,) if name.startswith("_") else (front_end, front_end.op):
        setattr(module, name, function)
