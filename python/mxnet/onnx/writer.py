"""Names the values of a translated graph, and makes ONNX's messages of it."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._core import Formula
from .._network import Network
from ..base import MXNetError, MXNetNotImplementedError
from .builder import DEFAULT_OPSET, Node, Size, Value
from .dimensions import Dimension
from .translator import Translator, tensor_name

_MOST_BYTES = onnx.checker.MAXIMUM_PROTOBUF


class _Names:
    """Gives each value a name of its own. The first to ask for a name gets it as it is."""

    def __init__(self) -> None:
        self.of: dict[int, str] = {}
        self._taken = {""}
        self._counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def give(self, number: int, wish: str) -> None:
        if number not in self.of:
            name = wish
            while name in self._taken:
                name = f"{wish}_{next(self._counters[wish])}"
            self._taken.add(name)
            self.of[number] = name


def _needed(nodes: list[Node], outputs: list[Value]) -> tuple[list[Node], set[int | None]]:
    used: set[int | None] = {value.number for value in outputs}
    kept = []
    for node in reversed(nodes):
        if used.intersection(node.outputs):
            used.update(node.inputs)
            kept.append(node)
    return kept[::-1], used


def _distinct_outputs(translator: Translator) -> list[Value]:
    """Each output of an ONNX graph is the result of a node, and of no other output's."""
    graph = translator.graph
    free = {number for node in graph.nodes for number in node.outputs}
    outputs = []
    for value in translator.outputs:
        if value.number in free:
            free.remove(value.number)
        else:
            copy = graph.new_value(value.dtype).shaped(value.shape)
            graph.nodes.append(Node("Identity", [value.number], [copy.number], {}, "output"))
            value = copy
        outputs.append(value)
    return outputs


def _attribute(setting: Any) -> Any:
    return helper.np_dtype_to_tensor_dtype(setting) if isinstance(setting, np.dtype) else setting


def to_message(
    network: Network, translator: Translator, inputs: list[str], dimensions: list[Dimension]
) -> onnx.ModelProto:
    graph, outputs = translator.graph, _distinct_outputs(translator)
    nodes, used = _needed(graph.nodes, outputs)
    arrays = {number: x for number, x in graph.constants.items() if number in used}
    names = _Names()
    for name, value in translator.variables.items():
        if name in inputs or value.number in used:
            names.give(value.number, name)
        if name in network.parameters and value.number in used:
            arrays[value.number] = network.parameters[name].asnumpy()
        elif name not in inputs and value.number in used:
            raise MXNetError(f"the outputs depend on '{name}', so in_shapes needs its shape too")
    if (size := sum(array.nbytes for array in arrays.values())) > _MOST_BYTES:
        raise MXNetError(f"the parameters take {size / 2**30:.1f} GiB, but an ONNX file holds 2")
    for value, name in zip(outputs, network.symbol._output_names()):
        names.give(value.number, tensor_name(name))
    for node in nodes:
        for number in node.outputs:
            names.give(number, graph.names.get(number, f"{node.scope}/{node.op}"))
    for number in arrays:
        names.give(number, graph.names[number])
    extent_names: dict[Size, str] = {Formula.named(i, 1): str(d) for i, d in enumerate(dimensions)}

    def described(value: Value) -> onnx.ValueInfoProto:
        shape = [n if isinstance(n, int) else extent_names.get(n) for n in value.shape]
        return helper.make_tensor_value_info(names.of[value.number], _attribute(value.dtype), shape)

    def message(node: Node) -> onnx.NodeProto:
        read = ["" if number is None else names.of[number] for number in node.inputs]
        made = [names.of[number] for number in node.outputs]
        attributes = {name: _attribute(setting) for name, setting in node.attributes.items()}
        return helper.make_node(node.op, read, made, made[0], **attributes)

    opsets = [helper.make_opsetid("", graph.opset)]
    model = helper.make_model(
        helper.make_graph(
            [message(node) for node in nodes],
            network.symbol._name() or "graph",
            [described(translator.variables[name]) for name in inputs],
            [described(value) for value in outputs],
        ),
        producer_name="glueball",
        ir_version=helper.find_min_ir_version_for(opsets),  # so that old runtimes load the file
        opset_imports=opsets,
    )
    model.graph.initializer.extend(
        numpy_helper.from_array(array, names.of[number]) for number, array in arrays.items()
    )
    if graph.opset < DEFAULT_OPSET:
        _require_valid(model, graph.opset)
    return model


def _require_valid(model: onnx.ModelProto, opset: int) -> None:
    """Old operator sets lack some of the attributes and dtypes that the rules use."""
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise MXNetNotImplementedError(
            f"cannot export to operator set {opset}, so choose {DEFAULT_OPSET} or later: {error}"
        ) from None
