"""Handlers that watch a metric improve.

Their `mode` says whether "min" or "max" is best. "auto" takes accuracies, F1 scores and
correlations as better when higher, and all else as better when lower.
"""

from __future__ import annotations

import math
import os
import re
import warnings
from pathlib import Path
from typing import Any

from ....._files import saved_together
from .....base import MXNetError
from .....metric import EvalMetric
from .events import BatchEnd, EpochEnd, TrainEnd
from .loop import Counting


def _direction(monitor: Any, mode: str) -> int:
    """1 if higher values of the metric are better, and -1 if lower ones are."""
    if not isinstance(monitor, EvalMetric):
        raise ValueError(f"monitor must be one of the estimator's metrics, got {monitor!r}")
    if mode not in ("auto", "min", "max"):
        raise ValueError(f"mode must be 'auto', 'min' or 'max', got {mode!r}")
    is_score = re.search("acc|f1|mcc|pcc|pearson", monitor.name.lower())
    return 1 if mode == "max" or (mode == "auto" and is_score) else -1


def _value(monitor: Any) -> float:
    name, value = monitor.get()
    if math.isnan(value):
        warnings.warn(
            f"{name} has no value: is it one that the estimator updates?",
            RuntimeWarning,
            stacklevel=2,
        )
    return value


class EarlyStoppingHandler(Counting, EpochEnd, TrainEnd):
    """Ends the training once `monitor` has failed to improve for `patience` epochs in a row.

    To improve, it must beat its best value, or at first `baseline`, by more than `min_delta`.
    """

    def __init__(
        self,
        monitor: EvalMetric,
        min_delta: float = 0,
        patience: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
    ) -> None:
        self._direction = _direction(monitor, mode)
        self.monitor = monitor
        self.min_delta = min_delta
        self.patience = patience
        self.baseline = baseline

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        self.best = -self._direction * math.inf if self.baseline is None else self.baseline
        self.wait = self.stopped_epoch = 0
        self.stop_training = False

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        value = _value(self.monitor)
        if self._direction * (value - self.best) > self.min_delta:
            self.best, self.wait = value, 0
        elif not math.isnan(value):
            self.wait += 1
            if self.wait >= self.patience:
                self.stopped_epoch, self.stop_training = self.current_epoch, True
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.stop_training:
            estimator.logger.info(
                "[Epoch %d] Stopped early: %s no longer improves",
                self.stopped_epoch,
                self.monitor.name,
            )


class CheckpointHandler(Counting, BatchEnd, EpochEnd):
    """Saves the parameters and the trainer's state every so many epochs or batches.

    The files are `model_prefix-epochEbatchB.params` and `.states`, and the last `max_checkpoints`
    of a training are kept. `save_best` also keeps the best by `monitor`, as `model_prefix-best`.
    `resume_from_checkpoint` loads the latest, and trains only for what remains.
    """

    def __init__(
        self,
        model_dir: str | os.PathLike[str],
        model_prefix: str = "model",
        monitor: EvalMetric | None = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        self._direction = _direction(monitor, mode) if save_best else 1
        os.makedirs(model_dir, exist_ok=True)
        self.model_dir = model_dir
        self.model_prefix = model_prefix
        self.monitor = monitor
        self.verbose = verbose
        self.save_best = save_best
        self.epoch_period = epoch_period
        self.batch_period = batch_period
        self.max_checkpoints = max_checkpoints
        self.resume_from_checkpoint = resume_from_checkpoint
        self.saved_checkpoints: list[str] = []

    def _path(self, name: str) -> str:
        return os.path.join(self.model_dir, name)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        self.best = -self._direction * math.inf
        self._epochs_before = self._batches_before = 0
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def _resume(self, estimator: Any) -> None:
        by_epoch = estimator.max_epoch is not None
        if (self.batch_period if by_epoch else self.epoch_period) or not (
            self.epoch_period or self.batch_period
        ):
            raise AssertionError(
                "to resume, save with only epoch_period when fit is given epochs, "
                "and with only batch_period when it is given batches"
            )
        pattern = re.escape(self.model_prefix) + r"-epoch(\d+)batch(\d+)"
        # The trainer's state is written last, so it marks a whole checkpoint.
        matches = (
            re.fullmatch(pattern, file.stem) for file in Path(self.model_dir).glob("*.states")
        )
        found = sorted((int(match[1]), int(match[2]), match[0]) for match in matches if match)
        if not found:
            estimator.logger.info("No checkpoint in %s: training from the start", self.model_dir)
            return
        epoch, batch, name = found[-1]
        # A file written at the end of a batch bears that batch's index, not the count of batches.
        self._epochs_before, self._batches_before = (
            (epoch + 1, batch) if by_epoch else (epoch, batch + 1)
        )
        limit, done = (
            ("max_epoch", self._epochs_before) if by_epoch else ("max_batch", self._batches_before)
        )
        if getattr(estimator, limit) <= done:
            raise ValueError(
                f"{name} has already reached the limit of {getattr(estimator, limit)} given to fit"
            )
        setattr(estimator, limit, getattr(estimator, limit) - done)
        estimator.net.load_parameters(self._path(f"{name}.params"), ctx=estimator.context)
        estimator.trainer.load_states(self._path(f"{name}.states"))
        self.saved_checkpoints = [name for _, _, name in found]
        estimator.logger.info("Resumed from %s", name)

    def _write(self, estimator: Any, name: str) -> None:
        with saved_together():
            estimator.net.save_parameters(self._path(f"{name}.params"))
            estimator.trainer.save_states(self._path(f"{name}.states"))
        if self.verbose:
            estimator.logger.info("Saved %s", self._path(name))

    def _save(self, estimator: Any) -> None:
        epoch, batch = (
            self._epochs_before + self.current_epoch,
            self._batches_before + self.current_batch,
        )
        name = f"{self.model_prefix}-epoch{epoch}batch{batch}"
        self._write(estimator, name)
        self.saved_checkpoints = [*(old for old in self.saved_checkpoints if old != name), name]
        while len(self.saved_checkpoints) > self.max_checkpoints:
            oldest = self.saved_checkpoints.pop(0)
            for suffix in (".params", ".states"):
                Path(self._path(oldest + suffix)).unlink(missing_ok=True)
        if self.save_best and self._direction * ((value := _value(self.monitor)) - self.best) > 0:
            self.best = value
            self._write(estimator, f"{self.model_prefix}-best")

    def _save_graph(self, net: Any) -> None:
        try:
            traced = net._as_graph()
        except MXNetError:  # its `forward` runs eagerly
            return
        if traced is not None:
            traced[1].save(self._path(f"{self.model_prefix}-symbol.json"))

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.current_batch == 0 and hasattr(estimator.net, "_as_graph"):
            self._save_graph(estimator.net)
        if self.batch_period and (self.current_batch + 1) % self.batch_period == 0:
            self._save(estimator)
        self.current_batch += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.epoch_period and (self.current_epoch + 1) % self.epoch_period == 0:
            self._save(estimator)
        self.current_epoch += 1
