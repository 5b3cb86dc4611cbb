"""Optimizers for special uses."""

from __future__ import annotations

from typing import Any

from .. import ndarray as nd
from ..ndarray import NDArray
from .base import Index, Optimizer, register

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(Optimizer):
    """AdaGrad with one rate for each row of a matrix, such as an embedding. It has no decay."""

    def __init__(self, eps: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return nd.zeros((weight.shape[0], 1), ctx=weight.context, dtype=weight.dtype)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        common = self._begin_update(index)
        if common.pop("wd"):
            raise AssertionError("GroupAdaGrad does not support weight decay")
        nd.contrib.group_adagrad_update(
            weight, grad, state, out=weight, epsilon=self.float_stable_eps, **common
        )
