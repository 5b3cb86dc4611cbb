"""Reading saved optimizer states, which are pickles, without running what a pickle may ask for.

Besides data, a pickle may name whatever the receiving optimizer holds, since the program has put it
there. But it may call only what pickling that optimizer would. A rehearsal with dummies sees to it.
"""

from __future__ import annotations

import copyreg
import io
import os
import pickle
import pickletools
import sys
import types
from collections.abc import Iterator
from functools import cached_property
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
    "argparse": {"Namespace"},
    "collections": {"Counter", "OrderedDict", "defaultdict", "deque"},
    "datetime": {"date", "datetime", "timedelta", "timezone"},
    "functools": {"partial"},
    "types": {"SimpleNamespace"},
    "copyreg": {"_reconstructor"},
    "copy_reg": {"_reconstructor"},
    "numpy": {"ndarray"},
    "numpy.core.multiarray": {"_reconstruct", "scalar"},
    "numpy._core.multiarray": {"_reconstruct", "scalar"},
    "numpy.core.numeric": {"_frombuffer"},
    "numpy._core.numeric": {"_frombuffer"},
}


class _Holdings(pickle.Pickler):
    """What a pickle of `holder` would name, by identity."""

    def __init__(self, holder: Any) -> None:
        super().__init__(io.BytesIO())
        self.named: dict[int, Any] = {}
        self.called: set[int] = set()
        self.attributes: set[str] = set()  # bound methods are pickled as calls of `getattr`
        self.dump(holder)

    def reducer_override(self, value: Any) -> Any:
        nothing = (tuple, ())
        if value is tuple:
            return NotImplemented
        self.named[id(value)] = value
        if isinstance(value, type | types.FunctionType | NDArray):
            return nothing
        reduce = copyreg.dispatch_table.get(type(value))
        try:
            recipe = reduce(value) if reduce else value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
        except (TypeError, pickle.PicklingError):  # it cannot have been saved either
            return nothing
        if isinstance(recipe, str):
            return nothing
        maker, arguments, *rest = recipe
        self.named[id(maker)] = maker
        self.called.add(id(maker))
        if maker is getattr:
            self.attributes.add(arguments[1])
        # Only the walk matters: this pickle is never read.
        return (*nothing, [arguments, *(list(x) if isinstance(x, Iterator) else x for x in rest)])


class _Dummy(dict[Any, Any]):
    """Stands for a class, a function or an object. It takes any contents, but cannot be called."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *arguments: Any) -> None:
        raise pickle.UnpicklingError("they call what the optimizer or its scheduler only refers to")

    __call__ = __init__

    def extend(self, contents: Any) -> None:
        pass

    __setstate__ = append = extend


class _Reader:
    def __init__(self, receiver: Optimizer) -> None:
        self._receiver = receiver
        self.has_given_dummies = False
        # A program's own optimizer or scheduler may keep objects of the classes beside it.
        parts = (receiver, getattr(receiver, "lr_scheduler", None))
        homes = (getattr(part, "__module__", None) or "" for part in parts)
        self._own_modules = {
            home for home in homes if home.partition(".")[0] not in sys.stdlib_module_names
        }

    @cached_property
    def _holdings(self) -> _Holdings:
        return _Holdings(self._receiver)

    def read(self, contents: bytes, is_rehearsal: bool) -> list[Any]:
        """The pickles that follow one another in `contents`."""
        find = self._find

        class Unpickler(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                if name in _PLAIN_DATA.get(module, ()) or os.environ.get(_OVERRIDE) == "1":
                    return super().find_class(module, name)
                return find(module, name, is_rehearsal)

        stream, loaded = io.BytesIO(contents), list[Any]()
        while not loaded or (len(loaded) < 2 and contents.startswith(pickle.PROTO, stream.tell())):
            start = stream.tell()
            _check_sizes(stream, len(contents))
            loaded.append(Unpickler(io.BytesIO(contents[start : stream.tell()])).load())
        return loaded

    def _find(self, module: str, name: str, is_rehearsal: bool) -> Any:
        found: Any = sys.modules.get(module)
        for part in name.split("."):
            found = getattr(found, "__dict__", {}).get(part)
            found = found.__func__ if isinstance(found, staticmethod) else found
        if isinstance(found, type) and (
            issubclass(found, _BASES) or found.__module__ in self._own_modules
        ):
            return found
        if id(found) not in self._holdings.named:
            raise pickle.UnpicklingError(
                f"they refer to {module}.{name}, which is not data, nor an optimizer or scheduler "
                "that the program has imported, nor held by the optimizer that is loading them. "
                f"Give it the scheduler that was saved, or to let them run code, set {_OVERRIDE}=1"
            )
        if not is_rehearsal:
            return found
        self.has_given_dummies = True
        if id(found) not in self._holdings.called:
            return _Dummy

        def make_dummy(*arguments: Any) -> _Dummy:
            if found is getattr and arguments[1] not in self._holdings.attributes:
                raise pickle.UnpicklingError(f"they ask for the attribute {arguments[1]!r}")
            return _Dummy.__new__(_Dummy)

        return make_dummy


def _check_sizes(stream: io.BytesIO, length: int) -> None:
    """The unpickler allocates by the lengths and memo places that it reads. This walk does not."""
    for operation, place, _ in pickletools.genops(stream):
        if operation.name.endswith("PUT") and place is not None and place > length:
            raise pickle.UnpicklingError("the pickle is damaged")


def load_states(contents: bytes, receiver: Optimizer) -> tuple[Any, Any]:
    """Unpickles what `receiver` is to go on from: the states, and any progress after them."""
    reader = _Reader(receiver)
    loaded = reader.read(contents, is_rehearsal=True)
    if reader.has_given_dummies:
        loaded = reader.read(contents, is_rehearsal=False)
    return loaded[0], loaded[1] if len(loaded) > 1 else {}
