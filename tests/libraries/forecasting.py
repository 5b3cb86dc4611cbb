"""GluonTS's models and a forecasting task, for the tests and the benchmark."""

import numpy as np
from gluonts.dataset.common import ListDataset
from gluonts.mx import DeepAREstimator, SimpleFeedForwardEstimator, Trainer, TransformerEstimator

import mxnet as mx
from weights import noise

HORIZON = 12
_SERIES, _HOURS = 24, 400


def _hourly_series():
    """Daily waves of differing size and phase, without and with noise."""
    generator = np.random.RandomState(0)
    size, phase = generator.uniform(1, 10, (2, _SERIES, 1))
    waves = size * (2 + np.sin(np.arange(_HOURS) * 2 * np.pi / 24 + phase))
    return waves, waves + 0.1 * size * generator.randn(_SERIES, _HOURS)


WAVES, VALUES = _hourly_series()
PAST = ListDataset([{"start": "2020-01-01", "target": row[:-HORIZON]} for row in VALUES], freq="h")


class _SeededXavier(mx.init.Initializer):
    """GluonTS's default, with values that do not depend on the framework's random stream."""

    def _init_weight(self, name, array):
        array[:] = noise(array.shape, array.size) * np.sqrt(6 / sum(array.shape))


def estimator(name, dropout_rate=0.1, **training):
    """A model of the default size. By default an epoch is 50 batches of 32."""
    trainer = Trainer(init=_SeededXavier(), **training)
    shared = {"prediction_length": HORIZON, "context_length": 24, "trainer": trainer}
    if name == "feedforward":
        return SimpleFeedForwardEstimator(**shared)
    model = {"deepar": DeepAREstimator, "transformer": TransformerEstimator}[name]
    return model("h", dropout_rate=dropout_rate, **shared)


def quantiles(predictor, levels=(0.5,)):
    """Forecasts of the hours after `PAST`, by level, series and hour."""
    forecasts = list(predictor.predict(PAST))
    return np.array([[forecast.quantile(level) for forecast in forecasts] for level in levels])


def deviation(medians):
    """The absolute error of forecasts, as a share of the values."""
    future = VALUES[:, -HORIZON:]
    return abs(medians - future).sum() / future.sum()
