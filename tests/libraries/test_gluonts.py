import numpy as np
import pytest
from gluonts.model.predictor import Predictor

import mxnet as mx
from forecasting import HORIZON, PAST, VALUES, WAVES, deviation, estimator, quantiles
from results import assert_close

MODELS = ["deepar", "feedforward", "transformer"]


def assert_as_accurate(ours, theirs):
    assert np.median(ours) < 1.15 * np.median(theirs)


@pytest.mark.parametrize("name", MODELS)
def test_forecasts_are_accurate(name, as_on_mxnet):
    future, deviations, coverages = VALUES[:, -HORIZON:], [], []
    for _ in range(3):
        low, median, high = quantiles(estimator(name, epochs=6).train(PAST), (0.1, 0.5, 0.9))
        deviations.append(deviation(median))
        coverages.append(np.mean((low < future) & (future < high)))
    print("deviations", np.round(deviations, 4), "within the 80% interval", np.round(coverages, 2))
    assert 0.6 < np.mean(coverages) < 0.95
    least = deviation(WAVES[:, -HORIZON:])  # that the noise allows
    assert np.median(deviations) < 1.5 * least
    as_on_mxnet([np.array(deviations)], assert_as_accurate)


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
