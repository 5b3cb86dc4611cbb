"""Optimizers for special uses."""

from __future__ import annotations

from typing import Any

from .. import _api
from .. import ndarray as nd
from ..ndarray import NDArray
from .base import Index, Optimizer, register

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(Optimizer):
    """AdaGrad with one rate for each row of a matrix, such as an embedding. It has no decay.

    `eps` is added under the root. MXNet 2.0's `epsilon` takes its place, and is added to the root.
    """

    epsilon: float | None = None

    def __init__(
        self,
        eps: float = 1e-5,
        *,
        epsilon: float | None = _api.GROUP_ADAGRAD_EPSILON,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps
        self.epsilon = epsilon

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return nd.zeros((weight.shape[0], 1), weight.context, weight.dtype, weight.stype)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        if self._get_wd(index):
            raise AssertionError("GroupAdaGrad does not support weight decay")
        self._update_count(index)
        if self.epsilon is not None:
            slope = grad.as_nd_ndarray().tostype("default") * self.rescale_grad
            if self.clip_gradient:
                slope = slope.clip(-self.clip_gradient, self.clip_gradient)
            state[:] = total = state.tostype("default") + slope.square().mean(1, keepdims=True)
            step = self._get_lr(index) * slope / (total.sqrt() + self.epsilon)
            weight[:] = weight.as_nd_ndarray().tostype("default") - step
            return
        nd.contrib.group_adagrad_update(
            weight,
            grad,
            state,
            out=weight,
            lr=self._get_lr(index),
            rescale_grad=self.rescale_grad,
            clip_gradient=self.clip_gradient or -1,
            epsilon=self.float_stable_eps,
        )
