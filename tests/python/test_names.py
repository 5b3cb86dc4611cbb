"""MXNet's modules by their own names, and names from models as plain text."""

import importlib
import logging
import pickle
import re
import subprocess
import sys

import pytest

import mxnet as mx
from glueball.__main__ import main

HOSTILE = "a\x1b[2J\rb\nc\u202ed"
CONTROLS = set("\x1b\r\u202e")


@pytest.mark.parametrize(
    "module, name, home",
    [
        ("ndarray.ndarray", "maximum", "nd.op"),
        ("ndarray.numpy", "zeros", "np"),
        ("ndarray.numpy.linalg", "svd", "np.linalg"),
        ("ndarray.numpy_extension.image", "to_tensor", "npx.image"),
        ("ndarray.gen_op", "relu", "nd.op"),
        ("numpy.multiarray", "ndarray", "np"),
        ("numpy.stride_tricks", "broadcast_arrays", "np"),
        ("symbol.symbol", "zeros", "sym"),
        ("symbol.numpy._symbol", "_Symbol", "sym.np"),
        ("symbol.numpy_extension.random", "bernoulli", "sym.npx.random"),
        ("rnn.rnn", "save_rnn_checkpoint", "rnn"),
        ("kvstore.base", "create", "kv"),
        ("gluon.nn.basic_layers", "BatchNormReLU", "gluon.nn"),
    ],
)
def test_a_name_is_in_the_module_where_mxnet_defines_it(module, name, home):
    expected = mx
    for part in (*home.split("."), name):
        expected = getattr(expected, part)
    assert getattr(importlib.import_module(f"mxnet.{module}"), name) is expected


def test_such_modules_serve_every_form_of_import_in_a_new_interpreter():
    program = """
from mxnet.ndarray.numpy import _internal
from mxnet.symbol.symbol import *
import mxnet as mx
assert Symbol is mx.sym.symbol.Symbol is mx.sym.Symbol and _internal.boolean_mask_assign_scalar
assert mx.nd.np is mx.np
try:
    import mxnet.ndarray.numpy.nothing
except ModuleNotFoundError:
    print("absent")
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "absent\n"


def test_numpy_s_operators_have_their_private_names():
    kept = mx.nd.np._internal.boolean_mask(mx.np.arange(3), mx.np.array([0, 1, 1]))
    assert isinstance(kept, mx.np.ndarray) and kept.tolist() == [1, 2]


def test_symbols_pickle_under_mxnet_s_name():
    assert pickle.loads(pickle.dumps(mx.sym.var("x") + 1)).list_arguments() == ["x"]


def test_a_subclass_of_numpy_s_array_is_one_whatever_it_is_called():
    class Picture(mx.np.ndarray):
        pass

    layer = mx.gluon.nn.Activation("relu")
    assert isinstance(layer(Picture(mx.np.ones(2).handle)), mx.np.ndarray)


def hostile_graph():
    return mx.sym.relu(mx.sym.var(HOSTILE, shape=(1, 2)), name=HOSTILE + "2")


def test_descriptions_of_a_graph_show_control_characters(capsys, caplog):
    graph = hostile_graph()
    mx.viz.print_summary(graph, {HOSTILE: (1, 2)})
    monitor, executor = mx.mon.Monitor(1), graph.simple_bind(mx.cpu())
    monitor.install(executor)
    monitor.tic()
    executor.forward()
    with caplog.at_level(logging.INFO):
        monitor.toc_print()
    with pytest.raises(mx.MXNetError) as error:
        mx.sym.dot(graph, graph, name=HOSTILE).infer_shape()
    for text in (capsys.readouterr().out, caplog.text, repr(graph), graph.debug_str(), error.value):
        assert r"a\x1b[2J\rb" in str(text) and not CONTROLS & set(str(text))


@pytest.mark.parametrize("options", [["inspect", "--layers"], ["bench", "--seconds", "0.01"]])
def test_the_command_line_shows_control_characters(tmp_path, capsys, options):
    hostile_graph().save(tmp_path / "model-symbol.json")
    mx.nd.save(tmp_path / "model-0000.params", {f"arg:{HOSTILE}3": mx.nd.ones(1)})
    assert main([*options, str(tmp_path / "model-symbol.json")]) == 0
    text = "".join(capsys.readouterr())
    assert r"b\nc" in text and not CONTROLS & set(text)


@pytest.mark.parametrize("name", ["<<I>x</I>>", "x\\", 'x"y', "x:0", r"\N", "&lt;", HOSTILE])
def test_a_drawing_holds_a_name_as_text(name):
    source = mx.viz.plot_network(mx.sym.relu(mx.sym.var(name), name="out")).source
    quoted = r'"((?:[^"\\\n]|\\.)*)"'
    assert not set(re.sub(quoted, "", source).replace("->", "")) & set('<>":\\&')
    label = re.search(f"label={quoted}", source)[1]
    assert re.sub(r"\\(.)", r"\1", label).replace("&amp;", "&") == mx.base.printable(name)
