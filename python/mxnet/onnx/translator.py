"""Walks a symbol, and adds each of its operators to an ONNX graph."""

from __future__ import annotations

import functools
import logging
import re
from typing import Any, NamedTuple

import numpy as np

from .. import _core, autograd
from .._network import ArrayType, Network
from ..base import MXNetError, MXNetNotImplementedError, printable
from ..symbol.inference import is_complete
from . import layers, primitives, quantization
from .builder import Builder, DependsOnSize, Shape, Size, Value
from .dimensions import Prober
from .extents import Extents

Key = tuple[int, int]  # a node's serial number, and which of its outputs

_LAYER_RULES = layers.RULES | quantization.RULES


class _Lowered(NamedTuple):
    """An operator over named sizes: see `SizedGraph` in `src/plan/sizes/carry.h`."""

    input_shapes: list[Shape]
    output_shapes: list[Shape] | None
    obstacle: tuple[str, Size] | None
    steps: list[Any]
    outputs: list[int]


def _lower(
    node: _core.SymbolGraph, types: list[Any], created: Shape, points: list[list[int]]
) -> _Lowered:
    return _Lowered(*_core.lower_operator(node, types, created, points, set(primitives.RULES)))


def _has_narrow_node(kind: str, dtype: Any, sources: list[Value]) -> bool:
    """A CPU widens float16, and products of 8-bit codes decompose into float64. ONNX need not."""
    if all(x.dtype == np.float16 for x in sources):
        return kind in ("convolution", "convolution_input_gradient", "matmul", "pool")
    are_codes = len(sources) == 2 and all(map(primitives.is_code, sources))
    return are_codes and dtype == np.float64 and kind in ("convolution", "matmul")


def tensor_name(output_name: str) -> str:
    """MXNet names a tensor after its node, with a number if that has several outputs."""
    for number, suffix in enumerate(("_state_output", "_statecell_output"), 1):
        if output_name.endswith(suffix):
            return f"{output_name.removesuffix(suffix)}{number}"
    return re.sub(r"_output(\d*)$", r"\1", output_name)


