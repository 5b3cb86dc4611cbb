"""Further operators, and control flow."""

from typing import TYPE_CHECKING, Any

from .. import _operators, _samplers
from . import _internal, random
from .control_flow import cond, foreach, while_loop  # noqa: F401
from .functions import full
from .symbol import Symbol

if TYPE_CHECKING:
    from .._generated.symbol_contrib import *  # noqa: F403

__getattr__ = _operators.populate(globals(), "nd.contrib", symbolic=True)


def rand_zipfian(true_classes: Any, num_sampled: int, range_max: int) -> Any:
    """Draws classes below `range_max`, with chances in proportion to `log((k + 2) / (k + 1))`.

    Also gives how often each true class, and each drawn one, is expected among the draws.
    """
    return _samplers.rand_zipfian(random, true_classes, num_sampled, range_max)


def _as_symbol(number: Any) -> Any:
    return number if isinstance(number, Symbol) else full((1,), number)


def adamw_update(
    weight: Symbol,
    grad: Symbol,
    mean: Symbol,
    var: Symbol,
    rescale_grad: Any,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    **kwargs: Any,
) -> Any:
    """See `nd.contrib.adamw_update`."""
    inputs = weight, grad, mean, var, _as_symbol(rescale_grad)
    return _internal._adamw_update(
        *inputs, lr, beta1, beta2, epsilon, wd, eta, clip_gradient, **kwargs
    )


def mp_adamw_update(
    weight: Symbol,
    grad: Symbol,
    mean: Symbol,
    var: Symbol,
    weight32: Symbol,
    rescale_grad: Any,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    **kwargs: Any,
) -> Any:
    """See `nd.contrib.mp_adamw_update`."""
    inputs = weight, grad, mean, var, weight32, _as_symbol(rescale_grad)
    return _internal._mp_adamw_update(
        *inputs, lr, beta1, beta2, epsilon, wd, eta, clip_gradient, **kwargs
    )
