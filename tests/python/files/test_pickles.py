"""What pickles name, and that loading a model or its states runs no code from the file."""

import argparse
import collections
import fractions
import functools
import json
import logging
import math
import os
import pathlib
import pickle
import pickletools
import random
import re
import subprocess
import sys

import numpy as np
import pytest

import mxnet as mx
from files.helpers import LFS_POINTER


def names_in(value):
    operations = pickletools.genops(pickle.dumps(value, protocol=2))
    found = {name.replace(" ", ".") for code, name, _ in operations if code.name == "GLOBAL"}
    return {name for name in found if name.startswith(("mxnet", "numpy"))}


def updater_after_a_step(optimizer, dtype="float32"):
    updater = mx.optimizer.get_updater(optimizer)
    updater(0, mx.nd.ones((2, 2), dtype=dtype), mx.nd.ones((2, 2), dtype=dtype))
    return updater


def test_pickles_use_only_the_names_that_mxnets_do():
    x = mx.nd.ones((2, 2))
    assert names_in(x) == {"mxnet.ndarray.ndarray.NDArray"}
    assert names_in(x.as_np_ndarray()) == {"mxnet.numpy.ndarray"}
    assert names_in(x.tostype("csr")) == {"mxnet.ndarray.sparse.CSRNDArray"}
    assert names_in(mx.sym.var("x")) == {"mxnet.symbol.symbol.Symbol"}
    assert names_in(mx.sym.var("x").as_np_ndarray()) == {"mxnet.symbol.numpy._Symbol"}
    assert names_in(mx.cpu(1)) == {"mxnet.context.Context"}


BUILT_IN = [
    name
    for name, cls in mx.optimizer.Optimizer.opt_registry.items()
    if cls.__module__.startswith("mxnet")
]


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_states_of_every_optimizer_load_and_use_public_names(name):
    schedule = mx.lr_scheduler.CosineScheduler(9, base_lr=np.float64(0.1))
    updater = updater_after_a_step(mx.optimizer.create(name, lr_scheduler=schedule))
    homes = {path.rpartition(".")[0] for path in names_in((updater.states, updater.optimizer))}
    assert {home for home in homes if home.startswith("mxnet")} <= {
        "mxnet.optimizer.optimizer",
        "mxnet.optimizer.contrib",
        "mxnet.optimizer.adaptive",  # MXNet 1.9.1 has none of these
        "mxnet.lr_scheduler",
        "mxnet.ndarray.ndarray",
    }
    fresh = mx.optimizer.get_updater(mx.optimizer.SGD())
    fresh.set_states(updater.get_states(dump_optimizer=True))
    assert type(fresh.optimizer) is type(updater.optimizer)
    assert pickle.dumps(fresh.states) == pickle.dumps(updater.states)


# What MXNet's methods read from an optimizer or scheduler that it has unpickled.
READ_BY_MXNET = {
    "sgd": {"aggregate_num": 4, "allow_np_array": True},
    "lars": {"aggregate_num": 4, "cur_lr": 0.01},
    "lamb": {"aggregate_num": 45},
    "lbsgd": {"cumgrads": {0: {"num_cums": 1, "cum_grad": 0}}},
}


@pytest.mark.parametrize("name", READ_BY_MXNET)
def test_saved_optimizers_have_what_mxnet_needs_to_go_on(name):
    optimizer = mx.optimizer.create(name, lr_scheduler=mx.lr_scheduler.FactorScheduler(9))
    saved = updater_after_a_step(optimizer).optimizer.__getstate__()
    assert {key: saved[key] for key in READ_BY_MXNET[name]} == READ_BY_MXNET[name]
    assert vars(saved["lr_scheduler"])["count"] == 0


def test_states_without_their_optimizer_are_a_dict_to_mxnet():
    assert list(pickle.loads(updater_after_a_step(mx.optimizer.Adam()).get_states())) == [0]


