"""`glueball onnx` with no options, on graphs that were not made for it."""

import numpy as np
import onnx
import pytest

import mxnet as mx

S = mx.sym
SCORES = S.FullyConnected(S.var("data"), num_hidden=2, name="fc")
LABEL = S.var("softmax_label")
LOSS = S.MakeLoss(-S.pick(S.log_softmax(SCORES, name="logs"), LABEL))


def save(symbol):
    weights = {"fc_weight": mx.nd.array(np.arange(8).reshape(2, 4)), "fc_bias": mx.nd.ones(2)}
    mx.model.save_checkpoint("net", 0, symbol, weights, {})


def test_a_batch_that_cannot_change_stays_fixed(glueball):
    save(S.concat(S.zeros((1, 1)), SCORES))
    assert glueball.json("onnx net --check")["inputs"] == {"data": [1, 4]}
    assert "batch size is fixed" in glueball.errors
    assert "cannot be dynamic" in glueball.error("onnx net --dynamic 0")


@pytest.mark.parametrize(
    ("symbol", "output"),
    [
        (S.SoftmaxOutput(SCORES, LABEL.transpose().reshape(-1), name="softmax"), "softmax"),
        (S.Group([LOSS, S.BlockGrad(SCORES, name="scores"), S.BlockGrad(LABEL)]), "scores"),
        (LOSS, "logs"),
    ],
)
def test_what_needs_labels_is_left_out(glueball, symbol, output):
    save(symbol)
    report = glueball.json("onnx net --check")
    assert (report["inputs"], report["outputs"]) == ({"data": ["batch", 4]}, {output: ["batch", 2]})


def test_the_operator_set_is_chosen(glueball):
    save(SCORES)
    glueball("onnx net --opset 13 --check")
    assert onnx.load("net.onnx").opset_import[0].version == 13
    assert "from 13" in glueball.error("onnx net --opset 12")
