"""The relatives of Adam that MXNet 2.0 added."""

from __future__ import annotations

from typing import Any

from ..ndarray import NDArray
from ..ndarray._later_optimizers import multi_lans_update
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
        self._update_count(index)
        multi_lans_update(
            [weight],
            [grad],
            [state[0]],
            [state[1]],
            [self._index_update_count[index]],
            [self._get_lr(index)],
            [self._get_wd(index)],
            out=weight,
            beta1=self.beta1,
            beta2=self.beta2,
            epsilon=self.epsilon,
            rescale_grad=self.rescale_grad,
            lower_bound=self.lower_bound or -1,
            upper_bound=self.upper_bound or -1,
            clip_gradient=self.clip_gradient or -1,
        )
