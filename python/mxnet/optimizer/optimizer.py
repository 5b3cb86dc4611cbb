"""The built-in optimizers. Saved states name this module and these attributes.

Each takes the keyword arguments of `Optimizer` too. Their rules are in src/core/descent_rules.h. In
the formulas here, g is the rescaled and clipped gradient, with the weight decay.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping
from itertools import accumulate, compress
from typing import Any, ClassVar

import numpy as np

from .. import _core, autograd
from ..ndarray import NDArray
from ..ndarray import abs as NDabs
from .base import Arrays, FusedOptimizer, Index, Optimizer, Settings, create, register, zeros_like
from .updater import Updater, get_updater

__all__ = [
    "Optimizer",
    "Updater",
    "create",
    "get_updater",
    "register",
    "NDabs",
    "SGD",
    "ccSGD",
    "NAG",
    "LARS",
    "LBSGD",
    "Signum",
    "SGLD",
    "DCASGD",
    "Adam",
    "Adamax",
    "Nadam",
    "LAMB",
    "AdaGrad",
    "AdaDelta",
    "RMSProp",
    "Ftrl",
    "FTML",
    "Test",
]


def _zero_states(weight: NDArray, count: int, may_be_sparse: bool = False) -> tuple[NDArray, ...]:
    return tuple(zeros_like(weight, may_be_sparse) for _ in range(count))


class _Momentum(FusedOptimizer):
    """Descent whose only state is a velocity, and which has none without momentum."""

    lazy_update = True

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight, self.lazy_update) if self.momentum else None

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        settings["momentum"] = self.momentum
        settings["lazy"] = bool(self.lazy_update)


@register
class SGD(_Momentum):
    """Gradient descent: `velocity = momentum * velocity - lr * g; weight += velocity`.

    With `lazy_update`, a row-sparse gradient changes only the rows that it stores.
    """

    _RULE = "sgd"
    _MASTER_IS_LAST = True
    _GROUP_SIZE = 4

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update = lazy_update


@register
class ccSGD(SGD):
    """An old name of `SGD`."""


@register
class NAG(_Momentum):
    """Nesterov's accelerated gradient, which looks one step of momentum ahead."""

    _RULE = "nag"
    _MASTER_IS_LAST = True
    lazy_update = False

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        settings.update(momentum=self.momentum, lazy=not self.momentum)  # it is then plain SGD


@register
class LARS(SGD):
    """SGD with each layer's rate scaled by `eta * |weight| / (|gradient| + wd * |weight| + eps)`.

    Weights named as a gamma, beta or bias keep the plain rate. With `momentum_correction`, the
    velocity follows changes of the learning rate at once.
    """

    _RULE = "lars"
    _DECAYED_NAMES: ClassVar[tuple[str, ...]] = ("_weight",)
    _PROGRESS = (*SGD._PROGRESS, "last_lr", "cur_lr")
    _rates_update: int | None = None  # the update that `cur_lr` belongs to

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, lazy_update, **kwargs)
        self.eta = eta
        self.eps = eps
        self.momentum_correction = momentum_correction
        self.last_lr: float | None = None
        self.cur_lr: float | None = None

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        super()._add_settings(settings, indices, weights)
        if self._rates_update != self.num_update:
            self._rates_update = self.num_update
            self.last_lr, self.cur_lr = self.cur_lr, self.learning_rate
        if self.momentum_correction and self.last_lr and self.cur_lr is not None:
            settings["momentum"] = self.momentum * self.cur_lr / self.last_lr
        names = map(self.idx2name.get, indices, indices)
        settings["epsilon"] = self.eps
        settings["eta"] = [
            -1 if isinstance(name, str) and name.endswith(("gamma", "beta", "bias")) else self.eta
            for name in names
        ]


