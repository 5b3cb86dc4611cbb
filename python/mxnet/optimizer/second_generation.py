"""The optimizers as MXNet 2.0 means them. `_api` says when they apply.

Each has its rate as its first argument, and clips a gradient before it adds the weight decay.
"""

from __future__ import annotations

from typing import Any

from .. import _api
from . import optimizer as first
from .base import Arrays, FusedOptimizer, Index, Optimizer, Settings


class _ClipsFirst(FusedOptimizer):
    """For a native rule that clips after the decay, which matters only if there are both."""

    def _update_all(
        self, indices: list[Index], weights: Arrays, grads: Arrays, states: list[Any], masters: bool
    ) -> None:
        if self.wd and self.clip_gradient and self.rescale_grad:
            bound = abs(self.clip_gradient / self.rescale_grad)
            grads = [grad.clip(-bound, bound) for grad in grads]
        super()._update_all(indices, weights, grads, states, masters)

    def _begin_step(self, indices: list[Index]) -> Settings:
        settings = super()._begin_step(indices)
        if self.wd:
            settings["clip"] = -1
        return settings


class SGD(first.SGD):
    """Gradient descent: `velocity = momentum * velocity - lr * g; weight += velocity`."""

    def __init__(
        self,
        learning_rate: float = 0.1,
        momentum: float = 0.0,
        lazy_update: bool = False,
        multi_precision: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs.update(learning_rate=learning_rate, multi_precision=multi_precision)
        super().__init__(momentum, lazy_update, **kwargs)


class NAG(first.NAG):
    """Nesterov's accelerated gradient, which looks one step of momentum ahead."""

    _RULE = "nag_2"

    def __init__(
        self,
        learning_rate: float = 0.1,
        momentum: float = 0.9,
        multi_precision: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs.update(learning_rate=learning_rate, multi_precision=multi_precision)
        super().__init__(momentum, **kwargs)


class LARS(first.LARS):
    """SGD whose rate is scaled by `eta * |weight| / (|gradient| + wd * |weight| + epsilon)`."""

    _DECAYED_NAMES = _api.DECAYED_NAMES

    def __init__(
        self,
        learning_rate: float = 0.1,
        momentum: float = 0.0,
        eta: float = 0.001,
        epsilon: float = 1e-8,
        lazy_update: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs["learning_rate"] = learning_rate
        super().__init__(momentum, lazy_update, eta, epsilon, False, **kwargs)


class SGLD(first.SGLD):
    """Half a step of gradient descent, plus noise whose variance is the rate."""

    def __init__(self, learning_rate: float = 0.1, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)


class DCASGD(first.DCASGD):
    """SGD that makes up for the delay of a gradient."""

    def __init__(
        self, learning_rate: float = 0.1, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any
    ) -> None:
        super().__init__(momentum, lamda, learning_rate=learning_rate, **kwargs)


class Ftrl(first.Ftrl):
    """Follow the regularized leader."""

    def __init__(
        self, learning_rate: float = 0.1, lamda1: float = 0.01, beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(lamda1, learning_rate, beta, **kwargs)


class FTML(_ClipsFirst, first.FTML):
    """Follow the moving leader."""

    def __init__(self, learning_rate: float = 0.0025, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, learning_rate=learning_rate, **kwargs)


class Adam(_ClipsFirst, first.Adam):
    """Adam, whose updates are lazy only on request."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, lazy_update, **kwargs)


class Adamax(_ClipsFirst, first.Adamax):
    """Adam with a decaying maximum of the gradient's size."""


class Nadam(_ClipsFirst, first.Nadam):
    """Adam with Nesterov's momentum."""


class AdaGrad(first.AdaGrad):
    """Divides each decayed gradient by `epsilon` plus the root of the sum of its past squares."""

    _RULE = "adagrad_2"

    def __init__(self, learning_rate: float = 0.01, epsilon: float = 1e-6, **kwargs: Any) -> None:
        super().__init__(epsilon, learning_rate=learning_rate, **kwargs)


class AdaDelta(first.AdaDelta):
    """Scales decayed gradients by the size of recent steps over their own, and by the rate."""

    _RULE = "adadelta_2"

    def __init__(
        self, learning_rate: float = 1.0, rho: float = 0.9, epsilon: float = 1e-6, **kwargs: Any
    ) -> None:
        super().__init__(rho, epsilon, learning_rate=learning_rate, **kwargs)


class RMSProp(_ClipsFirst, first.RMSProp):
    """Divides each gradient by `epsilon` plus the root of its mean square, which decays by `rho`.

    If `centered`, the variance plus `epsilon` goes under the root, and steps have `momentum`.
    """

    _RULE = "rmsprop_2"

    def __init__(
        self,
        learning_rate: float = 0.001,
        rho: float = 0.9,
        momentum: float = 0.9,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, rho, momentum, *args, **kwargs)


def redefine(scope: dict[str, Any]) -> None:
    """Replaces optimizers in the package's `globals()`, and in the registry."""
    for name in _api.REDEFINED_OPTIMIZERS:
        scope[name] = Optimizer.opt_registry[name.lower()] = globals()[name]
