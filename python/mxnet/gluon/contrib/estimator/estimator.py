"""The training loop."""

from __future__ import annotations

import copy
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

from .... import metric
from ....context import Context, cpu, gpu, num_gpus, one_of
from ...block import Block
from ...data import DataLoader
from ...loss import Loss, SoftmaxCrossEntropyLoss
from ...trainer import Trainer
from .batch_processor import BatchProcessor, BatchResults
from .event_handler import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    EventHandler,
    GradientUpdateHandler,
    LoggingHandler,
    MetricHandler,
    StoppingHandler,
    TrainBegin,
    TrainEnd,
    ValidationHandler,
)
from .event_handler.events import list_of, metric_list

__all__ = ["Estimator"]

_EVENTS = {
    "train_begin": TrainBegin,
    "epoch_begin": EpochBegin,
    "batch_begin": BatchBegin,
    "batch_end": BatchEnd,
    "epoch_end": EpochEnd,
    "train_end": TrainEnd,
}


def _checked(value: Any, kind: type, name: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be a {kind.__name__}, got {type(value).__name__}")
    return value


def _contexts(context: Any) -> list[Context]:
    contexts = list_of(Context, context)
    for ctx in contexts:
        if ctx.device_type == "gpu" and ctx.device_id >= num_gpus():
            raise AssertionError(f"{ctx} is not available: there are {num_gpus()} GPUs")
    return contexts or [gpu() if num_gpus() else cpu()]


def _named_for(stage: str, metrics: list[metric.EvalMetric]) -> list[metric.EvalMetric]:
    for each in metrics:
        each.name = f"{stage} {each.name.removeprefix('training ').removeprefix('validation ')}"
    return metrics


class Estimator:
    """Trains and validates a network.

    Parameters that are not initialized yet are, with `initializer`. The defaults are the loss as a
    metric (with accuracy, for softmax cross-entropy), plain SGD, and for validation the same
    network and loss with copies of the metrics.
    """

    def __init__(
        self,
        net: Block,
        loss: Loss,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: Any = None,
        val_net: Block | None = None,
        val_loss: Loss | None = None,
        batch_processor: BatchProcessor | None = None,
        device: Any = None,
    ) -> None:
        self.net = net
        self.val_net = net if val_net is None else val_net
        self.loss = _checked(loss, Loss, "loss")
        self.val_loss = _checked(val_loss or loss, Loss, "val_loss")
        self.batch_processor = _checked(
            batch_processor or BatchProcessor(), BatchProcessor, "batch_processor"
        )
        self.context = self.device = _contexts(one_of(context, device))
        self._train_metrics = _named_for(
            "training", metric_list(train_metrics) or self._default_metrics()
        )
        self._val_metrics = _named_for(
            "validation", metric_list(val_metrics) or copy.deepcopy(self._train_metrics)
        )
        self.max_epoch: int | None = None
        self.max_batch: int | None = None
        self.batch_axis = 0
        self.logger = logging.Logger("Estimator", logging.INFO)
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        self._initialize(initializer)
        if trainer is None:
            warnings.warn(
                "No trainer specified: using SGD with a learning rate of 0.001", stacklevel=2
            )
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer = _checked(trainer, Trainer, "trainer")

    def _default_metrics(self) -> list[metric.EvalMetric]:
        accuracy = [metric.Accuracy()] if isinstance(self.loss, SoftmaxCrossEntropyLoss) else []
        return [*accuracy, metric.Loss(self.loss.name.rstrip("0123456789"))]

    def _initialize(self, initializer: Any) -> None:
        parameters = self.net.collect_params().values()
        waiting = [p for p in parameters if p._data is None and not p._deferred_init]
        if initializer is not None and not waiting:
            warnings.warn(
                "Network already fully initialized, so the initializer is not used: "
                "call net.initialize(force_reinit=True) to replace its values",
                stacklevel=3,
            )
        for parameter in waiting:
            parameter.initialize(ctx=self.context, default_init=initializer)

    @property
    def train_metrics(self) -> list[metric.EvalMetric]:
        """The metrics of the training data."""
        return self._train_metrics

    @property
    def val_metrics(self) -> list[metric.EvalMetric]:
        """The metrics of the validation data."""
        return self._val_metrics

    def _completed(self, event_handlers: Any, defaults: list[EventHandler]) -> list[EventHandler]:
        """The given handlers and the defaults of the other kinds, in the order of their calls."""
        given = list_of(EventHandler, event_handlers)
        known = {id(each) for each in self.train_metrics + self.val_metrics}
        for handler in given:
            watched = [*getattr(handler, "metrics", ()), getattr(handler, "monitor", None)]
            for each in watched:
                if isinstance(each, metric.EvalMetric) and id(each) not in known:
                    raise ValueError(
                        f"{type(handler).__name__} reads the metric {each.name!r}, which nothing "
                        "updates: take one from the estimator's train_metrics or val_metrics"
                    )
        added = [d for d in defaults if not any(isinstance(handler, type(d)) for handler in given)]
        return sorted(given + added, key=lambda handler: getattr(handler, "priority", 0))

    def _prepare_default_handlers(self, val_data: Any, event_handlers: Any) -> list[EventHandler]:
        defaults: list[EventHandler] = [
            GradientUpdateHandler(),
            MetricHandler(self.train_metrics),
            *([] if val_data is None else [ValidationHandler(val_data, self.evaluate)]),
            StoppingHandler(),
            LoggingHandler(metrics=self.train_metrics),
        ]
        return self._completed(event_handlers, defaults)

    def _categorize_handlers(self, event_handlers: list[EventHandler]) -> tuple[list[Any], ...]:
        """The handlers of each event, in the order in which the events first happen."""
        return tuple(
            [h for h in event_handlers if isinstance(h, kind)] for kind in _EVENTS.values()
        )

    def _announcer(self, handlers: list[EventHandler]) -> Callable[..., bool]:
        """A function that tells the handlers of an event, and returns whether one asks to stop."""
        by_event = dict(zip(_EVENTS, self._categorize_handlers(handlers)))

        def announce(event: str, **details: Any) -> bool:
            answers = [getattr(handler, event)(self, **details) for handler in by_event[event]]
            return any(answers)

        return announce

    def _run_epoch(
        self,
        data: DataLoader,
        process: Callable[..., BatchResults],
        batch_axis: int,
        announce: Callable[..., bool],
    ) -> bool:
        announce("epoch_begin")
        for batch in data:
            announce("batch_begin", batch=batch)
            _, label, pred, loss = process(self, batch, batch_axis)
            if announce("batch_end", batch=batch, pred=pred, label=label, loss=loss):
                break
        return announce("epoch_end")

    def evaluate(
        self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Any = None
    ) -> None:
        """Makes one pass over `val_data`, which leaves its results in `val_metrics`."""
        _checked(val_data, DataLoader, "val_data")
        defaults: list[EventHandler] = [
            MetricHandler(self.val_metrics),
            LoggingHandler(metrics=self.val_metrics),
        ]
        announce = self._announcer(self._completed(event_handlers, defaults))
        self._run_epoch(val_data, self.batch_processor.evaluate_batch, batch_axis, announce)

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Trains for a number of either `epochs` or `batches`, validating after each epoch."""
        _checked(train_data, DataLoader, "train_data")
        if (epochs is None) == (batches is None) or (epochs or batches or 0) < 1:
            raise ValueError(
                f"fit takes a positive number of epochs or of batches, got {epochs} and {batches}"
            )
        if len(train_data) == 0:
            raise ValueError("train_data has no batches")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        announce = self._announcer(self._prepare_default_handlers(val_data, event_handlers))
        announce("train_begin")
        while not self._run_epoch(train_data, self.batch_processor.fit_batch, batch_axis, announce):
            pass
        announce("train_end")