class Translator:
    def __init__(
        self, network: Network, prober: Prober, inputs: list[str], opset: int, verbose: bool
    ) -> None:
        self.graph = Builder(opset)
        self.variables: dict[str, Value] = {}
        self._network = network
        self._prober = prober
        self._extents = Extents(prober)
        self._values: dict[Key, Value] = {}
        self._places = {key: i for i, key in enumerate(network.symbol._internals()._identities())}
        nodes = network.symbol._nodes()
        for node in nodes:
            if node._operator_name() == "null":
                self._add_variable(node)
        for name in inputs:
            self.graph.learn_extents(self.variables[name])
        self._lasting_extents = self.graph.extents
        self._add_operators([node for node in nodes if node._operator_name() != "null"], verbose)
        self.outputs = [self._values[key] for key in network.symbol._identities()]

    def _types(self, key: Key) -> list[ArrayType]:
        return [point.types[self._places[key]] for point in self._prober.points]

    def _shapes(self, key: Key) -> list[Any]:
        return [found.shape for found in self._types(key)]

    def _add_variable(self, node: _core.SymbolGraph) -> None:
        name, key = str(node._name()), node._identities()[0]
        if not all(map(is_complete, self._shapes(key))):
            raise MXNetError(f"cannot export to ONNX: nothing decides the shape of '{name}'")
        if name not in self.variables:
            value = self.graph.new_value(self._types(key)[0].dtype, name)
            self.variables[name] = value.shaped(self._extents.name(self._shapes(key)))
        self._values[key] = self.variables[name]

    def _add_operators(self, nodes: list[_core.SymbolGraph], verbose: bool) -> None:
        """An array whose users decide its shape waits until another has shown those extents."""
        while nodes:
            waiting = []
            for node in nodes:
                if self._is_ready(node):
                    self._add_operator(node, verbose)
                else:
                    waiting.append(node)
            if len(waiting) == len(nodes):
                self._add_operator(waiting.pop(0), verbose)
            nodes = waiting

    def _is_ready(self, node: _core.SymbolGraph) -> bool:
        if operands := node._children()._identities():
            return all(key in self._values for key in operands)
        shapes = self._shapes(node._identities()[0])
        return all(map(is_complete, shapes)) and self._extents.are_known(shapes)

    def _add_operator(self, node: _core.SymbolGraph, verbose: bool) -> None:
        self.graph.scope = str(node._name())
        self.graph.extents = dict(self._lasting_extents)
        inputs = [self._values[key] for key in node._children()._identities()]
        if verbose:
            logging.info(
                "Exporting %s '%s'", printable(node._operator_name()), printable(node._name())
            )
        try:
            keys = [*node._identities(), *node._children()._identities()]
            if any(np.dtype(self._types(key)[0].dtype).names for key in keys):
                raise MXNetNotImplementedError("there is no translation of bfloat16")
            outputs = self._translate(node, inputs)
            for key, value in zip(node._identities(), outputs):
                self._extents.check(value.shape, self._shapes(key), [x.shape for x in inputs])
        except MXNetNotImplementedError as error:
            raise MXNetNotImplementedError(
                f"cannot export the operator {node._operator_name()} (node '{node._name()}') to "
                f"ONNX: {error}{self._advice(error)}"
            ) from None
        for key, name, value in zip(node._identities(), node._output_names(), outputs):
            self.graph.names.setdefault(value.number, tensor_name(name))
            self._values[key] = self._with_short_formulas(value)

    def _advice(self, error: Exception) -> str:
        if not isinstance(error, DependsOnSize):
            return ""
        names = " or ".join(f"'{d}'" for d in self._extents.dimensions_of(error.causes))
        return f"; give {names or 'that one'} a fixed size"

    def _with_short_formulas(self, value: Value) -> Value:
        shape = self._extents.shorten(value.shape)
        for axis, extent in enumerate(shape):
            if isinstance(extent, _core.Formula) and extent != value.shape[axis]:
                self._lasting_extents.setdefault(extent, (value, axis))
        # An array whose users decide its shape may have these extents too.
        self._extents.learn(shape)
        return value.shaped(shape)

    def _translate(self, node: _core.SymbolGraph, inputs: list[Value]) -> list[Value]:
        created: Shape = ()
        if not inputs:
            shapes = self._shapes(node._identities()[0])
            if not all(map(is_complete, shapes)):
                raise MXNetNotImplementedError("nothing decides its shape")
            created = self._extents.name(shapes)
        types = [(x.shape, x.dtype) for x in inputs]
        lowered = _lower(node, types, created, self._extents.samples)
        for value in inputs:
            self.graph.learn_extents(value)
        inputs = [x.shaped(shape) for x, shape in zip(inputs, lowered.input_shapes)]
        if outputs := self._from_layer_rule(node, inputs, lowered.output_shapes):
            return outputs
        if lowered.obstacle is not None:
            self._check_steps_at_fixed_sizes(node)
            raise DependsOnSize(*lowered.obstacle)
        return self._from_primitives(node, inputs, lowered)

    def _check_steps_at_fixed_sizes(self, node: _core.SymbolGraph) -> None:
        """Raises for a step without a rule, which a fixed size would not cure."""
        types = [tuple(self._types(key)[0]) for key in node._children()._identities()]
        if types and node._operator_name() not in layers.RULES:
            for kind, fields, *_ in _lower(node, types, (), [[]]).steps:
                primitives.settings_for_rule(kind, fields)

    def _from_layer_rule(
        self, node: _core.SymbolGraph, inputs: list[Value], shapes: list[Shape] | None
    ) -> layers.Outputs:
        rule = _LAYER_RULES.get(str(node._operator_name()))
        if rule is None or shapes is None:
            return None
        known_input = functools.partial(self._evaluate, node._children())
        layer = layers.Layer(self.graph, _core.operator_settings(node), shapes, known_input)
        outputs = rule(layer, *inputs)
        return outputs and [value.shaped(shape) for value, shape in zip(outputs, shapes)]

    def _evaluate(self, group: _core.SymbolGraph, index: int) -> np.ndarray | None:
        symbol, parameters = group._output(index), self._network.parameters
        names = symbol._input_names()
        if not names or not all(name in parameters for name in names):
            return None
        with autograd.pause():
            return _core.CompiledSymbol(symbol, names)([parameters[n] for n in names])[0].asnumpy()

    def _from_primitives(
        self, node: _core.SymbolGraph, inputs: list[Value], lowered: _Lowered
    ) -> list[Value]:
        operator_settings = _core.operator_settings(node)
        values = list(inputs)
        narrow: dict[int, Value] = {}  # the sources of the values that this operator has widened
        for kind, fields, numbers, results in lowered.steps:
            settings = primitives.settings_for_rule(kind, fields)
            ((shape, dtype),) = results
            operands = [values[number] for number in numbers]
            if kind == "copy" and operands[0].shape == shape:
                narrow[len(values)] = operands[0]
            if all(number in narrow for number in numbers):
                sources = [narrow[number] for number in numbers]
                operands = sources if _has_narrow_node(kind, dtype, sources) else operands
            step = primitives.Step(self.graph, settings, shape, np.dtype(dtype), operator_settings)
            result = primitives.RULES[kind](step, *operands)
            values.append(self.graph.cast(result.shaped(shape), dtype))
            self.graph.learn_extents(values[-1])
        return [values[number] for number in lowered.outputs]
