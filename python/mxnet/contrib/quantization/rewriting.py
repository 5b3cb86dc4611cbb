"""Puts rounding in front of a graph's layers, using only operators that MXNet has too."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy

from ... import _core
from ... import ndarray as nd
from ... import symbol as sym
from ...ndarray import NDArray
from .calibration import Ranges

_OPERATORS = {"Convolution", "FullyConnected"}
Entry = list[int]  # in JSON: a node's position, and which of its outputs


class _Nodes:
    """A graph's JSON as it is written."""

    def __init__(self) -> None:
        self.nodes: list[dict[str, Any]] = []

    def add(self, op: str, name: str, *inputs: Entry, **attributes: Any) -> Entry:
        attrs = {key: str(value) for key, value in attributes.items()}
        self.nodes.append({"op": op, "name": name, "inputs": inputs, "attrs": attrs})
        return [len(self.nodes) - 1, 0]

    def add_variable(self, name: str, like: NDArray) -> Entry:
        return self.add("null", name, __shape__=like.shape, __dtype__=_core.dtype_code(like.dtype))

    def add_weight(self, name: str, parts: Mapping[str, NDArray]) -> Entry:
        codes, step = (self.add_variable(*part) for part in parts.items())
        real = self.add("Cast", f"{name}_cast", codes, dtype="float32")
        return self.add("broadcast_mul", f"{name}_dequantize", real, step)

    def add_rounding(self, name: str, value: Entry, dtype: str, ranges: Ranges) -> Entry:
        settings: dict[str, Any] = {"out_type": dtype}
        if name in ranges:
            low, high = ranges[name]
            if dtype == "uint8" and low < 0:
                raise ValueError(
                    f"{name} goes down to {low:g}, which uint8 cannot hold: use "
                    "quantized_dtype='auto', or exclude the layers that read it"
                )
            settings |= {"min_calib_range": min(low, 0), "max_calib_range": high}
        codes, _ = self.add("_contrib_quantize_v2", f"{name}_quantize", value, **settings)
        outputs = ([codes, i] for i in range(3))
        return self.add("_contrib_dequantize", f"{name}_dequantize", *outputs, out_type="float32")


def _encoded(name: str, weight: NDArray, by_channel: bool) -> dict[str, NDArray]:
    """The codes of a weight, and the difference that one code makes."""
    axes = tuple(range(int(by_channel), weight.ndim))
    step = nd.maximum(weight.abs().max(axis=axes, keepdims=True), 1e-30) / 127
    return {f"{name}_quantize": (weight / step).round().astype("int8"), f"{name}_step": step}


class Layers:
    """The layers of a graph that are to be quantized: those whose float32 weights are given."""

    def __init__(
        self,
        graph: sym.Symbol,
        parameters: Mapping[str, NDArray],
        excluded_names: Sequence[str] | None,
        excluded_operators: Sequence[str] | None,
    ) -> None:
        text = graph.tojson()
        self._json = json.loads(text)
        self._parameters = parameters
        self.inputs: dict[str, sym.Symbol] = {}  # the values that the layers read, by name
        self._input_names: dict[int, str] = {}  # by the layer's position
        operators = _OPERATORS - set(excluded_operators or ())
        for position, node in enumerate(sym.load_json(text)._nodes()):
            if node._operator_name() not in operators or node._name() in (excluded_names or ()):
                continue
            data, weight, *_ = sym.Symbol(node._children())
            array = parameters.get(weight.list_outputs()[0])
            if array is not None and array.dtype == numpy.float32:
                name = self._input_names[position] = data.list_outputs()[0]
                self.inputs[name] = data

    def __len__(self) -> int:
        return len(self._input_names)

    def quantized(
        self, ranges: Ranges, dtype: str, by_channel: bool
    ) -> tuple[sym.Symbol, dict[str, NDArray]]:
        """The new graph, and its parameters."""
        new = _Nodes()
        parameters = dict(self._parameters)
        positions: list[int] = []
        rounded: dict[tuple[int, ...], Entry] = {}  # layers may share an input or a weight
        old = self._json["nodes"]
        for position, node in enumerate(old):
            inputs = [[positions[source], output] for source, output, _ in node["inputs"]]
            if position in self._input_names:
                data, weight = map(tuple, inputs[:2])
                if data not in rounded:
                    name = self._input_names[position]
                    rounded[data] = new.add_rounding(name, inputs[0], dtype, ranges)
                if weight not in rounded:
                    name = new.nodes[weight[0]]["name"]
                    parts = _encoded(name, parameters[name], by_channel)
                    parameters |= parts
                    rounded[weight] = new.add_weight(name, parts)
                inputs[:2] = rounded[data], rounded[weight]
            positions.append(len(new.nodes))
            new.nodes.append(node | {"inputs": inputs})
        heads = [[positions[source], output] for source, output, _ in self._json["heads"]]
        text = json.dumps({"nodes": new.nodes, "heads": heads, "attrs": self._json["attrs"]})
        graph = sym.load_json(text)
        return graph, {name: parameters[name] for name in graph.list_inputs() if name in parameters}