@pytest.mark.parametrize("momentum", [0, 0.5])
def test_lbsgd_goes_on_from_a_float32_copy_that_was_saved_last(momentum):
    """As version 0.1.0 saved it."""
    weights = mx.nd.ones((2, 2), dtype="float16")
    for weight, order in zip(weights, (1, -1)):
        updater = mx.optimizer.get_updater(mx.optimizer.LBSGD(momentum, multi_precision=True))
        updater(0, weight * 8, weight)
        updater.set_states(pickle.dumps({0: updater.states[0][::order]}))
        updater(0, weight * 8, weight)
    assert weights[0, 0].asscalar() == weights[1, 0].asscalar() < 0.9


Memory = collections.namedtuple("Memory", "steps scale")


class Forgetful(mx.optimizer.Optimizer):
    def create_state(self, index, weight):
        return Memory([3], np.ones(2))

    def update(self, index, weight, grad, state):
        weight -= grad


class Halving:
    def __call__(self, step):
        return 0.5**step


def steady(step):
    return 0.1


@pytest.mark.parametrize("schedule", [Halving(), steady])
def test_a_programs_own_optimizer_and_schedule_load(schedule):
    saved = updater_after_a_step(Forgetful(lr_scheduler=schedule)).get_states(True)
    fresh = mx.optimizer.get_updater(Forgetful(lr_scheduler=schedule))
    fresh.set_states(saved)
    assert fresh.states[0].steps == [3] and fresh.optimizer.lr_scheduler(2) == schedule(2)


class Keeping(mx.lr_scheduler.LRScheduler):
    def __init__(self, kept):
        super().__init__()
        self.kept, self.rate = kept, self.halved

    def halved(self, step):
        return 0.5**step

    def __call__(self, step):
        return self.rate(step)


KEPT = {
    "function": lambda: {"by name": [steady, math.cos, np.exp]},
    "partial": lambda: functools.partial(pow, 0.5),
    "options": lambda: argparse.Namespace(folder=pathlib.Path("a"), mode=re.IGNORECASE),
    "class": lambda: subprocess.Popen,
    "objects": lambda: [logging.getLogger("a"), re.compile("a"), fractions.Fraction(1, 3)],
    "state": lambda: random.Random(1),
    "generator": lambda: np.random.RandomState(1),
    "parameter": lambda: mx.gluon.Parameter("a", init=mx.init.Xavier()),
}


@pytest.mark.parametrize("kind", KEPT)
def test_states_may_name_whatever_the_receiving_scheduler_holds(kind):
    first, second = (mx.optimizer.SGD(lr_scheduler=Keeping(KEPT[kind]())) for _ in range(2))
    if kind in ("state", "generator"):
        first.lr_scheduler.kept.random()
    fresh = mx.optimizer.get_updater(second)
    fresh.set_states(updater_after_a_step(first).get_states(True))
    assert fresh.optimizer.learning_rate == 0.5
    kept, wanted = fresh.optimizer.lr_scheduler.kept, first.lr_scheduler.kept
    assert type(kept) is type(wanted)
    if kind in ("state", "generator"):
        assert kept.random() == wanted.random()
    elif kind not in ("partial", "parameter"):
        assert kept == wanted


@pytest.mark.parametrize(
    "program",
    [
        "cos\nmkdir\n(Vmade\ntR.",
        "cfunctools\npartial\n(cos\nmkdir\nVmade\ntR)R.",
        "cargparse\nNamespace\n)R}V__setstate__\ncos\nmkdir\nsbVmade\nb.",
        "cbuiltins\ngetattr\n(cos\nmkdir\nV__self__\ntR.",
        "cos\nmkdir\nN}V__doc__\nVmade\ns\x86b.",
        "clogging\nFileHandler\n(Vmade\ntR.",
    ],
    ids=range(6),
)
def test_states_cannot_call_what_the_scheduler_only_holds(tmp_path, monkeypatch, program):
    monkeypatch.chdir(tmp_path)
    schedule = Keeping([os.mkdir, logging.FileHandler])
    updater = mx.optimizer.get_updater(mx.optimizer.SGD(lr_scheduler=schedule))
    with pytest.raises(mx.MXNetError, match=r"only refers to|__self__|_Dummy"):
        updater.set_states(b"\x80\x04" + program.encode("latin-1"))
    assert not os.listdir()


