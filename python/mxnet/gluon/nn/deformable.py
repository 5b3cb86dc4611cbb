"""Convolutions that sample their input at learned offsets from the usual grid."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from ..block import HybridBlock
from ..block.front_ends import for_both_front_ends
from ..parameter import ParameterDict
from .activations import Activation
from .conv_layers import describe_convolution
from .windows import Extents, per_axis


class DeformableConvolution(HybridBlock):
    """A 2-D convolution, steered by an ordinary one that predicts two offsets for each tap.

    The channels move in `num_deformable_group` groups. The other settings are those of `Conv2D`.
    """

    _op_name = "DeformableConvolution"
    _values_per_tap: ClassVar[int] = 2

    def __init__(
        self,
        channels: int,
        kernel_size: Extents = (1, 1),
        strides: Extents = (1, 1),
        padding: Extents = (0, 0),
        dilation: Extents = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        offset_weight_initializer: Any = "zeros",
        offset_bias_initializer: Any = "zeros",
        offset_use_bias: bool = True,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        if layout != "NCHW":
            raise AssertionError(f"{type(self).__name__}: layout must be 'NCHW', got {layout!r}")
        super().__init__(prefix=prefix, params=params)
        self._channels = channels
        self._in_channels = in_channels
        kernel = per_axis(kernel_size, 2, "kernel_size")
        self._taps = num_deformable_group * math.prod(kernel)
        window = {
            "kernel": kernel,
            "stride": per_axis(strides, 2, "strides"),
            "dilate": per_axis(dilation, 2, "dilation"),
            "pad": per_axis(padding, 2, "padding"),
            "num_group": groups,
            "layout": layout,
        }

        def convolution(
            name: str, outputs: int, biased: bool, init: Any, bias_init: Any
        ) -> dict[str, Any]:
            def add(kind: str, shape: tuple[int, ...], init: Any) -> None:
                setattr(
                    self,
                    f"{name}_{kind}",
                    self.params.get(
                        f"{name}_{kind}", shape=shape, init=init, allow_deferred_init=True
                    ),
                )

            add("weight", (outputs, in_channels // groups, *kernel), init)
            if biased:
                add("bias", (outputs,), bias_init)
            else:
                setattr(self, f"{name}_bias", None)
            return {**window, "num_filter": outputs, "no_bias": not biased}

        self._kwargs_offset = convolution(
            "offset",
            self._values_per_tap * self._taps,
            offset_use_bias,
            offset_weight_initializer,
            offset_bias_initializer,
        )
        self._kwargs_deformable_conv = convolution(
            "deformable_conv", channels, use_bias, weight_initializer, bias_initializer
        ) | {"num_deformable_group": num_deformable_group}
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def _alias(self) -> str:
        return "deformable_conv"

    def __repr__(self) -> str:
        weight = self._reg_params["deformable_conv_weight"]
        return describe_convolution(self, weight.shape, self._kwargs_deformable_conv)

    def _steering(self, F: Any, predicted: Any) -> tuple[Any, ...]:
        return (predicted,)

    @for_both_front_ends
    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        predicted = F.Convolution(x, offset_weight, offset_bias, **self._kwargs_offset)
        y = getattr(F.contrib, self._op_name)(
            x,
            *self._steering(F, predicted),
            deformable_conv_weight,
            deformable_conv_bias,
            name="fwd",
            **self._kwargs_deformable_conv,
        )
        return y if self.act is None else self.act(y)


class ModulatedDeformableConvolution(DeformableConvolution):
    """A deformable convolution that also scales each tap, by a predicted factor from 0 to 2."""

    _op_name = "ModulatedDeformableConvolution"
    _values_per_tap = 3

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _steering(self, F: Any, predicted: Any) -> tuple[Any, ...]:
        offsets = F.slice_axis(predicted, axis=1, begin=0, end=2 * self._taps)
        scores = F.slice_axis(predicted, axis=1, begin=2 * self._taps, end=None)
        return offsets, F.sigmoid(scores) * 2
