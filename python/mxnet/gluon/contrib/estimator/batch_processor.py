"""What the estimator does with one batch."""

from __future__ import annotations

from typing import Any

from .... import autograd
from ...utils import split_and_load

__all__ = ["BatchProcessor"]

# The inputs, labels, predictions and losses, each with one array per context.
BatchResults = tuple[list[Any], list[Any], list[Any], list[Any]]


class BatchProcessor:
    """Handles batches of one input and one label. Subclass it for other kinds."""

    def _get_data_and_label(
        self, batch: Any, ctx: Any, batch_axis: int = 0
    ) -> tuple[list[Any], list[Any]]:
        return split_and_load(batch[0], ctx, batch_axis), split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(self, estimator: Any, val_batch: Any, batch_axis: int = 0) -> BatchResults:
        """Runs the validation network and loss."""
        inputs, labels = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        predictions = list(map(estimator.val_net, inputs))
        return inputs, labels, predictions, list(map(estimator.val_loss, predictions, labels))

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> BatchResults:
        """Computes the gradients, which `GradientUpdateHandler` then applies."""
        inputs, labels = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            predictions = list(map(estimator.net, inputs))
            losses = list(map(estimator.loss, predictions, labels))
        autograd.backward(losses)
        return inputs, labels, predictions, losses