def test_other_pickles_load_only_when_trusted(monkeypatch):
    optimizer = mx.optimizer.SGD(lr_scheduler=functools.partial(pow, 0.5))
    saved = updater_after_a_step(optimizer).get_states(True)
    updater = mx.optimizer.get_updater(mx.optimizer.SGD())
    with pytest.raises(mx.MXNetError, match=r"builtins\.pow.*GLUEBALL_TRUST_PICKLES=1"):
        updater.set_states(saved)
    monkeypatch.setenv("GLUEBALL_TRUST_PICKLES", "1")
    updater.set_states(saved)
    assert updater.optimizer is not optimizer and updater.optimizer.lr_scheduler(2) == 0.25


@pytest.mark.parametrize(
    "module, name",
    [
        ("os", "mkdir"),
        ("builtins", "open"),
        ("mxnet.optimizer.updater", "write_file"),
        ("mxnet.ndarray.files", "_core.load_arrays"),
        ("mxnet.optimizer.optimizer", "SGD.create_optimizer"),
        ("pathlib", "Path"),
        ("tabnanny", "check"),
    ],
)
def test_states_cannot_call_or_import_anything_else(tmp_path, monkeypatch, module, name):
    monkeypatch.chdir(tmp_path)
    updater = updater_after_a_step(mx.optimizer.Adam())
    call = f"c{module}\n{name}\n(Vmade\ntR.".encode()
    with pytest.raises(mx.MXNetError, match=f"refer to {module}.{name},"):
        updater.set_states(b"\x80\x04" + call)
    assert not os.listdir() and "tabnanny" not in sys.modules


def test_cut_or_foreign_states_are_named_and_change_nothing(tmp_path):
    store = mx.kv.create()
    store.set_optimizer(mx.optimizer.Adam())
    store._updater = updater = updater_after_a_step(mx.optimizer.Adam())
    whole, path = updater.get_states(True), tmp_path / "a.states"
    cases = [(whole[:length], "") for length in range(0, len(whole), 7)]
    cases += [(b"\x80\x04}r\xff\xff\xff\x7f.", "damaged")]  # it would take 32 GiB to remember
    cases += [(LFS_POINTER, "Git LFS"), (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "PyTorch")]
    for contents, cause in cases:
        path.write_bytes(contents)
        with pytest.raises(mx.MXNetError, match=rf"a\.states.*not saved optimizer states.*{cause}"):
            store.load_optimizer_states(path)
    assert updater.get_states(True) == whole


@pytest.mark.parametrize("hint", ["os.mkdir('made')", '["os.mkdir", {"path": "made"}]'])
def test_an_initializer_in_a_graph_is_only_a_registered_name(tmp_path, monkeypatch, hint):
    monkeypatch.chdir(tmp_path)
    weight = mx.sym.var("weight", init=hint)
    graph = mx.sym.FullyConnected(mx.sym.var("data"), weight, num_hidden=1)
    module = mx.mod.Module(mx.sym.load_json(graph.tojson()), label_names=None)
    module.bind([("data", (1, 1))])
    with pytest.raises(AssertionError, match="no initializer is registered"):
        module.init_params()
    assert not os.listdir()


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b'{"dense0": {"chil', "cut short"),
        (b"[" * 100_000, "cut short"),
        (LFS_POINTER, "Git LFS"),
        (json.dumps({"dense0": 3}).encode(), "another network"),
        (b"3", "another network"),
    ],
    ids=range(5),
)
def test_a_damaged_tree_of_blocks_is_named(tmp_path, contents, cause):
    (tmp_path / "a-model.json").write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=rf"a-model\.json.*{cause}"):
        mx.gluon.nn.Dense(1).load(tmp_path / "a")
