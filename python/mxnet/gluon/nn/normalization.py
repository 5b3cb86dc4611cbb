"""Layers that bring activations to zero mean and unit variance, then scale and shift them.

`scale` and `center` say whether `gamma` and `beta` are learned. `in_channels` is their length, or 0
to take it from the first input.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import _api
from ...base import numpy_dtype
from ...context import num_gpus
from ..block import HybridBlock
from ..block.front_ends import for_both_front_ends, numpy_name
from ..parameter import Parameter, ParameterDict


class _Norm(HybridBlock):
    _kwargs: dict[str, Any]
    gamma: Parameter

    def _vector(self, name: str, length: int, init: Any, learned: bool, **kwargs: Any) -> Parameter:
        return self.params.get(
            name,
            grad_req="write" if learned else "null",
            shape=(length,),
            init=init,
            allow_deferred_init=True,
            **kwargs,
        )

    def _settings(self) -> dict[str, Any]:
        return {**self._kwargs, "in_channels": self.gamma.shape[0]}

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self._settings().items())
        return f"{type(self).__name__}({settings})"


class _BatchNorm(_Norm):
    fuse_relu = False

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {
            "axis": axis,
            "eps": epsilon,
            "momentum": momentum,
            "fix_gamma": not scale,
            "use_global_stats": use_global_stats,
        }
        if in_channels:
            self.in_channels = in_channels
        for name, init, learned in (
            ("gamma", gamma_initializer, scale),
            ("beta", beta_initializer, center),
            ("running_mean", running_mean_initializer, False),
            ("running_var", running_variance_initializer, False),
        ):
            vector = self._vector(name, in_channels, init, learned, differentiable=learned)
            setattr(self, name, vector)

    def _settings(self) -> dict[str, Any]:
        return {**self._kwargs, "in_channels": self.gamma.shape[0] or None}

    def cast(self, dtype: Any) -> None:
        """Converts the parameters, except that they stay float32 beside float16 data."""
        super().cast("float32" if numpy_dtype(dtype) == np.float16 else dtype)

    @for_both_front_ends
    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        normalize = F.contrib.BatchNormWithReLU if self.fuse_relu else F.BatchNorm
        return normalize(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class BatchNorm(_BatchNorm):
    """Normalizes each channel, along `axis`, over the batch.

    Training uses the batch's statistics, unless `use_global_stats` is set, and updates
    `running = momentum * running + (1 - momentum) * batch`. Inference uses the running ones.
    """


class BatchNormReLU(_BatchNorm):
    """`BatchNorm` followed by a rectifier."""

    fuse_relu = True


class InstanceNorm(_Norm):
    """Normalizes each channel, along `axis`, of each sample."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._axis = axis
        self._epsilon = epsilon
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        def swap_channels(value: Any) -> Any:
            return value if self._axis == 1 else F.swapaxes(value, dim1=1, dim2=self._axis)

        y = F.InstanceNorm(swap_channels(x), gamma, beta, eps=self._epsilon, name="fwd")
        return swap_channels(y)


class LayerNorm(_Norm):
    """Normalizes along `axis`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self._axis = axis
        self._epsilon = epsilon
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    @for_both_front_ends
    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(
            data, gamma, beta, axis=self._axis, eps=self._epsilon, name=numpy_name("layer_norm")
        )


class GroupNorm(_Norm):
    """Normalizes each of `num_groups` groups of channels, with one `gamma` and `beta` per group.

    With the API of 2.0 they are per channel, of which there are `in_channels`.
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: ParameterDict | None = None,
        in_channels: int = 0,
    ) -> None:
        is_per_channel = _api.GROUP_NORM_HAS_GAMMA_PER_CHANNEL
        if in_channels and not is_per_channel:
            raise TypeError(f"GroupNorm takes no in_channels{_api.HINT}")
        length = in_channels if is_per_channel else num_groups
        super().__init__(prefix=prefix, params=params)
        self._kwargs = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        self._num_groups = num_groups
        self._epsilon = epsilon
        self.gamma = self._vector("gamma", length, gamma_initializer, scale)
        self.beta = self._vector("beta", length, beta_initializer, center)

    def _settings(self) -> dict[str, Any]:
        return self._kwargs

    @for_both_front_ends
    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        norm = F._internal._npx_group_norm if _api.GROUP_NORM_HAS_GAMMA_PER_CHANNEL else F.GroupNorm
        return norm(data, gamma, beta, num_groups=self._num_groups, eps=self._epsilon)


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` whose statistics span the batches of `num_devices` devices: by default, all.

    In training, each device's call waits for the others, so each must come from its own thread.
    """

    def __init__(
        self, in_channels: int = 0, num_devices: int | None = None, *args: Any, **kwargs: Any
    ) -> None:
        kwargs["in_channels"] = in_channels
        super().__init__(1, *args, **kwargs)
        del self._kwargs["axis"]
        self._kwargs.update(ndev=num_devices or max(num_gpus(), 1), key=self.prefix)

    @for_both_front_ends
    def hybrid_forward(
        self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any
    ) -> Any:
        return F.contrib.SyncBatchNorm(
            x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs
        )
