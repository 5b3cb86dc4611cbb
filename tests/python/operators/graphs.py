"""A small graph of each operator as parsed JSON, for the tests that damage it."""

import functools
import json
from typing import NamedTuple

import numpy as np

import mxnet as mx
from mxnet import _operators
from operators.case import Case
from operators.test_operators import ROWS, build_symbol

PLAUSIBLE = {"int": "2", "float": "0.5", "number": "0.5", "ints": "(2, 2)", "floats": "(0.5,)"}


class Sample(NamedTuple):
    graph: dict  # its variables declare their shapes and dtypes
    inputs: dict


@functools.cache
def slots_by_operator():
    functions = [
        *_operators.functions("nd._internal").values(),
        *_operators.functions("nd").values(),
    ]
    return {each.operator: each.slots for each in map(_operators.describe, functions)}


def declaring(graph, inputs):
    for node in graph["nodes"]:
        if (x := inputs.get(node["name"])) is not None:
            node["attrs"] = mx.sym.var("x", dtype=x.dtype).list_attr() | {"__shape__": str(x.shape)}
    return Sample(graph, inputs)


def sample_of_row(row):
    with mx.np_shape(row.numpy), mx.np_array(row.numpy):
        graph = json.loads(build_symbol(row).tojson(remove_amp_cast=False))
    return declaring(graph, {f"input{i}": x for i, x in enumerate(row.draw("f4"))})


def guessed_sample(op):
    """For an operator without a row, such as a sampler. It need not be valid."""
    needed = [slot for slot in slots_by_operator()[op] if not slot.has_default]
    settings = {slot.name: PLAUSIBLE[slot.type] for slot in needed if slot.type in PLAUSIBLE}
    inputs = {s.name: np.full((2, 2, 3), 0.5, "f4") for s in needed if s.type.startswith("array")}
    nodes = [{"op": "null", "name": name} for name in inputs]
    entries = [[place, 0] for place in range(len(inputs))]
    nodes.append({"op": op, "name": "node", "attrs": settings, "inputs": entries})
    return declaring({"nodes": nodes, "heads": [[len(inputs), 0]], "attrs": {}}, inputs)


@functools.cache
def samples():
    """One for each operator, and for each set of attributes that its rows give it."""
    by_form = {}
    for row in ROWS.values():
        if isinstance(row, Case) and row.symbolic:
            sample = sample_of_row(row)
            nodes = [node for node in sample.graph["nodes"] if node["op"] != "null"]
            by_form.setdefault(tuple((n["op"], *n.get("attrs", ())) for n in nodes), sample)
    covered = {op for form in by_form for op, *_ in form}
    return [*by_form.values(), *map(guessed_sample, sorted(slots_by_operator().keys() - covered))]
