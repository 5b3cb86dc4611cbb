"""The built-in optimizers. Saved states name this module and these attributes.

Each takes the keyword arguments of `Optimizer` too. In the formulas, g is the rescaled and clipped
gradient, with the weight decay.
"""

from __future__ import annotations

import math
from typing import Any

from .. import _core
from .. import ndarray as nd
from ..ndarray import NDArray
from .base import FusedOptimizer, Index, Optimizer, create, register, zeros_like
from .updater import Updater, get_updater

__all__ = ["Optimizer", "Updater", "create", "get_updater", "register"]

Arrays = list[NDArray]
Floats = list[float]


def _zero_states(weight: NDArray, count: int) -> tuple[NDArray, ...]:
    return tuple(zeros_like(weight) for _ in range(count))


class _Momentum(FusedOptimizer):
    """Descent whose only state is a velocity, and which has none without momentum."""

    _MASTER_IS_LAST = True
    _IS_NESTEROV = False
    lazy_update = False

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight) if self.momentum else None

    def _current_momentum(self) -> float:
        return self.momentum

    def _step(
        self,
        indices: list[Index],
        weights: Arrays,
        grads: Arrays,
        states: list[Any],
        rates: Floats,
        decays: Floats,
    ) -> None:
        _core.sgd_step(
            weights,
            grads,
            states,
            rates,
            decays,
            self.rescale_grad,
            self.clip_gradient or -1,
            self._current_momentum(),
            self._IS_NESTEROV,
            bool(self.lazy_update),
        )


@register
class SGD(_Momentum):
    """Gradient descent: `velocity = momentum * velocity - lr * g; weight += velocity`.

    With `lazy_update`, a row-sparse gradient changes only the rows that it stores.
    """

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update = lazy_update


@register
class ccSGD(SGD):
    """An old name of `SGD`."""


@register
class NAG(_Momentum):
    """Nesterov's accelerated gradient, which looks one step of momentum ahead."""

    _IS_NESTEROV = True


@register
class LARS(SGD):
    """SGD with each layer's rate scaled by `eta * |weight| / (|gradient| + wd * |weight| + eps)`.

    Weights named as a gamma, beta or bias keep the plain rate. With `momentum_correction`, the
    velocity follows changes of the learning rate at once.
    """

    _DECAYED_NAMES = ("_weight",)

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

    _rates_update: int | None = None  # the update that `cur_lr` belongs to

    def _current_momentum(self) -> float:
        if self._rates_update != self.num_update:
            self._rates_update = self.num_update
            self.last_lr, self.cur_lr = self.cur_lr, self.learning_rate
        if self.momentum_correction and self.last_lr and self.cur_lr is not None:
            return self.momentum * self.cur_lr / self.last_lr
        return self.momentum

    def _step(
        self,
        indices: list[Index],
        weights: Arrays,
        grads: Arrays,
        states: list[Any],
        rates: Floats,
        decays: Floats,
    ) -> None:
        squares = [
            nd.multi_sum_sq(*(x.as_nd_ndarray() for x in arrays), num_arrays=len(arrays))
            for arrays in (weights, grads)
        ]
        context = weights[0].context
        scaled = nd.multi_lars(
            nd.array(rates, context),
            *squares,
            nd.array(decays, context),
            eta=self.eta,
            eps=self.eps,
            rescale_grad=self.rescale_grad,
        )
        rates = [
            plain
            if self.idx2name.get(index, str(index)).endswith(("gamma", "beta", "bias"))
            else own
            for index, plain, own in zip(indices, rates, scaled.asnumpy().tolist())
        ]
        super()._step(indices, weights, grads, states, rates, decays)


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
        self._sums: dict[tuple[Index, Any], NDArray] = {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # MXNet's saved states keep each sum with its count, even once it has been applied.
        sums = {
            (index, entry["cum_grad"].context): entry["cum_grad"]
            for index, entry in state.pop("cumgrads", {}).items()
            if entry["num_cums"] % state["batch_scale"]
        }
        super().__setstate__({"_sums": sums} | state)

    def _rate_multiplier(self, count: int, weight: NDArray, grad: NDArray, decay: float) -> float:
        if self.warmup_strategy == "lars":
            size, slope = nd.multi_sum_sq(weight, grad, num_arrays=2).asnumpy().tolist()
            return min(max(math.sqrt(size / (slope + decay * size + 1e-18)), 0.01), 100)
        length = self.warmup_epochs * self.updates_per_epoch
        if count >= length:
            return self.batch_scale
        power = {"linear": 1, "power2": 2, "sqrt": 0.5}.get(self.warmup_strategy)
        return 1 if power is None else 1 + (self.batch_scale - 1) * (count / length) ** power

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        rate, decay = self._get_lr(index), self._get_wd(index)
        self._update_count(index)
        count = self.init_updates + self._index_update_count[index] - self.begin_num_update
        key = (index, weight.context)
        self._sums[key] = grad + self._sums.get(key, 0)
        if count % self.batch_scale == 0:
            mean = self._sums.pop(key) / self.batch_scale
            rate *= self._rate_multiplier(count, weight, mean, decay)
            self._step([index], [weight], [mean], [state], [rate], [decay])


@register
class Signum(Optimizer):
    """Steps of a fixed size against the sign of the gradient's running mean.

    `wd_lh` is a weight decay that does not pass through that mean.
    """

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum = momentum
        self.wd_lh = wd_lh

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight) if self.momentum else None

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        common = self._begin_update(index)
        if state is None:
            common["wd"] += self.wd_lh
            nd.signsgd_update(weight, grad, out=weight, **common)
        else:
            nd.signum_update(
                weight, grad, state, out=weight, momentum=self.momentum, wd_lh=self.wd_lh, **common
            )


