"""The events that a handler can take, each by inheriting one class."""

from __future__ import annotations

from typing import Any

from .....metric import CompositeEvalMetric, EvalMetric


class EventHandler:
    """The base of handlers. They are called in the order of their `priority`, by default 0."""


class TrainBegin(EventHandler):
    """Called once, before the first epoch."""

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Takes the event."""


class TrainEnd(EventHandler):
    """Called once, after the last epoch."""

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Takes the event."""


class EpochBegin(EventHandler):
    """Called before each epoch."""

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Takes the event."""


class EpochEnd(EventHandler):
    """Called after each epoch."""

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns true to end the training."""
        return False


class BatchBegin(EventHandler):
    """Called before each batch, with the keyword `batch`."""

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Takes the event."""


class BatchEnd(EventHandler):
    """Called after each batch, with the keywords `batch`, `pred`, `label` and `loss`."""

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns true to end the epoch."""
        return False


def list_of(kind: type, values: Any) -> list[Any]:
    """A new list from None, one instance of `kind`, or several."""
    items = list(values) if isinstance(values, list | tuple) else [] if values is None else [values]
    if not all(isinstance(item, kind) for item in items):
        raise ValueError(f"expected an {kind.__name__} or a list of them, got {values!r}")
    return items


def metric_list(metrics: Any) -> list[EvalMetric]:
    """A list of metrics, with composite ones taken apart."""
    return [
        part
        for metric in list_of(EvalMetric, metrics)
        for part in (
            metric_list(metric.metrics) if isinstance(metric, CompositeEvalMetric) else [metric]
        )
    ]
