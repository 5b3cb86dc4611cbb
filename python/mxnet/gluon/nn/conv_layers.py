"""Convolutions and transposed convolutions over one to three spatial axes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

from ..block import HybridBlock
from ..block.front_ends import for_both_front_ends
from .activations import Activation

# Programs also import the pooling layers from here.
from .pooling import (  # noqa: F401
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalAvgPool3D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMaxPool3D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
)
from .windows import Extents, checked_layout, per_axis


def describe_convolution(layer: Any, weight_shape: Any, settings: dict[str, Any]) -> str:
    """The repr of a layer, which leaves out the settings that have their usual values."""
    parts = [
        f"{weight_shape[settings['layout'].index('C')] or None} -> {weight_shape[0]}",
        f"kernel_size={settings['kernel']}",
        f"stride={settings['stride']}",
        any(settings["pad"]) and f"padding={settings['pad']}",
        set(settings["dilate"]) != {1} and f"dilation={settings['dilate']}",
        settings["num_group"] != 1 and f"groups={settings['num_group']}",
        settings["no_bias"] and "bias=False",
        layer.act is not None and repr(layer.act),
    ]
    return f"{type(layer).__name__}({', '.join(part for part in parts if part)})"


class _Conv(HybridBlock):
    """A convolution with `channels` outputs, in `groups` that each see their share of the inputs.

    Sizes are one number, or one for each spatial axis. `layout` has the channels first (the
    default, such as "NCHW") or last. `in_channels` is 0 to take it from the first input.
    """

    _rank: ClassVar[int]
    _op_name = "Convolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = 1,
        padding: Extents = 0,
        dilation: Extents = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if groups < 1 or channels % groups or max(in_channels, 0) % groups:
            raise ValueError(
                f"{type(self).__name__}: groups={groups} must divide both channels={channels} and "
                f"in_channels={in_channels}"
            )
        self._channels = channels
        self._in_channels = in_channels
        self._kwargs: dict[str, Any] = {
            "kernel": per_axis(kernel_size, self._rank, "kernel_size"),
            "stride": per_axis(strides, self._rank, "strides"),
            "dilate": per_axis(dilation, self._rank, "dilation"),
            "pad": per_axis(padding, self._rank, "padding"),
            "num_filter": channels,
            "num_group": groups,
            "no_bias": not use_bias,
            "layout": checked_layout(layout, self._rank),
        }
        self.weight = self.params.get(
            "weight", shape=self._weight_shape(), init=weight_initializer, allow_deferred_init=True
        )
        self.bias = (
            self.params.get(
                "bias", shape=(channels,), init=bias_initializer, allow_deferred_init=True
            )
            if use_bias
            else None
        )
        with self.name_scope():
            self.act = Activation(activation, prefix=f"{activation}_") if activation else None

    def _alias(self) -> str:
        return "conv"

    def _weight_shape(self) -> tuple[int, ...]:
        whole, grouped = self._channels, self._in_channels
        if self._op_name == "Deconvolution":
            whole, grouped = grouped, whole
        shape = [whole, *self._kwargs["kernel"]]
        shape.insert(self._kwargs["layout"].index("C"), grouped // self._kwargs["num_group"])
        return tuple(shape)

    def __repr__(self) -> str:
        return describe_convolution(self, self.weight.shape, self._kwargs)

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)


class _ConvTranspose(_Conv):
    """The transpose of a convolution with these settings, which scales sizes up by `strides`.

    `output_padding` lengthens the output at its far end.
    """

    _op_name = "Deconvolution"

    def __init__(
        self,
        channels: int,
        kernel_size: Extents,
        strides: Extents = 1,
        padding: Extents = 0,
        output_padding: Extents = 0,
        dilation: Extents = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window = (kernel_size, strides, padding, dilation, groups, layout)
        weights = (use_bias, weight_initializer, bias_initializer, in_channels)
        super().__init__(channels, *window, activation, *weights, **kwargs)
        self.outpad = self._kwargs["adj"] = per_axis(output_padding, self._rank, "output_padding")


class Conv1D(_Conv):
    """A convolution of sequences, laid out as "NCW" or "NWC"."""

    _rank = 1


class Conv2D(_Conv):
    """A convolution of images, laid out as "NCHW" or "NHWC"."""

    _rank = 2


class Conv3D(_Conv):
    """A convolution of volumes, laid out as "NCDHW" or "NDHWC"."""

    _rank = 3


class Conv1DTranspose(_ConvTranspose):
    """The transpose of `Conv1D`."""

    _rank = 1


class Conv2DTranspose(_ConvTranspose):
    """The transpose of `Conv2D`."""

    _rank = 2


class Conv3DTranspose(_ConvTranspose):
    """The transpose of `Conv3D`."""

    _rank = 3


class ReflectionPad2D(HybridBlock):
    """Pads images with their mirror image.

    `padding` is one number for every side, or 8: before and after each of the four axes.
    """

    def __init__(self, padding: Extents = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        widths = padding if isinstance(padding, Iterable) else (0,) * 4 + (padding,) * 4
        self._padding = per_axis(widths, 8, "padding")

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
