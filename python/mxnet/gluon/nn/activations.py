"""Activation functions as layers."""

from __future__ import annotations

from typing import Any

from ... import initializer
from ..block import HybridBlock
from ..block.front_ends import for_both_front_ends, numpy_name

_QUARTER = initializer.Constant(0.25)


class Activation(HybridBlock):
    """Applies "relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid" or "mish"."""

    def __init__(self, activation: str, **kwargs: Any) -> None:
        self._act_type = activation
        super().__init__(**kwargs)

    def _alias(self) -> str:
        return self._act_type

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._act_type})"

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Activation(x, act_type=self._act_type, name="fwd")


class LeakyReLU(HybridBlock):
    """`x` where it is positive, and `alpha * x` elsewhere."""

    def __init__(self, alpha: float, **kwargs: Any) -> None:
        if alpha < 0:
            raise AssertionError(f"LeakyReLU: alpha cannot be negative, got {alpha}")
        super().__init__(**kwargs)
        self._alpha = alpha

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._alpha})"

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="leaky", slope=self._alpha, name="fwd")


class PReLU(HybridBlock):
    """A leaky rectifier that learns its slope: one in all, or one for each of `in_channels`."""

    def __init__(
        self, alpha_initializer: Any = _QUARTER, in_channels: int = 1, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.alpha = self.params.get("alpha", shape=(in_channels,), init=alpha_initializer)

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any, alpha: Any) -> Any:
        return F.LeakyReLU(x, gamma=alpha, act_type="prelu", name="fwd")


class ELU(HybridBlock):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="elu", slope=self._alpha, name=numpy_name("leaky_relu"))


class SELU(HybridBlock):
    """The scaled ELU of self-normalizing networks."""

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="selu", name="fwd")


class GELU(HybridBlock):
    """`x` times the standard normal distribution function of `x`."""

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="gelu", name="fwd")


class Swish(HybridBlock):
    """`x * sigmoid(beta * x)`."""

    def __init__(self, beta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._beta = beta

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x * F.sigmoid(self._beta * x, name="fwd")


class SiLU(Swish):
    """`x * sigmoid(x)`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(1.0, **kwargs)
