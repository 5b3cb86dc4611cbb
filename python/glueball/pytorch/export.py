"""Walks a symbol, and writes the module that computes the same."""

from __future__ import annotations

import ast
import functools
import re
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mxnet import _core
from mxnet._network import ArrayType, Network
from mxnet.base import MXNetNotImplementedError

from ..output import some
from . import arithmetic, layers, tensors
from .graph import Graph, Key, Layer
from .program import Names, Statement, Value, body_of, call, local_names, needed, unless, wrapped

RULES = layers.RULES | arithmetic.RULES | tensors.RULES
WEIGHTS_FILE = "model.safetensors"

_GLOBALS = ("math", "Path", "torch", "F", "load_model", "Tensor", "nn", "WEIGHTS", "Model")
_MODULE_ATTRIBUTES = (
    "T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda "
    "double dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter "
    "get_submodule half ipu load_state_dict modules mtia named_buffers named_children "
    "named_modules named_parameters parameters pretrained register_backward_hook register_buffer "
    "register_forward_hook register_forward_pre_hook register_full_backward_hook "
    "register_full_backward_pre_hook register_load_state_dict_post_hook "
    "register_load_state_dict_pre_hook register_module register_parameter "
    "register_state_dict_post_hook register_state_dict_pre_hook set_extra_state set_submodule "
    "share_memory state_dict to to_empty train training type xpu zero_grad"
)
_SOURCE = '''\
"""A network that Glueball converted from MXNet. `Model.pretrained()` gives it with its weights."""

{math}from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_model
from torch import Tensor, nn

WEIGHTS = Path(__file__).with_name("{weights}")


class Model(nn.Module):
    def __init__(self) -> None:
{members}

    @classmethod
    def pretrained(cls, path: str | Path = WEIGHTS) -> "Model":
        """With its weights, and in evaluation mode."""
        model = cls()
        load_model(model, str(path))
        return model.eval()

    def forward(self{arguments}) -> {result}:
{body}
{support}'''


class Exported(NamedTuple):
    source: str
    weights: dict[str, np.ndarray]  # by their paths in the module
    paths: dict[str, str]  # of the parameters that are kept as they are, by their names
    inputs: list[str]  # in the order of `forward`'s arguments
    sorts: bool  # whether rounding can change the order of its results


def export(network: Network, example: Mapping[str, ArrayType]) -> Exported:
    """`example` gives each input a shape and a dtype that the network takes."""
    graph = _translated(network, example)
    statements, uses = needed(graph.statements)
    members = _Members(graph)
    for placeholder in graph.submodules:
        if placeholder in uses:
            members.add_submodule(placeholder)
    locals_ = local_names([*_GLOBALS, *_support()])
    arguments = {}
    for placeholder, name in graph.variables.items():
        if name in network.parameters and placeholder in uses:
            members.add_parameter(placeholder)
        elif name in example or placeholder in uses:
            arguments[name] = members.spellings[placeholder] = locals_.give(name)
    lines = body_of(statements, members.spellings, locals_)
    support = _support_for("\n".join([*members.lines, *lines]))
    source = _SOURCE.format(
        math="import math\n" * ("math." in support),
        members=textwrap.indent("\n".join(members.lines), " " * 8),
        weights=WEIGHTS_FILE,
        arguments="".join(f", {name}: Tensor" for name in arguments.values()),
        result="Tensor" if len(network.symbol._identities()) == 1 else "tuple[Tensor, ...]",
        body=textwrap.indent("\n".join(lines), " " * 8),
        support=support,
    )
    return Exported(source, members.weights, members.paths, list(arguments), graph.sorts)


