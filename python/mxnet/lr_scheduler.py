"""Learning rates as functions of the number of updates."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

__all__ = [
    "LRScheduler",
    "FactorScheduler",
    "MultiFactorScheduler",
    "PolyScheduler",
    "CosineScheduler",
]


class LRScheduler:
    """The base of schedulers. A subclass defines `__call__(num_update)`.

    For the first `warmup_steps` updates the rate rises from `warmup_begin_lr` to `base_lr`
    (`warmup_mode="linear"`), or stays at `warmup_begin_lr` ("constant").
    """

    def __init__(
        self,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        if warmup_begin_lr > base_lr:
            raise ValueError(f"warmup_begin_lr, {warmup_begin_lr}, exceeds base_lr, {base_lr}")
        if warmup_steps < 0:
            raise ValueError(f"warmup_steps cannot be negative, got {warmup_steps}")
        if warmup_mode not in ("linear", "constant"):
            raise ValueError(f"warmup_mode must be 'linear' or 'constant', got {warmup_mode!r}")
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps = warmup_steps
        self.warmup_begin_lr = warmup_begin_lr
        self.warmup_mode = warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate of an update before `warmup_steps`."""
        rise = self.warmup_final_lr - self.warmup_begin_lr if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + rise * num_update / self.warmup_steps

    def __call__(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class _Stepped(LRScheduler):
    """Multiplies `base_lr` itself by `factor` at each boundary, so callers may change it midway."""

    count: int  # the last boundary that was passed
    factor: float
    stop_factor_lr = 0.0

    def _set_factor(self, factor: float) -> None:
        if factor > 1:
            raise ValueError(f"factor must be at most 1, got {factor}")
        self.factor = factor
        self.count = 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(
            {"count": 0} | state
        )  # version 0.1.0 saved none before the first boundary

    def _pass_boundary(self, num_update: int) -> bool:
        """Moves `count` to the next boundary, if that comes before `num_update`."""
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        while self._pass_boundary(num_update):
            self.base_lr = max(self.base_lr * self.factor, self.stop_factor_lr)
            logging.info("Update[%d]: Change learning rate to %0.5e", num_update, self.base_lr)
        return self.base_lr


class FactorScheduler(_Stepped):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if step < 1:
            raise ValueError(f"step must be at least 1, got {step}")
        self._set_factor(factor)
        self.step = step
        self.stop_factor_lr = stop_factor_lr

    def _pass_boundary(self, num_update: int) -> bool:
        if num_update <= self.count + self.step:
            return False
        self.count += self.step
        return True


class MultiFactorScheduler(_Stepped):
    """Multiplies the rate by `factor` after each of the update counts in `step`."""

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if any(later <= earlier for earlier, later in pairwise([0, *step])):
            raise ValueError(f"step must be positive counts that increase, got {step}")
        self._set_factor(factor)
        self.step = step
        self.cur_step_ind = 0

    def _pass_boundary(self, num_update: int) -> bool:
        if self.cur_step_ind >= len(self.step) or num_update <= self.step[self.cur_step_ind]:
            return False
        self.count = self.step[self.cur_step_ind]
        self.cur_step_ind += 1
        return True


class _Annealed(LRScheduler):
    """Falls along a curve, from the end of the warm-up to `final_lr` at `max_update`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update < 1:
            raise ValueError(f"max_update must be at least 1, got {max_update}")
        self.base_lr_orig = base_lr
        self.final_lr = final_lr
        self.max_update = max_update
        self.max_steps = max_update - warmup_steps

    def _remaining(self, progress: float) -> float:
        """Falls from 1 to 0 as `progress` rises from 0 to 1."""
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        done = num_update - self.warmup_steps
        remaining = self._remaining(done / self.max_steps if done < self.max_steps else 1)
        self.base_lr = self.final_lr + (self.base_lr_orig - self.final_lr) * remaining
        return self.base_lr


class PolyScheduler(_Annealed):
    """Falls from `base_lr` to `final_lr` as `(1 - progress) ** pwr`, until `max_update`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _remaining(self, progress: float) -> float:
        return (1 - progress) ** self.power


class CosineScheduler(_Annealed):
    """Falls from `base_lr` to `final_lr` along half a period of a cosine, until `max_update`."""

    def _remaining(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2
