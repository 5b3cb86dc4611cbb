"""The files that each version of Glueball wrote, which every later one must load."""

import contextlib
import os
import pickle
import runpy
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon

FIXTURES = Path(__file__).parents[2] / "fixtures"
VERSIONS = sorted(path.name for path in FIXTURES.glob("[0-9]*"))
MATRIX = [[0, 1, 2], [0, 0, 0]]


@pytest.fixture(scope="module")
def written_now(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fixtures")
    with contextlib.ExitStack() as stack:
        stack.callback(os.chdir, os.getcwd())
        os.chdir(folder)
        runpy.run_path(str(FIXTURES / "write.py"))["write_all"]()
    return folder


@pytest.fixture(autouse=True, params=[*VERSIONS, "now"])
def inside_each_version(request, monkeypatch, written_now):
    monkeypatch.chdir(written_now if request.param == "now" else FIXTURES / request.param)


def values(array):
    return array.asnumpy().tolist()


def test_dense_arrays():
    arrays = mx.nd.load("dense.params")
    assert values(arrays.pop("bfloat16").astype("float32")) == MATRIX and len(arrays) == 8
    for dtype, array in arrays.items():
        np.testing.assert_array_equal(array.asnumpy(), np.array(MATRIX, dtype), strict=True)


def test_sparse_and_numpy_arrays():
    loaded = [(x.stype, values(x.indices), values(x)) for x in mx.nd.load("sparse.params")]
    assert loaded == [("csr", [1, 2], MATRIX), ("row_sparse", [0], MATRIX)]
    arrays = mx.npx.load("numpy.params")
    assert values(arrays["scalar"]) == 7 and arrays["empty"].shape == (0, 2)


def test_pickled_arrays():
    *matrices, scalar = pickle.loads(Path("arrays.pickle").read_bytes())
    assert [(x.stype, x.context, values(x)) for x in matrices] == [
        ("default", mx.cpu(1), MATRIX),
        ("csr", mx.cpu(), MATRIX),
        ("row_sparse", mx.cpu(), MATRIX),
    ]
    assert type(scalar) is mx.np.ndarray and values(scalar) == 7


def test_symbols():
    pickled, doubled = pickle.loads(Path("symbols.pickle").read_bytes())
    for loop in (pickled, mx.sym.load("loop-symbol.json")):
        assert loop.infer_shape()[1] == [(2, 3)] and loop.attr_dict()["start"]["lr_mult"] == "2"
        (sums,) = loop.eval(rows=mx.nd.array(MATRIX), start=mx.nd.ones(3))
        assert values(sums) == [[1, 2, 3], [1, 2, 3]]
    assert type(doubled) is mx.sym.np._Symbol
    assert values(doubled.eval(start=mx.nd.ones(3))[0]) == [2, 2, 2]


def test_blocks():
    blocks = [gluon.nn.HybridSequential() for _ in range(2)]
    for block in blocks:
        block.add(gluon.nn.Dense(2), gluon.nn.BatchNorm(epsilon=3))
    blocks[0].load_parameters("block.params")
    blocks[1].load("block")
    blocks.append(gluon.SymbolBlock.imports("exported-symbol.json", "data", "exported-0000.params"))
    for block in blocks:
        np.testing.assert_allclose(values(block(mx.nd.array([[1, 2]]))), [[2, 6]], rtol=1e-5)


def test_a_trainer_goes_on_with_its_momentum_and_schedule():
    weight = gluon.Parameter("weight", shape=(2,), init="zeros")
    weight.initialize()
    trainer = gluon.Trainer([weight], "sgd")
    trainer.load_states("trainer.states")
    with mx.autograd.record():
        loss = weight.data() * 4
    loss.backward()
    trainer.step(1)
    # Half of the first step, (-0.5, -1), and the gradient at half of the first rate.
    assert values(weight.data()) == [-1.25, -1.5]


def test_a_module_goes_on_with_its_momentum():
    module = mx.mod.Module.load("module", 1, load_optimizer_states=True, label_names=None)
    module.bind([("data", (1, 2))])
    module.init_optimizer(optimizer_params={"momentum": 0.5})
    module.forward(mx.io.DataBatch([mx.nd.array([[1, 2]])]), is_train=True)
    assert values(module.get_outputs()[0]) == [[1, 9]]
    module.backward([mx.nd.zeros((1, 2))])
    module.update()
    assert values(module.get_params()[0]["fc_bias"]) == [-1.75, 0.25]


def test_records():
    reader = mx.recordio.MXIndexedRecordIO("records.idx", "records.rec", "r")
    header, picture = mx.recordio.unpack_img(reader.read_idx(3))
    assert (header.label.tolist(), header.id, picture.ravel().tolist()) == ([1, 2], 3, [*range(12)])
    assert mx.recordio.unpack(reader.read_idx(5)) == ((0, 4, 5, 0), b"\x0a\x23\xd7\xcecut")


@pytest.mark.parametrize("name", ["int8-calibrated", "int8-dynamic"])
def test_quantized_models(name):
    folder = FIXTURES / "quantized-by-0.1.0" if Path.cwd().name == "0.1.0" else Path()
    files = folder / f"{name}-symbol.json", "data", folder / f"{name}-0000.params"
    result = gluon.SymbolBlock.imports(*files)(mx.nd.array([[-1, 2]]))
    np.testing.assert_allclose(result.asnumpy(), [[2, 6]], atol=0.06)
