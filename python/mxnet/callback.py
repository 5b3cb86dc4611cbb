"""Functions for `Module.fit` to call after each batch or epoch.

Log lines keep MXNet's format, since scripts parse them.
"""

from __future__ import annotations

import logging
import math
import time
from collections import namedtuple
from collections.abc import Callable
from typing import Any

__all__ = [
    "module_checkpoint",
    "do_checkpoint",
    "log_train_metric",
    "Speedometer",
    "ProgressBar",
    "LogValidationMetricsCallback",
]

BatchEndParam = namedtuple("BatchEndParam", ["epoch", "nbatch", "eval_metric", "locals"])


def _every(period: int, action: Callable[..., None]) -> Callable[..., None]:
    """An epoch callback that passes on the count of finished epochs, when `period` divides it."""

    def after_epoch(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (iter_no + 1) % max(int(period), 1) == 0:
            action(iter_no + 1, sym, arg, aux)

    return after_epoch


def module_checkpoint(
    mod: Any, prefix: str, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """An epoch callback that saves a module every `period` epochs."""
    return _every(
        period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, save_optimizer_states)
    )


def do_checkpoint(prefix: str, period: int = 1) -> Callable[..., None]:
    """An epoch callback that writes `prefix-symbol.json` and `prefix-0001.params` and so on."""
    from ._checkpoints import save_checkpoint  # Gluon's programs need no symbols

    return _every(period, lambda *arguments: save_checkpoint(prefix, *arguments))


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[Any], None]:
    """A batch callback that logs the metric every `period` batches, and may then restart it."""

    def after_batch(param: Any) -> None:
        if param.eval_metric is None or param.nbatch % period:
            return
        for name, value in param.eval_metric.get_name_value():
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, name, value)
        if auto_reset:
            param.eval_metric.reset_local()

    return after_batch


class Speedometer:
    """A batch callback that logs the speed and the metric every `frequent` batches.

    With `auto_reset`, each line's metric covers only the batches since the line before.
    """

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size = batch_size
        self.frequent = frequent
        self.auto_reset = auto_reset
        # Whether timing has begun, and if so the batch and the time that it began at.
        self.init, self.last_count, self.tic = False, 0, 0.0

    def __call__(self, param: Any) -> None:
        batch, now = param.nbatch, time.perf_counter()
        if self.init and batch > self.last_count:
            if batch % self.frequent:
                return
            first, seconds = self.last_count, now - self.tic
            speed = (batch - first) * self.batch_size / seconds if seconds > 0 else math.inf
            self._log(param, first if self.auto_reset else 0, f"Speed: {speed:.2f} samples/sec")
        self.init, self.last_count, self.tic = True, batch, now

    def _log(self, param: Any, first: int, speed: str) -> None:
        metric = param.eval_metric
        if metric is None:
            logging.info("Iter[%d] Batch [%d]\t%s", param.epoch, param.nbatch, speed)
            return
        values = "".join(f"\t{name}={value:f}" for name, value in metric.get_name_value())
        logging.info(
            "Epoch[%d] Batch [%d-%d]\t%s%s", param.epoch, first, param.nbatch, speed, values
        )
        if self.auto_reset:
            metric.reset_local()


class ProgressBar:
    """A batch callback that logs a bar of `length` characters, for an epoch of `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total = total
        self.bar_len = length

    def __call__(self, param: Any) -> None:
        share = param.nbatch / self.total
        bar = ("=" * round(self.bar_len * share)).ljust(self.bar_len, "-")
        logging.info("[%s] %d%%\r", bar, math.ceil(100 * param.nbatch / self.total))


class LogValidationMetricsCallback:
    """Logs the metric at the end of an evaluation."""

    def __call__(self, param: Any) -> None:
        for name, value in param.eval_metric.get_name_value() if param.eval_metric else ():
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, name, value)
