"""MobileNets, built from depthwise convolutions. `multiplier` scales their channel counts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ....context import takes_device
from ... import nn
from ...block import HybridBlock
from ...block.front_ends import for_both_front_ends
from ...parameter.parameter import Contexts
from ..model_store import Folder
from ._parts import Classifier, chain, filled, relu, variant, with_weights


class RELU6(HybridBlock):
    """Clips to between 0 and 6."""

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, a_min=0, a_max=6, name="relu6")


def _conv_norm(channels: int, size: int = 1, stride: int = 1, groups: int = 1) -> list[HybridBlock]:
    return [
        nn.Conv2D(channels, size, stride, size // 2, groups=groups, use_bias=False),
        nn.BatchNorm(),
    ]


class MobileNet(Classifier):
    """The first MobileNet: depthwise and pointwise convolutions in turn."""

    # Output channels, repeats, and the stride of the first repeat.
    _STAGES = ((64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2))

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            width = int(32 * multiplier)
            self.features = chain(*_conv_norm(width, 3, 2), relu())
            for channels, repeats, first_stride in self._STAGES:
                for stride in [first_stride] + [1] * (repeats - 1):
                    self.features.add(*_conv_norm(width, 3, stride, groups=width), relu())
                    width = int(channels * multiplier)
                    self.features.add(*_conv_norm(width), relu())
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class LinearBottleneck(HybridBlock):
    """Expands the channels `t` times, filters each, and projects them to `channels`.

    The input is added if it has the same shape as the result.
    """

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut = stride == 1 and in_channels == channels
        wide = in_channels * t
        with self.name_scope():
            self.out = nn.HybridSequential()
            self.out.add(*_conv_norm(wide), RELU6())
            self.out.add(*_conv_norm(wide, 3, stride, groups=wide), RELU6())
            self.out.add(*_conv_norm(channels))

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNetV2(Classifier):
    """The second MobileNet: inverted residuals with linear bottlenecks."""

    # Expansion, output channels, repeats, and the stride of the first repeat.
    _STAGES = (
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    )

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = filled(
                nn.HybridSequential(prefix="features_"), self._features(multiplier)
            )
            self.output = nn.HybridSequential(prefix="output_")
            with self.output.name_scope():
                self.output.add(nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten())

    def _features(self, multiplier: float) -> Iterator[HybridBlock]:
        width = int(32 * multiplier)
        yield from (*_conv_norm(width, 3, 2), RELU6())
        for expansion, channels, repeats, first_stride in self._STAGES:
            for stride in [first_stride] + [1] * (repeats - 1):
                yield LinearBottleneck(width, int(channels * multiplier), expansion, stride)
                width = int(channels * multiplier)
        yield from (*_conv_norm(int(1280 * max(multiplier, 1))), RELU6(), nn.GlobalAvgPool2D())


@takes_device
def get_mobilenet(
    multiplier: float,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Folder = None,
    **kwargs: Any,
) -> MobileNet:
    """A MobileNet. Weights are published for the multipliers 0.25, 0.5, 0.75 and 1."""
    return with_weights(
        MobileNet(multiplier, **kwargs), f"mobilenet{float(multiplier)}", pretrained, ctx, root
    )


@takes_device
def get_mobilenet_v2(
    multiplier: float,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Folder = None,
    **kwargs: Any,
) -> MobileNetV2:
    """A MobileNetV2. Weights are published for the multipliers 0.25, 0.5, 0.75 and 1."""
    return with_weights(
        MobileNetV2(multiplier, **kwargs), f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root
    )


mobilenet0_25 = variant("mobilenet0_25", get_mobilenet, 0.25)
mobilenet0_5 = variant("mobilenet0_5", get_mobilenet, 0.5)
mobilenet0_75 = variant("mobilenet0_75", get_mobilenet, 0.75)
mobilenet1_0 = variant("mobilenet1_0", get_mobilenet, 1.0)
mobilenet_v2_0_25 = variant("mobilenet_v2_0_25", get_mobilenet_v2, 0.25)
mobilenet_v2_0_5 = variant("mobilenet_v2_0_5", get_mobilenet_v2, 0.5)
mobilenet_v2_0_75 = variant("mobilenet_v2_0_75", get_mobilenet_v2, 0.75)
mobilenet_v2_1_0 = variant("mobilenet_v2_1_0", get_mobilenet_v2, 1.0)
