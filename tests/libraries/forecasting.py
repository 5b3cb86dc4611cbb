"""GluonTS's models and a forecasting task, for the tests and the benchmark."""

import numpy as np
from gluonts.dataset.common import ListDataset
from gluonts.mx import DeepAREstimator, SimpleFeedForwardEstimator, Trainer, TransformerEstimator

HORIZON = 12
_SERIES, _HOURS = 24, 400


def _hourly_series():
    """Daily waves of differing size and phase, without and with 5% of noise."""
    generator = np.random.RandomState(0)
    size, phase = generator.uniform(1, 10, (2, _SERIES, 1))
    waves = size * (2 + np.sin(np.arange(_HOURS) * 2 * np.pi / 24 + phase))
    return waves, waves + 0.1 * size * generator.randn(_SERIES, _HOURS)


WAVES, VALUES = _hourly_series()
PAST = ListDataset([{"start": "2020-01-01", "target": row[:-HORIZON]} for row in VALUES], freq="h")


def estimator(name, **training):
    """A model with its default settings. By default an epoch is 50 batches of 32."""
    shared = {"prediction_length": HORIZON, "context_length": 24, "trainer": Trainer(**training)}
    if name == "feedforward":
        return SimpleFeedForwardEstimator(**shared)
    return {"deepar": DeepAREstimator, "transformer": TransformerEstimator}[name]("h", **shared)


def quantiles(predictor, levels=(0.5,)):
    """Forecasts of the hours after `PAST`, by level, series and hour."""
    forecasts = list(predictor.predict(PAST))
    return np.array([[forecast.quantile(level) for forecast in forecasts] for level in levels])


def deviation(medians):
    """The absolute error of forecasts, as a share of the values."""
    future = VALUES[:, -HORIZON:]
    return abs(medians - future).sum() / future.sum()
