"""Reading saved optimizer states, which are pickles, without running what a pickle may ask for."""

from __future__ import annotations

import io
import os
import pickle
import pickletools
import sys
from typing import Any

import numpy as np

from .. import numpy  # noqa: F401 (a pickle can name only the modules that are imported)
from ..context import Context
from ..lr_scheduler import LRScheduler
from ..ndarray import NDArray
from .base import Optimizer

_OVERRIDE = "GLUEBALL_TRUST_PICKLES"
_BASES = (NDArray, Context, Optimizer, LRScheduler, np.dtype, np.number, np.bool_)
_BUILTINS = {"bytearray", "bytes", "complex", "dict", "float", "frozenset", "int", "list"}
_BUILTINS |= {"object", "range", "set", "slice", "tuple"}
# What plain data is made with, under the names of each protocol and each version of NumPy.
_PLAIN_DATA = {
    "builtins": _BUILTINS,
    "__builtin__": _BUILTINS,
    "_codecs": {"encode"},
    "collections": {"OrderedDict", "defaultdict", "deque"},
    "copyreg": {"_reconstructor"},
    "copy_reg": {"_reconstructor"},
    "numpy": {"ndarray"},
    "numpy.core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy.core.numeric": {"_frombuffer"},
    "numpy._core.numeric": {"_frombuffer"},
}


class _StatesUnpickler(pickle.Unpickler):
    def __init__(self, contents: bytes, receiver: Optimizer) -> None:
        super().__init__(io.BytesIO(contents))
        self._scheduler = getattr(receiver, "lr_scheduler", None)
        # A program's own optimizer or scheduler may keep objects of the classes beside it.
        homes = (getattr(part, "__module__", "") for part in (receiver, self._scheduler))
        self._own_modules = {
            home for home in homes if home.partition(".")[0] not in sys.stdlib_module_names
        }

    def find_class(self, module: str, name: str) -> Any:
        if name in _PLAIN_DATA.get(module, ()) or os.environ.get(_OVERRIDE) == "1":
            return super().find_class(module, name)
        found: Any = sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, "__dict__", {}).get(part)
        if found is not None and found is self._scheduler:  # a plain function
            return found
        if isinstance(found, type) and (
            issubclass(found, _BASES) or found.__module__ in self._own_modules
        ):
            return found
        raise pickle.UnpicklingError(
            f"they refer to {module}.{name}, which is not data, nor an optimizer or scheduler that "
            f"the program has imported. If you trust them to run code, set {_OVERRIDE}=1"
        )


def _check_sizes(contents: bytes) -> None:
    """The unpickler allocates by the lengths and memo places that it reads. This walk does not."""
    for operation, place, _ in pickletools.genops(contents):
        if operation.name.endswith("PUT") and place is not None and place > len(contents):
            raise pickle.UnpicklingError("the pickle is damaged")


def load_states(contents: bytes, receiver: Optimizer) -> Any:
    """Unpickles states that `receiver`, or the optimizer among them, is to go on from."""
    _check_sizes(contents)
    return _StatesUnpickler(contents, receiver).load()
