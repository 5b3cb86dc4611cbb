"""The relatives of Adam that MXNet 2.0 added."""

from __future__ import annotations

from typing import Any

from .. import ndarray as nd
from ..ndarray import NDArray
from .base import Arrays, Index, Optimizer, Settings, register
from .optimizer import _Moments, _zero_states

__all__ = ["LANS", "AdaBelief", "AdamW"]


class _OptionallyCorrected(_Moments):
    """With `correct_bias`, the rate makes up for the means' start at zero, as Adam's does."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        correct_bias: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, **kwargs)
        self.epsilon = epsilon
        self.correct_bias = correct_bias

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        super()._add_settings(settings, indices, weights)
        settings["epsilon"] = self.epsilon
        if not self.correct_bias:
            settings["step"] = 0


@register
class AdamW(_OptionallyCorrected):
    """Adam whose weight decay goes straight to the weights, past the running means."""

    _RULE = "decoupled_adam"


@register
class AdaBelief(_OptionallyCorrected):
    """Adam with the gradient's deviation from its running mean in place of its size."""

    _RULE = "adabelief"


@register
class LANS(Optimizer):
    """LAMB on gradients of length 1, with a share `1 - beta1` of each step along the latest."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1 = beta1
        self.beta2 = beta2
        self.epsilon = epsilon
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 2)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        # It needs four norms, and a fused rule can take two.
        self._update_count(index)
        rate, decay = self._get_lr(index), self._get_wd(index)
        step = self._index_update_count[index]
        values, mean, square = (array.as_nd_ndarray() for array in (weight, *state))
        slope = grad.as_nd_ndarray().tostype("default") * self.rescale_grad
        length = slope.norm()
        slope = slope / (length + (length == 0))
        if self.clip_gradient:
            slope = slope.clip(-self.clip_gradient, self.clip_gradient)
        nd.elemwise_add(self.beta1 * mean, (1 - self.beta1) * slope, out=mean)
        nd.elemwise_add(self.beta2 * square, (1 - self.beta2) * slope.square(), out=square)

        root = (square / (1 - self.beta2**step)).sqrt() + self.epsilon
        slopes = mean / (1 - self.beta1**step), slope
        directions = [each / root + decay * values for each in slopes]
        size = values.norm()
        bounds = {"lower_bound": self.lower_bound or -1, "upper_bound": self.upper_bound or -1}
        for direction, share in zip(directions, (self.beta1, 1 - self.beta1)):
            nd.lamb_update_phase2(
                values, direction, size, direction.norm(), lr=rate * share, out=values, **bounds
            )