def _translated(network: Network, example: Mapping[str, ArrayType]) -> Graph:
    nodes = network.symbol._nodes()
    if missing := {str(node._operator_name()) for node in nodes} - {"null", *RULES}:
        raise MXNetNotImplementedError(
            f"cannot export to PyTorch: there is no translation of {some(sorted(missing), 20)}"
        )
    graph, types = Graph(network, example), network.infer(example, inner=True)[1]
    if any(np.dtype(found.dtype).names for found in types):
        raise MXNetNotImplementedError("cannot export to PyTorch: cast bfloat16 to float32 first")
    values: dict[Key, Value] = {}
    variables: dict[str, Value] = {}

    def results_of(node: _core.SymbolGraph) -> list[Value]:
        return [graph.new_value(*types[graph.places[key]]) for key in node._identities()]

    for node in nodes:
        if node._operator_name() == "null":
            name = str(node._name())
            value = values[node._identities()[0]] = variables.setdefault(name, *results_of(node))
            graph.variables[value.placeholder] = name
    graph.inputs = {name: variables[name] for name in example}
    for node in nodes:
        if node._operator_name() != "null":
            layer = Layer(graph, node, _core.operator_settings(node), results_of(node))
            operands = [values[key] for key in node._children()._identities()]
            values.update(zip(node._identities(), _apply_rule(layer, operands)))
    outputs = ", ".join(str(values[key]) for key in network.symbol._identities())
    graph.statements.append(Statement("", outputs, ""))
    return graph


def _apply_rule(layer: Layer, operands: list[Value]) -> list[Value]:
    """A rule gives code or an operand for each result, or None if it has assigned them itself."""
    operator = str(layer.node._operator_name())
    try:
        given = RULES[operator](layer, *operands)
    except MXNetNotImplementedError as error:
        raise MXNetNotImplementedError(
            f"cannot export the operator {operator} (node '{layer.node._name()}') to PyTorch: "
            f"{error}"
        ) from None
    results = list(layer.results)
    for i, code in enumerate(given if isinstance(given, list) else [given] if given else []):
        if isinstance(code, Value):
            results[i] = code
        else:
            layer.assign(results[i], code)
    return results


class _Members:
    """The lines of `__init__`, and the weights that go with them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._names = Names(_MODULE_ATTRIBUTES.split())
        self._attributes = graph.network.symbol.attr_dict()
        self.lines = ["super().__init__()"]
        self.spellings: dict[str, str] = {}  # by placeholder
        self.weights: dict[str, np.ndarray] = {}
        self.paths: dict[str, str] = {}

    def _store(self, name: str, path: str) -> np.ndarray:
        self.paths[name] = path
        self.weights[path] = self._graph.network.parameters[name].asnumpy()
        return self.weights[path]

    def add_submodule(self, placeholder: str) -> None:
        module = self._graph.submodules[placeholder]
        attribute = self._names.give(module.wish)
        self.spellings[placeholder] = f"self.{attribute}"
        self.lines += wrapped(f"self.{attribute} = ", module.constructor.replace("'", '"'))
        for slot, weight in module.weights.items():
            path = f"{attribute}.{slot}"
            if isinstance(weight, np.ndarray):
                self.weights[path] = weight
            elif (name := self._graph.variables[weight.placeholder]) in self.paths:
                self.lines.append(f"self.{path} = self.{self.paths[name]}")
            else:
                self._store(name, path)
        self.lines += [f"self.{attribute}.{slot}.requires_grad_(False)" for slot in module.frozen]

    def add_parameter(self, placeholder: str) -> None:
        name = self._graph.variables[placeholder]
        if name not in self.paths:
            attribute = self._names.give(name)
            array = self._store(name, attribute)
            zeros = call("torch.zeros", array.shape, dtype=unless("float32", array.dtype))
            is_constant = "Constant_" in self._attributes.get(name, {}).get("__init__", "")
            self.lines.append(
                f'self.register_buffer("{attribute}", {zeros})'
                if is_constant or array.dtype.kind != "f"
                else f"self.{attribute} = nn.Parameter({zeros})"
            )
        self.spellings[placeholder] = f"self.{self.paths[name]}"


@functools.cache
def _support() -> dict[str, str]:
    """The source of each definition in support.py."""
    text = Path(__file__).with_name("support.py").read_text(encoding="utf-8")
    lines = text.splitlines()
    definitions: list[Any] = [x for x in ast.parse(text).body if hasattr(x, "decorator_list")]
    return {
        x.name: "\n".join(lines[x.lineno - 1 - len(x.decorator_list) : x.end_lineno])
        for x in definitions
    }


def _support_for(code: str) -> str:
    """A definition uses only those before it."""
    used = ""
    for name, source in reversed(_support().items()):
        if re.search(rf"(?<![.\w]){name}\(", code + used):
            used = f"\n\n{source}\n{used}"
    return used
