"""The schedulers of MXNet's first releases. `mx.lr_scheduler` has their successors."""


class LearningRateScheduler:
    """Gives the learning rate for an iteration. The optimizer sets `base_lr`."""

    base_lr = 0.01

    def __call__(self, iteration: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class FactorScheduler(LearningRateScheduler):
    """Multiplies the rate by `factor` after every `step` iterations."""

    def __init__(self, step: int, factor: float = 0.1) -> None:
        if step < 1 or factor >= 1:
            raise ValueError(f"expected step >= 1 and factor < 1, got {step} and {factor}")
        self.step = step
        self.factor = factor

    def __call__(self, iteration: int) -> float:
        return self.base_lr * self.factor ** (iteration // self.step)
