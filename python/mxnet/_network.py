"""A trained graph as it is deployed: which of its variables are fed, and what follows from them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import ndarray as nd
from ._core import SymbolGraph
from .base import MXNetError
from .symbol import Symbol
from .symbol.inference import is_complete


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
    """A variable is a parameter if it has an array, and otherwise a label or an input.

    Labels are known by their names. Output layers such as `SoftmaxOutput` take one, but only their
    gradients read it.
    """

    def __init__(self, symbol: Symbol, arrays: Mapping[str, Any]) -> None:
        self.symbol = symbol
        named = {key.removeprefix("arg:").removeprefix("aux:"): x for key, x in arrays.items()}
        self.variables = list(dict.fromkeys(symbol._input_names()))
        self.parameters = {
            name: _dense(named[name]) for name in self.variables if named.get(name) is not None
        }
        self.fed = [name for name in self.variables if name not in self.parameters]
        self.inputs = [name for name in self.fed if not name.endswith("label")]

    def missing_weights(self) -> list[str]:
        """The weights of layers that have no array."""
        flags = dict(zip(self.symbol._input_names(), self.symbol._weight_flags()))
        return [name for name in self.fed if flags[name]]

    def infer(
        self, given: Mapping[str, ArrayType], inner: bool = False
    ) -> tuple[dict[str, ArrayType], list[ArrayType]]:
        """What follows for each variable, and for the outputs; with `inner`, those of all nodes."""
        known = {name: ArrayType(x.shape, x.dtype) for name, x in self.parameters.items()}
        known.update(given)
        graph = self.symbol._internals() if inner else self.symbol
        variables, outputs = _infer(graph, known)
        # A language model flattens its labels, which hides that they are shaped like its tokens.
        labels = [name for name in self.fed if name not in self.inputs]
        hidden = [name for name in labels if not is_complete(variables[name].shape)]
        if hidden and self.inputs and is_complete(shape := variables[self.inputs[0]].shape):
            return _infer(graph, known | dict.fromkeys(hidden, ArrayType(shape, None)))
        return variables, outputs


def _infer(
    graph: SymbolGraph, known: Mapping[str, ArrayType]
) -> tuple[dict[str, ArrayType], list[ArrayType]]:
    names = graph._input_names()
    given = [known.get(name, (None, None)) for name in names]
    variables, outputs = graph._infer(given, True, True, np.float32)
    by_name = {name: ArrayType(*found) for name, found in zip(names, variables)}
    return by_name, [ArrayType(*found) for found in outputs]


def _dense(array: Any) -> nd.NDArray:
    if not isinstance(array, nd.NDArray):
        array = np.asarray(array)
        return nd.array(array, dtype=array.dtype)
    return array if array.stype == "default" else array.tostype("default")
