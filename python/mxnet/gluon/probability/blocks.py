"""Blocks that add terms to the loss, such as the divergence of a latent code from its prior."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..block import HybridBlock
from ..nn import HybridSequential


class StochasticBlock(HybridBlock):
    """Its `forward`, decorated with `collectLoss`, calls `add_loss`. `losses` has the terms."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._losses: list[Any] = []
        self._added_losses: list[Any] = []

    @property
    def losses(self) -> list[Any]:
        """The terms of the latest call."""
        return self._losses

    def add_loss(self, loss: Any) -> None:
        """Adds a term to those of this call."""
        self._added_losses.append(loss)

    @staticmethod
    def collectLoss(func: Callable[..., Any]) -> Callable[..., Any]:
        """Makes the terms outputs of `forward`, so that a compiled graph computes them too."""

        @functools.wraps(func)
        def with_losses(self: StochasticBlock, *args: Any, **kwargs: Any) -> Any:
            self._added_losses = []
            return func(self, *args, **kwargs), self._added_losses

        vars(with_losses)["collects_losses"] = True
        return with_losses

    def __call__(self, *args: Any) -> Any:
        methods = self.forward, self.hybrid_forward
        if not any(hasattr(method, "collects_losses") for method in methods):
            raise ValueError(f"{type(self).__name__}.forward needs @StochasticBlock.collectLoss")
        output, self._losses = super().__call__(*args)
        return output


class StochasticSequential(StochasticBlock, HybridSequential):
    """Runs its children in turn. `losses` has a list for each that is a `StochasticBlock`."""

    @StochasticBlock.collectLoss
    def forward(self, *args: Any) -> Any:
        for block in self._children.values():
            output = block(*args)
            args = tuple(output) if isinstance(output, list | tuple) else (output,)
            if isinstance(block, StochasticBlock):
                self.add_loss(block.losses)
        return args[0] if len(args) == 1 else args
