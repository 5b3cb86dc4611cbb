"""A module that corrects each batch's gradient with that of the whole data (Johnson and Zhang)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...module import Module


def _gradients(module: Module) -> Iterator[tuple[str, list[Any]]]:
    """Each trained parameter's name, and its gradient on every device."""
    rows = zip(module._param_names, module._exec_group.grad_arrays)
    return ((name, arrays) for name, arrays in rows if arrays[0] is not None)


class SVRGModule(Module):
    """A `Module` that steps along `g(w) - g(s) + mean g(s)`, where `g` is a batch's gradient.

    `s` is a snapshot of the weights, which `fit` renews every `update_freq` epochs.
    """

    def __init__(self, symbol: Any, *args: Any, update_freq: int, **kwargs: Any) -> None:
        if not isinstance(update_freq, int):
            raise TypeError(f"update_freq must be a number of epochs, not {update_freq!r}")
        if update_freq < 1:
            raise ValueError(f"update_freq must be positive, not {update_freq}")
        super().__init__(symbol, *args, **kwargs)
        self.update_freq = update_freq
        self._mod_aux = Module(symbol, *args, **kwargs)  # holds the snapshot
        self._mean_gradients: dict[str, list[Any]] = {}

    def bind(self, *args: Any, **kwargs: Any) -> None:
        super().bind(*args, **kwargs)
        if self.for_training:
            shapes = self.data_shapes, self.label_shapes
            self._mod_aux.bind(*shapes, force_rebind=True, grad_req=self._grad_req)

    def update_full_grads(self, train_data: Any) -> None:
        """Takes a snapshot, and finds its mean gradient over one pass of `train_data`."""
        self._mod_aux.set_params(*self.get_params())
        totals = {n: [g.zeros_like() for g in arrays] for n, arrays in _gradients(self._mod_aux)}
        batches = 0
        train_data.reset()
        for batch in train_data:
            self._mod_aux.forward_backward(batch)
            batches += 1
            for name, arrays in _gradients(self._mod_aux):
                totals[name] = [total + g for total, g in zip(totals[name], arrays)]
        train_data.reset()
        if batches == 0:
            raise ValueError("update_full_grads needs at least one batch")
        self._mean_gradients = {n: [t / batches for t in arrays] for n, arrays in totals.items()}

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        super().forward(data_batch, is_train)
        if self._mean_gradients and (self.for_training if is_train is None else is_train):
            self._mod_aux.forward(data_batch, is_train=True)

    def backward(self, out_grads: Any = None) -> None:
        super().backward(out_grads)
        if self._mean_gradients:
            self._mod_aux.backward(out_grads)

    def update(self) -> None:
        """Steps along the corrected gradient, or the plain one until there is a snapshot."""
        if self._mean_gradients:
            at_snapshot = dict(_gradients(self._mod_aux))
            for name, arrays in _gradients(self):
                for own, old, mean in zip(arrays, at_snapshot[name], self._mean_gradients[name]):
                    own += mean - old
        super().update()

    def _train_epoch(self, epoch: int, train_data: Any, *args: Any, **kwargs: Any) -> None:
        if epoch % self.update_freq == 0 or not self._mean_gradients:
            self.update_full_grads(train_data)
        super()._train_epoch(epoch, train_data, *args, **kwargs)
