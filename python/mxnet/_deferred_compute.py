"""MXNet 2.0's way to make a symbol of eager calls, on top of `mx.sym.Recorder`.

The calls are not deferred: they run at once, and are noted.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from . import _core
from .base import MXNetError, MXNetTypeError, _as_list
from .symbol import Recorder, Symbol


class _Session(threading.local):
    def __init__(self) -> None:
        self.recorder = Recorder()
        self.is_open = False
        self.arrays: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.names: dict[int, str] = {}  # by the ids that `arrays` has

    def start_afresh(self) -> None:
        """Lets go of the calls so far, and of the arrays that they read."""
        self.names = {key: self.names[key] for key in self.arrays}
        if not self.is_open:
            self.recorder = Recorder()


_session = _Session()


def is_deferred_compute() -> bool:
    """Whether this thread's calls are noted, here or because a hybridized block is traced."""
    return _core.is_recording_calls()


def set_deferred_compute(state: bool) -> bool:
    """Starts or stops noting calls, and returns whether they were. A block's trace never stops."""
    was_on = is_deferred_compute()
    if state and not was_on:
        _session.recorder._native.start()
        _session.is_open = True
    elif not state and _session.is_open:
        _session.recorder._native.stop()
        _session.is_open = False
    return was_on


@contextlib.contextmanager
def context(state: bool = True) -> Iterator[None]:
    """A `with` scope of `set_deferred_compute`."""
    previous = set_deferred_compute(state)
    try:
        yield
    finally:
        set_deferred_compute(previous)


def set_variable(arrays: Any, variables: Any) -> None:
    """Says which variables stand for these arrays. Outside `context`, it begins a new graph."""
    pairs = list(zip(_as_list(arrays), _as_list(variables), strict=True))
    for array, variable in pairs:
        if id(array) in _session.arrays:
            name = _session.names[id(array)]
            raise MXNetError(f"the array for {variable.name!r} is already the variable {name!r}")
    for array, variable in pairs:
        _session.arrays[id(array)], _session.names[id(array)] = array, variable.name
    _session.start_afresh()


def clear(arrays: Any) -> None:
    """Undoes `set_variable`."""
    for array in _as_list(arrays):
        _session.arrays.pop(id(array), None)
    _session.start_afresh()


def get_symbol(output_arrays: Any, *, sym_cls: Callable[[Any], Any] = Symbol) -> Any:
    """The graph from the arrays of `set_variable` to these."""
    for key, array in _session.arrays.items():
        _session.recorder.name(array, _session.names[key])
    graph, variables = _session.recorder.graph(output_arrays)
    if strangers := [
        x.shape for name, x in variables.items() if name not in _session.names.values()
    ]:
        raise MXNetTypeError(
            f"get_symbol: the calls read arrays of the shapes {strangers}, for which set_variable "
            "has named no variables"
        )
    return sym_cls(graph)
