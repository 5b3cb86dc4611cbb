"""AdamW and LAMB updates for `nd.contrib`, with an argument for each kind of array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import _internal
from .creation import full
from .ndarray import NDArray

__all__ = [
    "adamw_update",
    "mp_adamw_update",
    "multi_adamw_update",
    "multi_mp_adamw_update",
    "multi_lamb_update",
    "multi_mp_lamb_update",
]

Arrays = Sequence[NDArray]
Floats = Sequence[float]


def _scale(rescale_grad: Any, weight: NDArray) -> NDArray:
    if isinstance(rescale_grad, NDArray):
        return rescale_grad.as_in_context(weight.context)
    return full((1,), rescale_grad, weight.context)


def _by_weight(*columns: Arrays) -> list[NDArray]:
    return [array for row in zip(*columns, strict=True) for array in row]


def adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    rescale_grad: Any,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: Any = None,
    name: str | None = None,
) -> NDArray:
    """`weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)`, with Adam's averages.

    Nothing changes if `rescale_grad`, a number or an array of one, is zero or not finite.
    """
    attributes = (lr, beta1, beta2, epsilon, wd, eta, clip_gradient)
    return _internal._adamw_update(
        weight, grad, mean, var, _scale(rescale_grad, weight), *attributes, out=out
    )


def mp_adamw_update(
    weight: NDArray,
    grad: NDArray,
    mean: NDArray,
    var: NDArray,
    weight32: NDArray,
    rescale_grad: Any,
    lr: float,
    eta: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0,
    clip_gradient: float = -1,
    out: Any = None,
    name: str | None = None,
) -> NDArray:
    """`adamw_update` on a float32 copy of the weight."""
    arrays = (weight, grad, mean, var, weight32, _scale(rescale_grad, weight))
    return _internal._mp_adamw_update(
        *arrays, lr, beta1, beta2, epsilon, wd, eta, clip_gradient, out=out
    )


def multi_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    rescale_grad: Any,
    lrs: Floats,
    wds: Floats,
    etas: Floats,
    out: Any = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """`adamw_update` of several weights."""
    arrays = [*_by_weight(weights, grads, mean, var), _scale(rescale_grad, weights[0])]
    return _internal._multi_adamw_update(
        *arrays, lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights), out=out, **kwargs
    )


def multi_mp_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    rescale_grad: Any,
    lrs: Floats,
    wds: Floats,
    etas: Floats,
    out: Any = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """`mp_adamw_update` of several weights."""
    arrays = [*_by_weight(weights, grads, mean, var, weights32), _scale(rescale_grad, weights[0])]
    return _internal._multi_mp_adamw_update(
        *arrays, lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights), out=out, **kwargs
    )


def multi_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    step_count: Sequence[int],
    lrs: Floats,
    wds: Floats,
    out: Any = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """A step of LAMB for several weights."""
    kwargs.update(learning_rates=lrs, wds=wds, step_count=step_count, out=out)
    arrays = _by_weight(weights, grads, mean, var)
    return _internal._multi_lamb_update(*arrays, num_tensors=num_tensors or len(weights), **kwargs)


def multi_mp_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    step_count: Sequence[int],
    lrs: Floats,
    wds: Floats,
    out: Any = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """`multi_lamb_update` on float32 copies of the weights."""
    kwargs.update(learning_rates=lrs, wds=wds, step_count=step_count, out=out)
    arrays = _by_weight(weights, grads, mean, var, weights32)
    return _internal._multi_mp_lamb_update(
        *arrays, num_tensors=num_tensors or len(weights), **kwargs
    )