@register
class SGLD(Optimizer):
    """Langevin dynamics: half a step of descent, plus normal noise whose variance is the rate."""

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        common = self._begin_update(index)
        rate = common.pop("lr")
        nd.sgd_update(weight, grad, out=weight, lr=rate / 2, **common)
        weight += nd.random.normal(
            0, math.sqrt(rate), shape=weight.shape, dtype=weight.dtype, ctx=weight.context
        )


@register
class DCASGD(Optimizer):
    """SGD for gradients that come a step late. `lamda` weighs the correction for that delay."""

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum
        self.lamda = lamda

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight) if self.momentum else None, weight.copy()

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        velocity, previous = state
        nd._internal._dcasgd_update(
            weight,
            grad,
            previous,
            velocity,
            out=weight,
            momentum=self.momentum,
            lamda=self.lamda,
            **self._begin_update(index),
        )


class _Moments(Optimizer):
    """Keeps running means of the gradient and of its size, which decay by `beta1` and `beta2`."""

    def __init__(self, learning_rate: float, beta1: float, beta2: float, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1 = beta1
        self.beta2 = beta2

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 2)

    def _begin_update(self, index: Index) -> dict[str, Any]:
        common = super()._begin_update(index)
        return common | {
            "beta1": self.beta1,
            "beta2": self.beta2,
            "t": self._index_update_count[index],
        }


@register
class Adam(_Moments, FusedOptimizer):
    """`weight -= lr * sqrt(1 - beta2^t) / (1 - beta1^t) * mean / (sqrt(square) + epsilon)`.

    With `lazy_update`, a row-sparse gradient changes only the rows that it stores.
    """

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

    def _step(
        self,
        indices: list[Index],
        weights: Arrays,
        grads: Arrays,
        states: list[Any],
        rates: Floats,
        decays: Floats,
    ) -> None:
        counts = self._index_update_count
        _core.adam_step(
            weights,
            grads,
            states,
            rates,
            decays,
            self.rescale_grad,
            self.clip_gradient or -1,
            self.beta1,
            self.beta2,
            self.epsilon,
            [counts[index] for index in indices],
            bool(self.lazy_update),
        )


@register
class Adamax(_Moments):
    """Adam with a decaying maximum of the gradient's size in place of its root mean square."""

    def __init__(
        self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, **kwargs)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        nd._internal._adamax_update(weight, grad, *state, out=weight, **self._begin_update(index))


