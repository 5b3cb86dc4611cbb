import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.gluon.contrib import estimator as loop

from .helpers import assert_close, random


@pytest.fixture
def batches():
    x = random(32, 2)
    return gluon.data.DataLoader(gluon.data.ArrayDataset(x, (x[:, 0] > 0).astype("float32")), 8)


def make_estimator(learning_rate=1.0):
    network = gluon.nn.Dense(2)
    network.initialize(mx.init.Zero())
    settings = {"learning_rate": learning_rate, "momentum": 0.5}
    trainer = gluon.Trainer(network.collect_params(), "sgd", settings)
    return loop.Estimator(network, gluon.loss.SoftmaxCELoss(), trainer=trainer)


def test_fit_learns_validates_and_logs(batches, capsys):
    estimator = make_estimator()
    estimator.fit(batches, batches, epochs=5)
    name, accuracy = estimator.val_metrics[0].get()
    assert (name, accuracy > 0.9) == ("validation accuracy", True)
    assert "[Epoch 4] Finished in" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("unit", "first", "total", "periods", "last"),
    [
        ("epochs", 1, 3, {}, "epoch2batch12"),
        ("batches", 4, 8, {"epoch_period": None, "batch_period": 2}, "epoch0batch7"),
    ],
)
def test_a_resumed_training_ends_where_a_whole_one_does(
    batches, tmp_path, unit, first, total, periods, last
):
    whole = make_estimator()
    whole.fit(batches, **{unit: total})
    for limit in (first, total):
        resumed = make_estimator()
        handler = loop.CheckpointHandler(
            tmp_path, max_checkpoints=1, resume_from_checkpoint=True, **periods
        )
        resumed.fit(batches, event_handlers=handler, **{unit: limit})
    assert_close(resumed.net.weight.data(), whole.net.weight.data())
    assert {file.stem for file in tmp_path.glob("*.params")} == {f"model-{last}"}


@pytest.mark.parametrize(("learning_rate", "epochs"), [(0.0, 3), (0.1, 5)])
def test_early_stopping_waits_for_a_loss_to_stop_falling(batches, learning_rate, epochs):
    estimator = make_estimator(learning_rate)
    handler = loop.EarlyStoppingHandler(estimator.train_metrics[1], patience=2)
    estimator.fit(batches, epochs=5, event_handlers=[handler])
    assert handler.current_epoch == epochs


def test_bad_requests_are_refused(batches):
    estimator = make_estimator()
    with pytest.raises(ValueError, match="nothing updates"):
        estimator.fit(
            batches, epochs=1, event_handlers=loop.LoggingHandler(metrics=mx.metric.MAE())
        )
    with pytest.raises(ValueError, match="epochs or of batches"):
        estimator.fit(batches)
