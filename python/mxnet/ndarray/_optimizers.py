"""AdamW and LAMB updates for `nd.contrib`, with an argument for each kind of array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._adamw import AdamW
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


_adamw = AdamW(_internal, _scale)
adamw_update, mp_adamw_update = _adamw.update, _adamw.mp_update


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
