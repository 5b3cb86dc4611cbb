import numpy as np
import pytest
from gluonts.model.predictor import Predictor
from gluonts.mx.trainer.callback import TrainingHistory

import mxnet as mx
from forecasting import HORIZON, PAST, VALUES, WAVES, deviation, estimator, quantiles
from results import assert_close

MODELS = ["deepar", "feedforward", "transformer"]


def assert_as_accurate(ours, theirs):
    assert_close(ours[:1], theirs[:1], tolerance=0.02)
    assert ours[1] < 1.15 * theirs[1]


@pytest.mark.parametrize("name", MODELS)
def test_forecasts_are_accurate(name, as_on_mxnet):
    # Without dropout, training takes the same course on both frameworks.
    history = TrainingHistory()
    predictor = estimator(name, dropout_rate=0, epochs=6, callbacks=[history]).train(PAST)
    low, median, high = quantiles(predictor, (0.1, 0.5, 0.9))
    future, error = VALUES[:, -HORIZON:], deviation(median)
    coverage = np.mean((low < future) & (future < high))
    print(f"error {error:.2%}, coverage {coverage:.0%}, losses", np.round(history.loss_history, 3))
    assert error < 1.5 * deviation(WAVES[:, -HORIZON:])  # the least that the noise allows
    assert 0.6 < coverage < 0.95
    as_on_mxnet([np.array(history.loss_history, float), error], assert_as_accurate)


@pytest.mark.parametrize("name", MODELS)
def test_predictors_forecast_the_same_when_reloaded(name, tmp_path):
    def forecast(predictor):
        mx.random.seed(1)
        return [quantiles(predictor)]

    def reloaded(predictor, folder):
        folder.mkdir()
        predictor.serialize(folder)
        return Predictor.deserialize(folder)

    trained = estimator(name, epochs=1).train(PAST)
    expected = forecast(trained)
    assert_close(forecast(reloaded(trained, tmp_path / "block")), expected)
    graph = trained.as_symbol_block_predictor(dataset=PAST)
    assert_close(forecast(reloaded(graph, tmp_path / "graph")), forecast(graph))
    # A graph may draw its samples in another order.
    assert_close(forecast(graph), expected, tolerance=0.2)
