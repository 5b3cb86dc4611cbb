"""Dynamic loss scaling, which keeps small gradients from vanishing in float16."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from ... import _core
from ... import ndarray as nd
from ...gluon import Trainer

_LARGEST_SCALE = 2.0**24
_STEPS_BEFORE_DOUBLING = 2000


class LossScaler:
    """Halves `loss_scale` when gradients overflow, and doubles it after many steps without."""

    def __init__(self) -> None:
        self.loss_scale = self._next_scale = 2.0**16
        self._good_steps = 0

    def start_step(self) -> float:
        """Returns the scale for the next backward pass."""
        self.loss_scale = self._next_scale
        return self.loss_scale

    def has_overflow(self, params: Iterable[Any]) -> bool:
        """Whether any gradient of these parameters is not finite. Sets the next step's scale."""
        groups = collections.defaultdict(list)
        for param in params:
            for gradient in param._grad or ():
                groups[gradient.context].append(gradient.as_nd_ndarray())
        # Each GPU is waited for once, after all of them have their work.
        verdicts = [nd.multi_all_finite(*each, num_arrays=len(each)) for each in groups.values()]
        overflows = not all(verdicts)
        self._good_steps = 0 if overflows else self._good_steps + 1
        if overflows:
            self._next_scale = self.loss_scale / 2
        elif self._good_steps % _STEPS_BEFORE_DOUBLING == 0:
            self._next_scale = min(self.loss_scale * 2, _LARGEST_SCALE)
        return overflows


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Prepares a trainer for `scale_loss`. It will skip the steps whose gradients overflow."""
    if not isinstance(optimizer_or_trainer, Trainer):
        raise TypeError(f"expected a gluon.Trainer, got {type(optimizer_or_trainer).__name__}")
    if optimizer_or_trainer._amp_loss_scaler is None:
        optimizer_or_trainer._amp_loss_scaler = LossScaler()
        optimizer_or_trainer._amp_original_scale = optimizer_or_trainer._scale


def _scaler_of(trainer: Trainer) -> LossScaler:
    if trainer._amp_loss_scaler is None:
        raise AssertionError("the trainer has no loss scaler: call amp.init_trainer first")
    return trainer._amp_loss_scaler


@contextlib.contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Trainer) -> Iterator[Any]:
    """Gives the loss, or list of losses, to run backward. The trainer's step undoes the scale."""
    scale = _scaler_of(optimizer_or_trainer).start_step()
    optimizer_or_trainer._scale = optimizer_or_trainer._amp_original_scale / scale
    _core.set_loss_scale(scale)  # output layers such as SoftmaxOutput ignore the head gradient
    try:
        yield [each * scale for each in loss] if isinstance(loss, list | tuple) else loss * scale
    finally:
        _core.set_loss_scale(1)


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Undoes the scale in the gradients themselves, as clipping them needs."""
    trainer = optimizer_or_trainer
    _scaler_of(trainer)
    for param in trainer._params:
        for gradient in param._grad or ():
            gradient *= trainer._scale / trainer._amp_original_scale
    trainer._scale = trainer._amp_original_scale
