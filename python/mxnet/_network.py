"""The engine's view of a trained graph, by name. src/api/network.h has the rules."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _core
from . import ndarray as nd
from .base import MXNetError
from .symbol import Symbol


class ArrayType(NamedTuple):
    """None stands for an unknown shape or dtype, and -1 for an unknown extent."""

    shape: Any
    dtype: Any


def load_parameters(path: str | os.PathLike[str]) -> dict[str, Any]:
    stored = nd.load(path)
    if stored and not isinstance(stored, dict):
        raise MXNetError(f"the arrays in {os.fspath(path)} have no names, so they fit no graph")
    return stored or {}


class Network:
    """A variable is among the `parameters` if it has an array, and otherwise it is `fed`.

    Those that are fed and are no labels are the `inputs`. `layers` replace the symbol's outputs.
    """

    def __init__(
        self, symbol: Symbol, arrays: Mapping[str, Any], layers: Sequence[str] = ()
    ) -> None:
        self._native = _core.Network(symbol, dict(arrays), layers)
        self.symbol = Symbol(self._native.symbol()) if layers else symbol
        self._rows = rows = self._native.variables()
        self.variables = [name for name, *_ in rows]
        self.parameters = {name: array for name, array, *_ in rows if array is not None}
        self.fed = [name for name in self.variables if name not in self.parameters]
        self.inputs = [name for name, array, _, is_label in rows if array is None and not is_label]

    def missing_weights(self) -> list[str]:
        """The weights of layers that have no array."""
        return [name for name, _, is_missing, _ in self._rows if is_missing]

    def infer(
        self, given: Mapping[str, ArrayType], inner: bool = False
    ) -> tuple[dict[str, ArrayType], list[ArrayType]]:
        """What follows for each variable, and for the outputs; with `inner`, those of all nodes."""
        variables, outputs = (
            map(ArrayType._make, x) for x in self._native.infer(dict(given), inner)
        )
        return dict(zip(self.variables, variables)), list(outputs)
