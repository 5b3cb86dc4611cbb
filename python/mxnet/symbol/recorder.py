"""Symbols from the operator calls that a program makes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .. import _core
from .._core import NDArray
from ..autograd import _latest
from ..base import MXNetTypeError, _as_list
from .base import Symbol
from .numpy import _Symbol


class Recorder:
    """A `with` scope that notes the operators which this thread calls. They run as usual.

    It follows hybridized blocks, indexing and writes in place. Whatever Python decides from shapes
    or values, as in a branch or with `asnumpy`, stays as it was decided. Arrays from elsewhere
    become variables: var0, var1... if they have gradients, and null0, null1... if not.
    """

    def __init__(self) -> None:
        self._native = _core.CallRecorder()

    def __enter__(self) -> Recorder:
        self._native.start()
        _latest.recorder = self
        return self

    def __exit__(self, *exception: object) -> None:
        self._native.stop()

    def name(self, array: NDArray, name: str) -> None:
        """Names the variable that stands for an array."""
        self._native.name(array, name)

    def has_made(self, array: NDArray) -> bool:
        """Whether the array is the result of a call that was noted."""
        return self._native.has_made(array)

    def graph(self, outputs: NDArray | Sequence[NDArray]) -> tuple[Symbol, dict[str, NDArray]]:
        """The symbol that gives these arrays, and the values of its variables by name."""
        arrays = list(_as_list(outputs))
        if not arrays or not all(isinstance(array, NDArray) for array in arrays):
            kinds = [type(array).__name__ for array in arrays]
            raise MXNetTypeError(f"expected MXNet arrays as the outputs, got {kinds}")
        graph, variables = self._native.recording_of(arrays)
        if isinstance(arrays[0], _core.ndarray):
            return _Symbol(graph), {name: array.as_np_ndarray() for name, array in variables}
        return Symbol(graph), dict(variables)


def trace_function(
    function: Callable[..., Any], *inputs: NDArray
) -> tuple[Symbol, dict[str, NDArray]]:
    """Calls a function or a Block under a `Recorder`. Returns its symbol, and the arrays it needs.

    The inputs are named data, or data0, data1... A Block's parameters keep their names. The arrays
    are those of all other variables.
    """
    names = ["data"] if len(inputs) == 1 else [f"data{i}" for i in range(len(inputs))]
    # Each is a handle of its own, in case one array is passed twice.
    inputs = tuple(array.detach() for array in inputs)
    outer = getattr(_latest, "recorder", None)
    with Recorder() as recorder:
        _latest.recorder = outer
        for array, name in zip(inputs, names):
            recorder.name(array, name)
        outputs = function(*inputs)
    if hasattr(function, "collect_params"):
        for name, parameter in function.collect_params().items():
            for array in parameter._data or ():
                recorder.name(array, name)
    symbol, arrays = recorder.graph(outputs)
    return symbol, {name: array for name, array in arrays.items() if name not in names}
