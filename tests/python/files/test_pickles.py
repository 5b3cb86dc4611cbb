"""What pickles name, and that loading a model or its states runs no code from the file."""

import collections
import functools
import json
import os
import pickle
import pickletools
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
        "mxnet.lr_scheduler",
        "mxnet.ndarray.ndarray",
    }
    fresh = mx.optimizer.get_updater(mx.optimizer.SGD())
    fresh.set_states(updater.get_states(dump_optimizer=True))
    assert type(fresh.optimizer) is type(updater.optimizer)
    assert pickle.dumps(fresh.states) == pickle.dumps(updater.states)


@pytest.mark.parametrize("name", ["lamb", "lbsgd"])
def test_the_optimizers_in_mxnets_states_go_on(name):
    """MXNet's differ in these attributes."""
    settings = {"batch_scale": 2} if name == "lbsgd" else {}
    ours, theirs = (updater_after_a_step(mx.optimizer.create(name, **settings)) for _ in range(2))
    if name == "lamb":
        theirs.optimizer.aggregate_num = 45
    else:
        (total,) = vars(theirs.optimizer).pop("_sums").values()
        theirs.optimizer.cumgrads = {0: {"cum_grad": total, "num_cums": 1}}
    theirs.set_states(theirs.get_states(dump_optimizer=True))
    weights = mx.nd.ones((2, 2, 2))
    for updater, weight in zip((ours, theirs), weights):
        updater(0, mx.nd.full((2, 2), 3), weight)
    assert weights[0, 0, 0].asscalar() == weights[1, 0, 0].asscalar() < 1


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


def test_other_pickles_load_only_when_trusted(monkeypatch):
    optimizer = mx.optimizer.SGD(lr_scheduler=functools.partial(pow, 0.5))
    updater = updater_after_a_step(optimizer)
    saved = updater.get_states(True)
    with pytest.raises(mx.MXNetError, match=r"functools\.partial.*GLUEBALL_TRUST_PICKLES=1"):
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
