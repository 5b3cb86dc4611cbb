"""`adamw_update` and `mp_adamw_update`, for `nd.contrib` and `sym.contrib`."""

from collections.abc import Callable
from typing import Any


class AdamW:
    """The functions of one front end. `scale(rescale_grad, weight)` makes a number an operand."""

    def __init__(self, internal: Any, scale: Callable[[Any, Any], Any]) -> None:
        self._internal = internal
        self._scale = scale

    def update(
        self,
        weight: Any,
        grad: Any,
        mean: Any,
        var: Any,
        rescale_grad: Any,
        lr: float,
        eta: float,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """`weight - eta * (lr * mean / (sqrt(var) + epsilon) + wd * weight)`, with Adam's averages.

        Nothing changes if `rescale_grad`, a number or an array of one, is zero or not finite. The
        other arguments are beta1=0.9, beta2=0.999, epsilon=1e-8, wd=0, clip_gradient=-1 and out.
        """
        arrays = weight, grad, mean, var, self._scale(rescale_grad, weight)
        return self._internal._adamw_update(*arrays, lr=lr, eta=eta, **_named(args), **kwargs)

    def mp_update(
        self,
        weight: Any,
        grad: Any,
        mean: Any,
        var: Any,
        weight32: Any,
        rescale_grad: Any,
        lr: float,
        eta: float,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """`adamw_update` on a float32 copy of the weight."""
        arrays = weight, grad, mean, var, weight32, self._scale(rescale_grad, weight)
        return self._internal._mp_adamw_update(*arrays, lr=lr, eta=eta, **_named(args), **kwargs)


def _named(args: tuple[Any, ...]) -> dict[str, Any]:
    names = ("beta1", "beta2", "epsilon", "wd", "clip_gradient", "out", "name")
    return dict(zip(names[: len(args)], args, strict=True))