@register
class LBSGD(_Momentum):
    """SGD on the mean of every `batch_scale` gradients, with a rate that grows to match.

    Over `warmup_epochs` the rate's multiplier rises from 1 to `batch_scale`, in a way that
    `warmup_strategy` names: "linear", "power2" or "sqrt". With "lars", it is instead the ratio of
    each weight's norm to its gradient's.
    """

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Any,
    ) -> None:
        super().__init__(momentum, multi_precision=multi_precision, **kwargs)
        self.batch_scale = batch_scale
        self.warmup_strategy, self.warmup_epochs = warmup_strategy, warmup_epochs
        # The warm-up is counted in updates, those of any earlier epochs included.
        self.num_epochs, self.updates_per_epoch = num_epochs, updates_per_epoch
        self.init_updates = updates_per_epoch * begin_epoch
        self._sums: dict[tuple[Index, Any], NDArray] = {}  # by index and context
        # The sums as MXNet keeps them, each with its count. Only loading fills it.
        self.cumgrads: dict[Index, dict[str, Any]] = {}

    def _count(self, index: Index) -> int:
        return self.init_updates + self._index_update_count[index] - self.begin_num_update

    def _progress(self) -> dict[str, Any]:
        sums = {index: total for (index, _), total in self._sums.items()}
        saved = {}
        for counts in self._all_index_update_counts.values():
            for index, count in counts.items():
                entry = {"num_cums": self.init_updates + count - self.begin_num_update}
                total = sums.get(index, self._loaded_sum(index, entry["num_cums"]))
                saved[index] = entry | {"cum_grad": 0 if total is None else total}
        return super()._progress() | {"cumgrads": saved}

    def _resume(self, progress: Mapping[str, Any]) -> None:
        super()._resume(progress)
        self._sums, self.cumgrads = {}, progress.get("cumgrads", {})

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | self._progress() | {"_sums": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"_sums": {}, "cumgrads": {}} | state)

    def _loaded_sum(self, index: Index, count: int) -> Any:
        entry = self.cumgrads.get(index, {})
        is_current = entry.get("num_cums") == count and isinstance(entry["cum_grad"], NDArray)
        return entry["cum_grad"] if is_current and count % self.batch_scale else None

    def _adopt_state(self, index: Index, weight: NDArray, state: Any) -> Any:
        # Version 0.1.0 saved the float32 copy last, and nothing but its values tells it apart.
        if self._has_masters([weight]):
            first, last = (
                part is not None
                and np.array_equal(part.astype("float16").asnumpy(), weight.asnumpy())
                for part in state
            )
            if state[0] is None or (last and not first):
                state = state[::-1]
        return super()._adopt_state(index, weight, state)

    def _add_to_sum(self, index: Index, grad: NDArray, masters: bool) -> NDArray:
        """Returns the sum so far, which is forgotten once it is due."""
        count, key = self._count(index), (index, grad.context)
        total = self._sums.pop(key) if key in self._sums else self._loaded_sum(index, count - 1)
        if masters and grad.dtype == np.float16:
            grad = grad.astype(np.float32)
        total = grad.copy() if total is None else total.as_in_context(grad.context) + grad
        if count % self.batch_scale:
            self._sums[key] = total
        return total

    def _warm_up(self, count: int) -> float:
        length = self.warmup_epochs * self.updates_per_epoch
        if count >= length:
            return self.batch_scale
        power = {"linear": 1, "power2": 2, "sqrt": 0.5}.get(self.warmup_strategy)
        return 1 if power is None else 1 + (self.batch_scale - 1) * (count / length) ** power

    def _update_all(
        self, indices: list[Index], weights: Arrays, grads: Arrays, states: list[Any], masters: bool
    ) -> None:
        # As in MXNet, the first weight's rate is read before the step is counted.
        first_rate = self._get_lr(indices[0])
        settings = self._begin_step(indices)
        settings["rate"] = [first_rate, *settings["rate"][1:]]
        self._add_settings(settings, indices, weights)
        rule = "lbsgd" if self.warmup_strategy == "lars" else "sgd"
        if (scale := self.batch_scale) != 1:
            counts = list(map(self._count, indices))
            with autograd.pause():
                grads = [self._add_to_sum(*pair, masters) for pair in zip(indices, grads)]
            if rule == "sgd":
                factors = {count: self._warm_up(count) for count in set(counts)}
                settings["rate"] = [r * factors[c] for r, c in zip(settings["rate"], counts)]
            is_due = [count % scale == 0 for count in counts]
            weights, grads, states, settings["rate"], settings["decay"] = (
                list(compress(column, is_due))
                for column in (weights, grads, states, settings["rate"], settings["decay"])
            )
        settings.update(rescale=self.rescale_grad / scale, eta=1 / scale)
        _core.descend(rule, weights, grads, states, settings, masters, self._MASTER_IS_LAST)


@register
class Signum(FusedOptimizer):
    """Steps of a fixed size against the sign of the gradient's running mean.

    `wd_lh` is a weight decay that does not pass through that mean.
    """

    _RULE = "signum"

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum = momentum
        self.wd_lh = wd_lh

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight, False) if self.momentum else None

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        settings.update(momentum=self.momentum, lamda=self.wd_lh)


@register
class SGLD(FusedOptimizer):
    """Langevin dynamics: half a step of descent, plus normal noise whose variance is the rate."""

    _RULE = "sgld"


@register
class DCASGD(FusedOptimizer):
    """SGD for gradients that come a step late. `lamda` weighs the correction for that delay."""

    _RULE = "dcasgd"

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum
        self.lamda = lamda

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight, False) if self.momentum else None, weight.copy()

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        settings.update(momentum=self.momentum, lamda=self.lamda)


