"""Turns an exported symbol into a function made of another framework's operators."""

from __future__ import annotations

import ast
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Node = dict[str, Any]
# Takes a node's attributes and `in_place` (whether it may overwrite its input), and
# returns the function of its inputs.
Translation = Callable[..., Callable[..., Any]]


def load_weights(folder: Path) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each weight's name and value, and whether it is learned."""
    for key, array in np.load(folder / "weights.npz").items():
        yield key[4:], array, key.startswith("arg:")


def resolve_reshape(shape: tuple[int, ...], codes: tuple[int, ...]) -> list[int]:
    extents, remaining, result = list(shape), list(codes), []
    while remaining:
        code, extent = remaining.pop(0), extents.pop(0) if extents else 1
        if code == -3:
            result.append(extent * extents.pop(0))
        elif code == -4:
            result += [remaining.pop(0), remaining.pop(0)]
        else:
            result.append(extent if code == 0 else code)
    return result


def axis_slice(axis: int, begin: int, end: int | None, **_: Any) -> Callable[[Any], Any]:
    index = (*[slice(None)] * axis, slice(begin, end))
    return lambda x: x[index]


def _identity(**_: Any) -> Callable[[Any], Any]:
    return lambda x: x


# Spelled alike in every framework.
COMMON: dict[str, Translation] = {
    "elemwise_add": lambda **_: lambda a, b: a + b,
    "_mul_scalar": lambda scalar, **_: lambda x: x * scalar,
    "_div_scalar": lambda scalar, **_: lambda x: x / scalar,
    "_minus_scalar": lambda scalar, **_: lambda x: x - scalar,
    "Flatten": lambda **_: lambda x: x.reshape(x.shape[0], -1),
    "Reshape": lambda shape, **_: lambda x: x.reshape(resolve_reshape(x.shape, shape)),
    "SwapAxis": lambda dim1, dim2, **_: lambda x: x.swapaxes(dim1, dim2),
    "slice_axis": axis_slice,
    "Dropout": _identity,
}


def _attributes(node: Node) -> dict[str, Any]:
    def parse(text: str) -> Any:
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError):
            return text

    return {key: parse(text) for key, text in node.get("attrs", {}).items()}


def _use_fused_operators(nodes: list[Node]) -> None:
    """Gives other frameworks the ReLU6, attention and LSTM that their users would call."""

    def source(node: Node, position: int = 0) -> Node:
        return nodes[node["inputs"][position][0]]

    positions = {node["name"]: position for position, node in enumerate(nodes)}
    for node in nodes:
        if node["op"] == "_minimum_scalar" and source(node)["op"] == "_maximum_scalar":
            bounds = {"a_min": source(node)["attrs"]["scalar"], "a_max": node["attrs"]["scalar"]}
            node.update(op="clip", attrs=bounds, inputs=source(node)["inputs"])
        elif node["op"] == "batch_dot" and source(node)["op"] == "softmax":
            scaling = source(source(node))
            inputs = [*source(scaling)["inputs"], node["inputs"][1]]
            node.update(op="attention", attrs=scaling["attrs"], inputs=inputs)
        elif node["op"] == "RNN":
            suffixes = [
                f"l{layer}_{matrix}_{kind}"
                for layer in range(int(node["attrs"]["num_layers"]))
                for kind in ("weight", "bias")
                for matrix in ("i2h", "h2h")
            ]
            weights = [
                [at, 0] for end in suffixes for n, at in positions.items() if n.endswith(end)
            ]
            node.update(op="lstm", inputs=[node["inputs"][0], *weights])


def translate(folder: Path, operators: dict[str, Translation]) -> Callable[..., list[Any]]:
    """Returns `function(weights, data)`: straight-line code, as light as a hand-written module."""
    graph = json.loads((folder / "model-symbol.json").read_text())
    nodes, heads = graph["nodes"], [head[0] for head in graph["heads"]]
    _use_fused_operators(nodes)

    needed, scope, lines = set(heads), {}, []
    for position, node in reversed(list(enumerate(nodes))):
        if position not in needed:
            continue
        inputs = [entry[0] for entry in node["inputs"]]
        last_reads = sorted(set(inputs) - needed)
        needed.update(inputs)
        if node["op"] == "null":
            value = "data" if node["name"] == "data" else f"weights[{node['name']!r}]"
        else:
            attributes = {**_attributes(node), "in_place": inputs[0] in last_reads}
            scope[f"f{position}"] = {**COMMON, **operators}[node["op"]](**attributes)
            value = f"f{position}({', '.join(f'v{i}' for i in inputs)})"
        lines.append(f"v{position} = {value}" + "".join(f"; del v{i}" for i in last_reads))
    body = [*reversed(lines), f"return [{', '.join(f'v{head}' for head in heads)}]"]
    exec("def function(weights, data):\n    " + "\n    ".join(body), scope)
    return scope["function"]
