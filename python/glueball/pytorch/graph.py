"""What rules see of a graph, and add to the module that is being written."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mxnet import _core, autograd
from mxnet._network import ArrayType, Network
from mxnet.base import MXNetError, MXNetNotImplementedError
from mxnet.onnx.dimensions import Prober

from .program import Code, Statement, Value, call, literal

Key = tuple[int, int]  # a node's serial number, and which of its outputs
Weights = Mapping[str, Value | np.ndarray | None]  # by their names in a module


@dataclass
class Submodule:
    wish: str
    constructor: str
    weights: dict[str, Value | np.ndarray]
    frozen: tuple[str, ...]


@dataclass
class Graph:
    """Its tables are keyed by placeholders."""

    network: Network
    example: Mapping[str, ArrayType]
    statements: list[Statement] = field(default_factory=list)
    submodules: dict[str, Submodule] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, Value] = field(default_factory=dict)  # by name
    zeros: set[str] = field(default_factory=set)
    sorts: bool = False  # whether rounding can change the order of its results
    shared: dict[Any, Value] = field(default_factory=dict)
    _numbers: Any = field(default_factory=itertools.count)

    def new_value(self, shape: Any = (), dtype: Any = np.float32) -> Value:
        return Value(f"_{next(self._numbers)}", tuple(shape or ()), np.dtype(dtype))

    def is_parameter(self, x: Value) -> bool:
        return self.variables.get(x.placeholder) in self.network.parameters

    @functools.cached_property
    def places(self) -> dict[Key, int]:
        """Where each output of each node stands in a list of inner types."""
        return {key: i for i, key in enumerate(self.network.symbol._internals()._identities())}

    @functools.cached_property
    def prober(self) -> Prober:
        prober = Prober(self.network, self.example)
        axes = [(name, i) for name, x in self.example.items() for i in range(len(x.shape))]
        try:
            prober.vary(dict.fromkeys(axes), must_vary=False)
        except MXNetError:  # it takes only the example
            return Prober(self.network, self.example)
        return prober


@dataclass
class Layer:
    """One operator. A rule gives code for each result, or for its only one."""

    graph: Graph
    node: _core.SymbolGraph
    settings: Mapping[str, Any]
    results: list[Value]

    def __getitem__(self, name: str) -> Any:
        return self.settings[name]

    @property
    def name(self) -> str:
        return str(self.node._name()).removesuffix("_fwd")

    @property
    def result(self) -> Value:
        return self.results[0]

    @property
    def device(self) -> Code | None:
        return next((Code(f"{x}.device") for x in self.graph.inputs.values()), None)

    def require(self, *names: str, **wanted: Any) -> None:
        """Refuses other values than those `wanted`, and any of `names` that is set."""
        unwanted = [name for name in names if self.settings.get(name)]
        unwanted += [name for name, x in wanted.items() if self.settings.get(name, x) != x]
        if unwanted:
            raise MXNetNotImplementedError(
                f"there is no translation of {unwanted[0]}={self[unwanted[0]]}"
            )

    def assign(self, targets: Any, code: str) -> None:
        self.graph.statements.append(Statement(str(targets), code, self.name))

    def cast(self, code: Any, dtype: Any = None) -> Code:
        """By default to the result's dtype."""
        dtype = self.result.dtype if dtype is None else np.dtype(dtype)
        method = {"float32": "float", "int64": "long", "bool": "bool"}.get(dtype.name)
        return Code(f"({code}).{method}()" if method else f"({code}).to({literal(dtype)})")

    def has_parameters(self, *weights: Value | None) -> bool:
        return all(x is None or self.graph.is_parameter(x) for x in weights)

    def module(self, constructor: str, weights: Weights, frozen: tuple[str, ...] = ()) -> Value:
        """Layers with the same settings and parameters are one module."""
        given = {slot: x for slot, x in weights.items() if x is not None}
        variables = [x for x in given.values() if isinstance(x, Value)]
        if not self.has_parameters(*variables):
            raise MXNetNotImplementedError("its weights must be parameters, and are computed")
        if given and (dtype := next(iter(given.values())).dtype) != np.float32:
            constructor = call(f"{constructor}.to", dtype)
        wish = self.name
        if variables:
            own = self.graph.variables[variables[0].placeholder]
            wish = found[1] if (found := re.fullmatch(r"(.+)[_.](weight|gamma)", own)) else wish
        key: tuple[Any, ...] = (constructor, frozen, *variables)
        if arrays := [x.tobytes() for x in given.values() if isinstance(x, np.ndarray)]:
            # Rules make these from the second input.
            key += (*arrays, *self.node._children()._output(1)._input_names())
        if not given or key not in self.graph.shared:
            value = self.graph.shared[key] = self.graph.new_value()
            self.graph.submodules[value.placeholder] = Submodule(wish, constructor, given, frozen)
        return self.graph.shared[key]

    def known_input(self, index: int) -> np.ndarray:
        """The elements of an input that parameters alone decide."""
        symbol, parameters = self.node._children()._output(index), self.graph.network.parameters
        names = symbol._input_names()
        if not names or not all(name in parameters for name in names):
            raise MXNetNotImplementedError("its weights must follow from parameters alone")
        with autograd.pause():
            return _core.CompiledSymbol(symbol, names)([parameters[n] for n in names])[0].asnumpy()

    def open_extent(self, axis: int) -> int | Code:
        """An extent of the result that its users decide, as the batch of a first state is."""
        prober, place = self.graph.prober, self.graph.places[self.node._identities()[0]]
        extents = [point.types[place].shape[axis] for point in prober.points]
        if len(set(extents)) == 1:
            return extents[0]
        for number, dimension in enumerate(prober.dimensions):
            if extents == [point.extents[number] for point in prober.points]:
                name, input_axis = dimension.axes[0]
                return Code(f"{self.graph.inputs[name]}.shape[{input_axis}]")
        raise MXNetNotImplementedError(f"its axis {axis} follows no axis of an input")


Rule = Callable[..., Any]