class _Moments(FusedOptimizer):
    """Keeps running means of the gradient and of its size, which decay by `beta1` and `beta2`."""

    def __init__(self, learning_rate: float, beta1: float, beta2: float, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1 = beta1
        self.beta2 = beta2

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 2)

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        counts = self._index_update_count
        settings["step"] = [counts[index] for index in indices]
        settings["momentum"] = self.beta1
        settings["beta2"] = self.beta2


@register
class Adam(_Moments):
    """`weight -= lr * sqrt(1 - beta2^t) / (1 - beta1^t) * mean / (sqrt(square) + epsilon)`.

    With `lazy_update`, a row-sparse gradient changes only the rows that it stores.
    """

    _RULE = "adam"

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, **kwargs)
        self.epsilon = epsilon
        self.lazy_update = lazy_update

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 2, self.lazy_update)

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        super()._add_settings(settings, indices, weights)
        settings["epsilon"] = self.epsilon
        settings["lazy"] = bool(self.lazy_update)


@register
class Adamax(_Moments):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    _RULE = "adamax"

    def __init__(
        self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, **kwargs)


@register
class Nadam(_Moments):
    """Adam with Nesterov's momentum, which warms up at a pace set by `schedule_decay`."""

    _RULE = "nadam"
    _PROGRESS = (*Optimizer._PROGRESS, "m_schedule")

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, **kwargs)
        self.epsilon = epsilon
        self.schedule_decay = schedule_decay
        self.m_schedule = 1.0

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        super()._add_settings(settings, indices, weights)
        steps, fading = settings["step"], self.schedule_decay
        momenta = {t: self.beta1 * (1 - 0.5 * 0.96 ** (t * fading)) for t in set(steps)}
        # As in MXNet, all weights share this product, so it advances many times in a step.
        products = list(accumulate(map(momenta.get, steps), operator.mul, initial=self.m_schedule))
        self.m_schedule = products[-1]
        settings.update(epsilon=self.epsilon, schedule=products[1:], schedule_decay=fading)


@register
class LAMB(_Moments):
    """Adam's direction, scaled to the norm of each weight, which the bounds may limit."""

    _RULE = "lamb"
    _GROUP_SIZE = 45

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, **kwargs)
        self.epsilon = epsilon
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound
        self.bias_correction = bias_correction

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        super()._add_settings(settings, indices, weights)
        settings.update(
            epsilon=self.epsilon, low=self.lower_bound or -1, high=self.upper_bound or -1
        )
        if not self.bias_correction:
            settings["step"] = 0


@register
class AdaGrad(FusedOptimizer):
    """Divides each gradient by the root of the sum of its past squares, plus `eps`."""

    _RULE = "adagrad"

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight)

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        settings.update(epsilon=self.float_stable_eps, lazy=True)


@register
class AdaDelta(FusedOptimizer):
    """Scales gradients by the size of recent steps over their own. It uses no learning rate."""

    _RULE = "adadelta"

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho = rho
        self.epsilon = epsilon

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 2)

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        settings.update(beta2=self.rho, epsilon=self.epsilon)


@register
class RMSProp(FusedOptimizer):
    """Divides each gradient by the root of its mean square, which decays by `gamma1`.

    If `centered`, the variance takes the mean square's place, and steps have the momentum
    `gamma2`. `clip_weights` limits the size of the weights.
    """

    _RULE = "rmsprop"

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1 = gamma1
        self.gamma2 = gamma2
        self.epsilon = epsilon
        self.centered = centered
        self.clip_weights = clip_weights

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 3 if self.centered else 1)

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        settings.update(beta2=self.gamma1, momentum=self.gamma2, epsilon=self.epsilon)
        settings["high"] = self.clip_weights or -1


@register
class Ftrl(FusedOptimizer):
    """Follow the regularized leader. The L1 penalty `lamda1` takes weights to exactly zero."""

    _RULE = "ftrl"

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.lr = learning_rate  # set here, so that a scheduler keeps its own base rate
        self.lamda1 = lamda1
        self.beta = beta

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 2, may_be_sparse=True)

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        # As in MXNet, every row of a dense weight is worked out from its states.
        is_lazy = [weight.stype != "default" for weight in weights]
        settings.update(lamda=self.lamda1, epsilon=self.beta, lazy=is_lazy)


@register
class FTML(_Moments):
    """Follow the moving leader: like `Ftrl`, but old gradients fade."""

    _RULE = "ftml"

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(kwargs.pop("learning_rate", None), beta1, beta2, **kwargs)
        self.epsilon = epsilon

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 3)

    def _add_settings(self, settings: Settings, indices: list[Index], weights: Arrays) -> None:
        super()._add_settings(settings, indices, weights)
        settings["epsilon"] = self.epsilon


@register
class Test(Optimizer):
    """Adds the rescaled gradient to the weight, which makes a KVStore's sums easy to check."""

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        weight += grad * self.rescale_grad
        weight.copyto(state)
