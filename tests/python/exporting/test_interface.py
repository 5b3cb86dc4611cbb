"""`export_model`'s arguments, and what it refuses."""

import inspect
import logging
import sys

import numpy as np
import onnx
import pytest

import mxnet as mx
from exporting.helpers import Exported, random_parameters, session_of
from mxnet.onnx import export_model

S = mx.sym
DATA = S.var("data")
NET = S.BatchNorm(S.FullyConnected(DATA, num_hidden=3, name="fc"), name="norm")
PARAMETERS = random_parameters(NET, {"data": (1, 4)})


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_signature_starts_as_mxnets():
    assert mx.contrib.onnx.export_model is export_model
    assert list(inspect.signature(export_model).parameters) == [
        "sym", "params", "in_shapes", "in_types", "onnx_file_path", "verbose", "dynamic",
        "dynamic_input_shapes", "run_shape_inference", "input_type", "input_shape", "opset_version",
    ]  # fmt: skip


def test_every_way_to_give_a_model_writes_the_same_file(tmp_path):
    states = {name: PARAMETERS[name] for name in NET.list_auxiliary_states()}
    weights = {name: x for name, x in PARAMETERS.items() if name not in states}
    mx.model.save_checkpoint("net", 0, NET, weights, states)
    assert export_model(NET, PARAMETERS, [(2, 4)]) == "model.onnx"
    expected = (tmp_path / "model.onnx").read_bytes()
    for sym, params in [
        ("net-symbol.json", "net-0000.params"),
        (tmp_path / "net-symbol.json", mx.nd.load("net-0000.params")),
        (NET, [weights, states]),
        (NET, {name: x.asnumpy() for name, x in PARAMETERS.items()}),
    ]:
        export_model(sym, params, input_shape=[(2, 4)], input_type=["float32"])
        assert (tmp_path / "model.onnx").read_bytes() == expected
    assert session_of("model.onnx").get_inputs()[0].shape == [2, 4]
    with pytest.raises(ValueError, match="is an input"):
        export_model("net-symbol.json", "net-0000.params", [(2, 4)], "float32", "net-0000.params")


def test_it_infers_even_while_training_is_recorded(tmp_path):
    with mx.autograd.record():
        model = Exported(tmp_path, S.Dropout(NET), {"data": (2, 4)})
    model.check(data=(2, 4))


def test_shapes_and_logs_are_given_on_request(caplog):
    with caplog.at_level(logging.INFO):
        export_model(NET, PARAMETERS, [(2, 4)], verbose=True, run_shape_inference=True)
    assert "FullyConnected 'fc'" in caplog.text
    assert [inner.name for inner in onnx.load("model.onnx").graph.value_info] == ["fc"]


def test_outputs_may_repeat_or_be_inputs_and_nodes_may_share_names(tmp_path):
    first, second = S.exp(DATA, name="f"), S.tanh(DATA, name="f")
    net = S.Group([first, first, DATA, second, *S.split(DATA, num_outputs=2, name="half")])
    model = Exported(tmp_path, net, {"data": (1, 2)}, {"data": (None, 2)})
    names = [port.name for port in model.graph.output]
    assert names == ["f", "f_1", "data_1", "f_2", "half0", "half1"]
    model.check(data=(3, 2))


CUSTOM = S.load_json(S.exp(DATA).tojson().replace('"exp"', '"Custom"'))


def looped(x):
    return S.contrib.foreach(lambda row, total: (row + total, row + total), x, S.zeros((3,)))[0]


def test_a_loop_is_unrolled(tmp_path):
    Exported(tmp_path, looped(DATA), {"data": (4, 3)}).check(data=(4, 3))


@pytest.mark.parametrize(
    ("net", "shape", "dynamic", "message"),
    [
        (S.erfinv(DATA, name="n"), (2,), False, r"operator erfinv \(node 'n'\).*no translation"),
        (S.amp_cast(DATA, dtype="bfloat16"), (2,), False, "operator amp_cast .*bfloat16"),
        (S.linalg.det(DATA), (2, 2), True, "operator _linalg_det .*no translation"),
        (S.contrib.boolean_mask(DATA, DATA) + 1, (2,), False, "boolean_mask .*values of arrays"),
        (CUSTOM, (2,), False, "operator Custom .*values of arrays"),
        (looped(DATA), (4, 3), True, "operator _foreach .*depends on a dynamic dimension"),
        (S.squeeze(DATA), (1, 3), True, "operator squeeze .*rank .*dynamic dimension"),
        (S.contrib.div_sqrt_dim(DATA), (2, 3), True, "div_sqrt_dim .*a constant .*dynamic"),
        (S.linalg.extracttrian(DATA), (3, 3), True, "extracttrian .*no formula.*'data_dim0'"),
    ],
)
def test_a_refusal_names_the_operator_and_keeps_the_old_file(
    tmp_path, net, shape, dynamic, message
):
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(NotImplementedError, match=message):
        export_model(net, {}, [shape], dynamic=dynamic)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"in_shapes": None}, "in_shapes must list a shape for each input"),
        ({"in_shapes": (2, 4)}, "in_shapes must list a shape for each input"),
        ({"in_shapes": [(2, 4), (2,)]}, r"has 2 shapes, but the inputs are \['data'\]"),
        ({"in_shapes": [(None, 4)]}, "every extent given"),
        ({"in_shapes": [(2, 5)]}, "FullyConnected"),
        ({"in_types": ["float32"] * 2}, "has 2 dtypes"),
        ({"params": {}}, "lacks 6 weights, such as 'fc_weight'"),
        ({"params": 3}, "params must be a dict"),
        ({"params": "absent.params"}, "absent.params"),
        ({"sym": mx.gluon.nn.Dense(3)}, "must be a Symbol"),
        ({"sym": NET + S.var("label")}, "depend on 'label'"),
        ({"dynamic_input_shapes": [(None, 4)]}, "dynamic must be True"),
        ({"dynamic": True, "dynamic_input_shapes": [(None, 5)]}, r"must be \(2, 4\) with None"),
        ({"dynamic": True, "dynamic_input_shapes": [(2, None)]}, "axis 1 of 'data'.*FullyConn"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(mx.MXNetError, match=message):
        export_model(**{"sym": NET, "params": PARAMETERS, "in_shapes": [(2, 4)], **changes})


def test_the_onnx_package_is_asked_for_by_name(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"glueball\[onnx\]"):
        export_model(NET, PARAMETERS, [(2, 4)], np.float32)
