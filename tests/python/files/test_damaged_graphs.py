"""A graph that parses may hold any setting, shape or values. It runs, or raises an MXNetError."""

import contextlib
import json
import random
import re
import resource
from typing import NamedTuple

import numpy as np
import pytest

import mxnet as mx
from files.helpers import exit_code_of
from operators.graphs import PLAUSIBLE, Sample, samples, slots_by_operator
from seeds import SEED, case_count

NUMBER = re.compile(r"-?\d[\d.e+-]*")
# Integers in between are only slow: they ask for a large result that memory may hold.
INTEGERS = ["0", "1", "-1", "7", "-7", *map(str, (2**40, 2**62, 2**63 - 1, -(2**63)))]
REALS = ["0", "-1", "1e-40", "1e30", "-1e30", "nan", "inf", "-inf"]
DTYPES = ["float16", "uint8", "int32", "int64", "bool"]


def damaged_tuples(whole, extremes):
    numbers = list(NUMBER.finditer(whole))
    ends = numbers[:1] + numbers[1:][-1:]
    one_changed = [whole[: n.start()] + x + whole[n.end() :] for n in ends for x in extremes]
    all_changed = [NUMBER.sub(x, whole) for x in extremes]
    return [*one_changed, *all_changed, *(str((1,) * length) for length in (0, 1, 2, 3, 9))]


def damaged_settings(slot, given):
    if slot.type.endswith(("ints", "floats")):
        whole = given or (str(slot.default) if slot.has_default and slot.default else "(2, 2)")
        return damaged_tuples(whole, REALS if slot.type == "floats" else INTEGERS)
    others = {
        "int": INTEGERS,
        "bool": ["True", "False"],
        "dtype": DTYPES,
        "str": [*slot.choices, ""],
    }
    return others.get(slot.type, REALS if slot.type in PLAUSIBLE else [])


class Damage(NamedTuple):
    sample: Sample
    node: dict
    key: str  # "values" fills a variable
    value: str

    def __str__(self):
        nodes = [(node["op"], node.get("attrs")) for node in self.sample.graph["nodes"]]
        return f"{self.key}={self.value} on {self.node['name']} of {nodes}"

    def run(self):
        """Returns whether the graph ran forward."""
        graph, inputs = self.sample
        changed = self.node | {"attrs": self.node.get("attrs", {}) | {self.key: self.value}}
        nodes = [changed if node is self.node else node for node in graph["nodes"]]
        outputs = None
        with contextlib.suppress(mx.MXNetError), mx.np_shape("is_np_shape" in graph["attrs"]):
            executor = mx.sym.load_json(json.dumps(graph | {"nodes": nodes})).simple_bind(mx.cpu())
            for name, array in executor.arg_dict.items():
                is_filled = self.key == "values" and name == self.node["name"]
                values = np.resize(
                    float(self.value) if is_filled else inputs.get(name, 1), array.shape
                )
                mx.np.array(values).astype(array.dtype).copyto(array)
            outputs = executor.forward(is_train=True)
            executor.backward()
        return outputs is not None


def damages_of(node):
    settings = node.get("attrs", {})
    if node["op"] != "null":
        for slot in slots_by_operator().get(node["op"], ()):
            for value in damaged_settings(slot, settings.get(slot.name)):
                yield slot.name, value
    elif "__shape__" in settings:
        yield from (
            ("__shape__", x) for x in damaged_tuples(settings["__shape__"], ["0", "1", "7"])
        )
        yield from (("__dtype__", str(code)) for code in (2, 3, 4, 6, 7))
        yield from (("values", x) for x in REALS)


def damages():
    return [
        Damage(sample, node, key, value)
        for sample in samples()
        for node in sample.graph["nodes"]
        for key, value in dict.fromkeys(damages_of(node))
    ]


def test_damaged_graphs_run_or_are_refused(tmp_path):
    """GLUEBALL_TEST_CASES=100000 tries all of them."""
    chosen = damages()
    random.Random(SEED).shuffle(chosen)
    del chosen[case_count(3000) :]

    def run_all():
        resource.setrlimit(resource.RLIMIT_DATA, (2**36, 2**36))  # some systems promise any amount
        runs = 0
        with open(tmp_path / "started", "wb", buffering=0) as started:
            for damage in chosen:
                started.write(b".")
                runs += damage.run()
        assert 0.2 < runs / len(chosen) < 0.8

    assert exit_code_of(run_all) == 0, str(chosen[(tmp_path / "started").stat().st_size - 1])


def test_settings_that_ask_for_endless_time_or_memory_are_refused():
    with pytest.raises(mx.MXNetError, match="sample_ratio of at most"):
        mx.nd.contrib.ROIAlign(mx.nd.ones((1, 1, 2, 2)), mx.nd.zeros((1, 5)), 1, 1, 2**40)
    graph = mx.sym.image.resize(mx.sym.var("x"), (2**58, 1))
    with pytest.raises(mx.MXNetError, match=r"memory|allocate"):
        graph.eval(x=mx.nd.ones((1, 1, 1), dtype="uint8"))