@register
class Nadam(_Moments):
    """Adam with Nesterov's momentum, which warms up at a pace set by `schedule_decay`."""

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

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        common = self._begin_update(index)
        now, ahead = (
            self.beta1 * (1 - 0.5 * 0.96 ** (step * self.schedule_decay))
            for step in (common["t"], common["t"] + 1)
        )
        # As in MXNet, all weights share this product, so it advances many times in a step.
        self.m_schedule *= now
        nd._internal._nadam_update(
            weight,
            grad,
            *state,
            out=weight,
            epsilon=self.epsilon,
            grad_share=(1 - now) / (1 - self.m_schedule),
            mean_share=ahead / (1 - self.m_schedule * ahead),
            **common,
        )


@register
class LAMB(_Moments):
    """Adam's direction, scaled to the norm of each weight, which the bounds may limit."""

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

    def update(self, index: Index, weight: Any, grad: Any, state: Any) -> None:
        if isinstance(index, list | tuple):  # the LAMB in MXNet's saved states asks for lists
            for arguments in zip(index, weight, grad, state, strict=True):
                LAMB.update(self, *arguments)
            return
        common = self._begin_update(index)
        nd._internal._multi_lamb_update(
            weight,
            grad,
            *state,
            out=weight,
            learning_rates=[common.pop("lr")],
            wds=[common.pop("wd")],
            step_count=[common.pop("t")],
            epsilon=self.epsilon,
            lower_bound=self.lower_bound or -1,
            upper_bound=self.upper_bound or -1,
            bias_correction=self.bias_correction,
            **common,
        )


@register
class AdaGrad(Optimizer):
    """Divides each gradient by the root of the sum of its past squares, plus `eps`."""

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        nd._internal._adagrad_update(
            weight,
            grad,
            state,
            out=weight,
            epsilon=self.float_stable_eps,
            **self._begin_update(index),
        )


@register
class AdaDelta(Optimizer):
    """Scales gradients by the size of recent steps over their own. It uses no learning rate."""

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho = rho
        self.epsilon = epsilon

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 2)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        common = self._begin_update(index)
        del common["lr"]
        nd._internal._adadelta_update(
            weight, grad, *state, out=weight, rho=self.rho, epsilon=self.epsilon, **common
        )


@register
class RMSProp(Optimizer):
    """Divides each gradient by the root of its mean square, which decays by `gamma1`.

    If `centered`, the variance takes the mean square's place, and steps have the momentum
    `gamma2`. `clip_weights` limits the size of the weights.
    """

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

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        common = self._begin_update(index)
        common.update(
            gamma1=self.gamma1, epsilon=self.epsilon, clip_weights=self.clip_weights or -1
        )
        if self.centered:
            nd.rmspropalex_update(weight, grad, *state, out=weight, gamma2=self.gamma2, **common)
        else:
            nd.rmsprop_update(weight, grad, *state, out=weight, **common)


@register
class Ftrl(Optimizer):
    """Follow the regularized leader. The L1 penalty `lamda1` takes weights to exactly zero."""

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.lr = learning_rate  # set here, so that a scheduler keeps its own base rate
        self.lamda1 = lamda1
        self.beta = beta

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 2)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        common = self._begin_update(index)
        nd.ftrl_update(
            weight, grad, *state, out=weight, lamda1=self.lamda1, beta=self.beta, **common
        )


@register
class FTML(_Moments):
    """Follow the moving leader: like `Ftrl`, but old gradients fade."""

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any
    ) -> None:
        super().__init__(kwargs.pop("learning_rate", None), beta1, beta2, **kwargs)
        self.epsilon = epsilon

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return _zero_states(weight, 3)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        common = self._begin_update(index)
        common["clip_grad"] = common.pop("clip_gradient")
        nd.ftml_update(weight, grad, *state, out=weight, epsilon=self.epsilon, **common)


@register
class Test(Optimizer):
    """Adds the rescaled gradient to the weight, which makes a KVStore's sums easy to check."""

    def create_state(self, index: Index, weight: NDArray) -> Any:
        return zeros_like(weight)

    def update(self, index: Index, weight: NDArray, grad: NDArray, state: Any) -> None:
        weight += grad * self.rescale_grad
        weight.copyto(state)
