import json
import logging
import math
from types import SimpleNamespace

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd

LABELS = np.array([1, 0, 1, 1, 0, 0])
CHANCES = np.array([0.9, 0.6, 0.2, 0.7, 0.1, 0.8])  # of class 1: 2 hits, 2 false alarms, 1 miss
SCORES = np.stack([1 - CHANCES, CHANCES], axis=1)
ENTROPY = -np.log(SCORES[range(6), LABELS])
ERRORS = LABELS - CHANCES


@pytest.mark.parametrize(
    ("name", "settings", "predictions", "expected"),
    [
        ("acc", {}, SCORES, 0.5),
        ("top_k_acc", {"top_k": 2}, np.c_[SCORES, [0.25] * 6], 4 / 6),
        ("f1", {}, SCORES, (1 / 2 + 2 / 3) / 2),
        ("f1", {"average": "micro"}, SCORES, 4 / 7),
        ("mcc", {}, SCORES, 0),
        ("pcc", {}, np.array([1, 0, 1, 1, 0, 2]), 15 / math.sqrt(18 * 22)),
        ("ce", {}, SCORES, ENTROPY.mean()),
        ("perplexity", {"ignore_label": 0}, SCORES, np.exp(ENTROPY[LABELS == 1].mean())),
        ("mae", {}, CHANCES, abs(ERRORS).mean()),
        ("mse", {}, CHANCES[:, None], (ERRORS**2).mean()),
        ("rmse", {}, CHANCES, np.sqrt((ERRORS**2).reshape(2, 3).mean(1)).mean()),
        ("pearsonr", {"average": "micro"}, CHANCES, np.corrcoef(LABELS, CHANCES)[0, 1]),
        ("loss", {}, CHANCES, CHANCES.mean()),
    ],
)
def test_metric_over_two_batches(name, settings, predictions, expected):
    config = mx.metric.create(name, **settings).get_config()
    metric = mx.metric.create(json.dumps(config))
    assert metric.get_config() == config
    for rows in (slice(3), slice(3, 6)):
        metric.update(nd.array(LABELS[rows]), nd.array(predictions[rows]))
    assert metric.get()[1] == pytest.approx(expected, abs=1e-6)
    metric.reset_local()
    assert math.isnan(metric.get()[1])
    assert metric.get_global()[1] == pytest.approx(expected, abs=1e-6)


def test_composite_of_names_and_functions():
    def size(label, pred):
        return label.size

    metric = mx.metric.create(["acc", size])
    metric.update_dict({"label": nd.array(LABELS)}, {"output": nd.array(SCORES)})
    assert metric.get_name_value() == [("accuracy", 0.5), ("size", 6)]
    with pytest.raises(ValueError, match="5 labels, but 6 predictions"):
        metric.update([nd.zeros(5)], [nd.array(SCORES)])
    with pytest.raises(AssertionError, match="accuracy"):
        mx.metric.create("acuracy")


def test_speedometer_logs_and_restarts_the_metric(caplog):
    metric, speedometer = mx.metric.Loss(), mx.callback.Speedometer(8, frequent=2)
    with caplog.at_level(logging.INFO):
        for batch in range(5):
            metric.update(None, nd.array([batch]))
            speedometer(SimpleNamespace(epoch=0, nbatch=batch, eval_metric=metric))
    assert [line.split("\t")[::2] for line in caplog.messages] == [
        ["Epoch[0] Batch [0-2]", "loss=1.000000"],
        ["Epoch[0] Batch [2-4]", "loss=3.500000"],
    ]
