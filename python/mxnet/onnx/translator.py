"""Walks a symbol, and adds each of its operators to an ONNX graph."""

from __future__ import annotations

import functools
import logging
import re
from typing import Any

import numpy as np

from .. import _core, autograd
from .._network import ArrayType, Network
from ..base import MXNetError, MXNetNotImplementedError
from ..symbol.inference import is_complete
from . import layers, primitives
from .builder import Builder, Value
from .probes import Prober
from .sizes import DependsOnSize, Shape, merge

Key = tuple[int, int]  # a node's serial number, and which of its outputs

# A CPU widens float16 for these, but the runtimes that such a model is meant for need not.
_HAVE_HALF_KERNELS = ("convolution", "convolution_input_gradient", "matmul", "pool")


def tensor_name(output_name: str) -> str:
    """MXNet names a tensor after its node, with a number if that has several outputs."""
    for number, suffix in enumerate(("_state_output", "_statecell_output"), 1):
        if output_name.endswith(suffix):
            return f"{output_name.removesuffix(suffix)}{number}"
    return re.sub(r"_output(\d*)$", r"\1", output_name)


class Translator:
    def __init__(self, network: Network, prober: Prober, inputs: list[str], verbose: bool) -> None:
        self.graph = Builder()
        self.variables: dict[str, Value] = {}
        self._network = network
        self._prober = prober
        self._values: dict[Key, Value] = {}
        self._places = {key: i for i, key in enumerate(network.symbol._internals()._identities())}
        nodes = network.symbol._nodes()
        for node in nodes:
            if node._operator_name() == "null":
                self._add_variable(node)
        for name in inputs:
            self.graph.learn_extents(self.variables[name])
        input_extents = self.graph.extents
        for node in nodes:
            if node._operator_name() != "null":
                self.graph.extents = dict(input_extents)
                self._add_operator(node, verbose)
        self.outputs = [self._values[key] for key in network.symbol._identities()]

    def _types(self, key: Key) -> list[ArrayType]:
        return [types[self._places[key]] for types in self._prober.types]

    def _add_variable(self, node: _core.SymbolGraph) -> None:
        name, key = str(node._name()), node._identities()[0]
        types = self._types(key)
        if not all(is_complete(found.shape) for found in types):
            raise MXNetError(f"cannot export to ONNX: nothing decides the shape of '{name}'")
        if name not in self.variables:
            shape = merge([found.shape for found in types])
            self.variables[name] = self.graph.new_value(types[0].dtype, name).shaped(shape)
        self._values[key] = self.variables[name]

    def _add_operator(self, node: _core.SymbolGraph, verbose: bool) -> None:
        self.graph.scope = str(node._name())
        inputs = [self._values[key] for key in node._children()._identities()]
        for value in inputs:
            self.graph.learn_extents(value)
        if verbose:
            logging.info("Exporting %s '%s'", node._operator_name(), node._name())
        try:
            keys = [*node._identities(), *node._children()._identities()]
            if any(np.dtype(self._types(key)[0].dtype).names for key in keys):
                raise MXNetNotImplementedError("there is no translation of bfloat16")
            outputs = self._from_layer_rule(node, inputs) or self._from_primitives(node, inputs)
            # The example may have extents of 1, which no probe has.
            for key, value in zip(node._identities(), outputs):
                if len(self._prober.example_types[self._places[key]].shape) != len(value.shape):
                    raise DependsOnSize("the rank of its result")
        except MXNetNotImplementedError as error:
            advice = "; give that one a fixed size" if isinstance(error, DependsOnSize) else ""
            raise MXNetNotImplementedError(
                f"cannot export the operator {node._operator_name()} (node '{node._name()}') to "
                f"ONNX: {error}{advice}"
            ) from None
        for key, name, value in zip(node._identities(), node._output_names(), outputs):
            self.graph.names.setdefault(value.number, tensor_name(name))
            self._values[key] = value

    def _from_layer_rule(self, node: _core.SymbolGraph, inputs: list[Value]) -> layers.Outputs:
        rule = layers.RULES.get(str(node._operator_name()))
        if rule is None:
            return None
        shapes: list[Shape] = [
            merge([found.shape for found in self._types(key)]) for key in node._identities()
        ]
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

    def _lower(self, node: _core.SymbolGraph) -> Any:
        """The node's steps and outputs, in which sizes may vary."""
        keys = [node._identities()[0], *node._children()._identities()]
        probes = list(zip(*(self._types(key) for key in keys)))
        lowered: dict[Any, Any] = {}
        for probe in dict.fromkeys(probes):
            result, *operands = probe
            shape = result.shape if is_complete(result.shape) else ()
            if not operands and not is_complete(result.shape):
                raise MXNetNotImplementedError("nothing decides its shape")
            steps, outputs = _core.lower_operator(node, operands, shape)
            steps = [
                (kind, primitives.settings_for_rule(kind, fields), *rest)
                for kind, fields, *rest in steps
            ]
            lowered[probe] = steps, outputs
            if len(steps) != len(lowered[probes[0]][0]):
                raise DependsOnSize("the number of its steps")
        return lowered[probes[0]] if len(lowered) == 1 else merge([lowered[p] for p in probes])

    def _from_primitives(self, node: _core.SymbolGraph, inputs: list[Value]) -> list[Value]:
        steps, outputs = self._lower(node)
        operator_settings = _core.operator_settings(node)
        values = list(inputs)

        def numbered(numbers: Any) -> list[Value]:
            if not all(isinstance(number, int) for number in numbers):
                raise DependsOnSize("what it computes")
            return [values[number] for number in numbers]

        halves: dict[int, Value] = {}  # the float16 values that this operator has widened
        for kind, settings, numbers, ((shape, dtype),) in steps:
            operands = numbered(numbers)
            if kind == "copy" and operands[0].dtype == np.float16:
                halves[len(values)] = operands[0]
            if kind in _HAVE_HALF_KERNELS and all(number in halves for number in numbers):
                operands = [halves[number] for number in numbers]
            step = primitives.Step(self.graph, settings, shape, np.dtype(dtype), operator_settings)
            result = primitives.RULES[kind](step, *operands)
            values.append(self.graph.cast(result.shaped(shape), dtype))
            self.graph.learn_extents(values[-1])
        return numbered(outputs)
