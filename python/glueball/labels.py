"""Takes what reads labels out of a training checkpoint's graph, so that it only predicts."""

from __future__ import annotations

import json
import warnings
from typing import Any

import mxnet as mx
from mxnet._network import Network

from .model import Model
from .output import some


def _is_output_layer(node: dict[str, Any]) -> bool:
    """Only the gradient of such a layer reads its second input."""
    return node["op"].endswith("Output") and len(node["inputs"]) == 2


def _operands(node: dict[str, Any]) -> list[list[int]]:
    return node["inputs"][:1] if _is_output_layer(node) else node["inputs"]


def _readers(nodes: list[dict[str, Any]], names: set[str]) -> set[int]:
    """The nodes whose values depend on these variables."""
    found = set()
    for i, node in enumerate(nodes):
        is_named = node["op"] == "null" and node["name"] in names
        if is_named or any(operand[0] in found for operand in _operands(node)):
            found.add(i)
    return found


def drop_labels(model: Model) -> None:
    """Losses go. If nothing else is left, the outputs are what they compare with the labels."""
    network = model.network
    if not (labels := {*network.fed} - {*network.inputs}):
        return
    graph = json.loads(network.symbol.tojson(remove_amp_cast=False))
    nodes = graph["nodes"]
    labelled = _readers(nodes, labels)
    predicted = _readers(nodes, {*model.inputs}) - labelled
    compared = [x for i in sorted(labelled) for x in _operands(nodes[i]) if x[0] in predicted]
    heads = [head for head in graph["heads"] if head[0] not in labelled]
    heads = heads or [*{tuple(x): x for x in compared}.values()]
    if not heads:
        return
    has_losses, graph["heads"] = heads != graph["heads"], heads
    # A label that is reshaped on its way to an output layer has no shape that inference can find.
    for node in filter(_is_output_layer, nodes):
        label = node["inputs"][1][0]
        if label in labelled and nodes[label]["op"] != "null":
            nodes[label] = {"op": "null", "name": f"{nodes[label]['name']}_label", "inputs": []}
            node["inputs"][1] = [label, 0, 0]
    graph["arg_nodes"] = [i for i, node in enumerate(nodes) if node["op"] == "null"]
    model.network = Network(mx.sym.load_json(json.dumps(graph)), model.stored)
    model.inputs = [name for name in model.inputs if name in model.network.inputs]
    if has_losses:
        warnings.warn(
            f"what needs {some(sorted(labels))} is left out, and the outputs are "
            f"{some(model.network.symbol.list_outputs())}; --layer chooses others",
            stacklevel=1,
        )
