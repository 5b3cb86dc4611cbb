"""Residual networks. Version 1 activates after each sum, and version 2 before each convolution."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ....context import takes_device
from ... import nn
from ...block import HybridBlock
from ...block.front_ends import for_both_front_ends
from ...parameter.parameter import Contexts
from ..model_store import Folder
from ._parts import Classifier, chain, filled, relu, variant, with_weights


def _conv(channels: int, size: int, stride: int = 1, in_channels: int = 0) -> nn.Conv2D:
    return nn.Conv2D(channels, size, stride, size // 2, use_bias=False, in_channels=in_channels)


class _UnitV1(HybridBlock):
    """The rectified sum of `body` and the input, which `downsample` projects to the same shape."""

    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.body = chain(*self._body(channels, stride, in_channels))
        self.downsample = (
            chain(_conv(channels, 1, stride, in_channels), nn.BatchNorm()) if downsample else None
        )

    def _body(self, channels: int, stride: int, in_channels: int) -> Iterator[HybridBlock]:
        raise NotImplementedError

    def _paths(self, x: Any) -> tuple[Any, Any]:
        return self.body(x), x if self.downsample is None else self.downsample(x)

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        first, second = self._paths(x)
        return F.Activation(first + second, act_type="relu")


class BasicBlockV1(_UnitV1):
    """Two 3x3 convolutions."""

    def _body(self, channels: int, stride: int, in_channels: int) -> Iterator[HybridBlock]:
        yield from (_conv(channels, 3, stride, in_channels), nn.BatchNorm(), relu())
        yield from (_conv(channels, 3, 1, channels), nn.BatchNorm())

    def _paths(self, x: Any) -> tuple[Any, Any]:
        # This order decides that of the graph's nodes and variables.
        body, shortcut = super()._paths(x)
        return shortcut, body


class BottleneckV1(_UnitV1):
    """A 3x3 convolution on a quarter of the channels, between two 1x1 convolutions."""

    def _body(self, channels: int, stride: int, in_channels: int) -> Iterator[HybridBlock]:
        narrow = channels // 4
        yield from (nn.Conv2D(narrow, 1, stride), nn.BatchNorm(), relu())
        yield from (_conv(narrow, 3, 1, narrow), nn.BatchNorm(), relu())
        yield from (nn.Conv2D(channels, 1), nn.BatchNorm())


class _UnitV2(HybridBlock):
    """The input plus the steps `bn1`, rectifier, `conv1`, `bn2`, and so on."""

    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        convolutions = self._convolutions(channels, stride, in_channels)
        self._depth = len(convolutions)
        for step, convolution in enumerate(convolutions, 1):
            setattr(self, f"bn{step}", nn.BatchNorm())
            setattr(self, f"conv{step}", convolution)
        self.downsample = _conv(channels, 1, stride, in_channels) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        raise NotImplementedError

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        shortcut = x
        for step in range(1, self._depth + 1):
            x = F.Activation(self._children[f"bn{step}"](x), act_type="relu")
            if step == 1 and self.downsample is not None:
                shortcut = self.downsample(x)
            x = self._children[f"conv{step}"](x)
        return x + shortcut


class BasicBlockV2(_UnitV2):
    """Two 3x3 convolutions."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        return [_conv(channels, 3, stride, in_channels), _conv(channels, 3, 1, channels)]


class BottleneckV2(_UnitV2):
    """A 3x3 convolution on a quarter of the channels, between two 1x1 convolutions."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Conv2D]:
        narrow = channels // 4
        return [_conv(narrow, 1), _conv(narrow, 3, stride, narrow), _conv(channels, 1)]


class _ResNet(Classifier):
    """Stage `i` has `layers[i]` units of the class `block`, with `channels[i + 1]` outputs.

    The stem has `channels[0]`. With `thumbnail` it does not shrink the image.
    """

    def __init__(
        self,
        block: type[HybridBlock],
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        if len(channels) != len(layers) + 1:
            raise AssertionError(
                f"{len(layers)} stages need {len(layers) + 1} channel counts, got {channels}"
            )
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(*self._features(_trunk(block, layers, channels, thumbnail)))
            self.output = nn.Dense(classes, in_units=channels[-1])

    def _features(self, trunk: Iterator[HybridBlock]) -> Iterator[HybridBlock]:
        raise NotImplementedError


def _trunk(
    block: Any, layers: Sequence[int], channels: Sequence[int], thumbnail: bool
) -> Iterator[HybridBlock]:
    if thumbnail:
        yield _conv(channels[0], 3)
    else:
        yield from (_conv(channels[0], 7, 2), nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1))
    for number, (count, inputs, outputs) in enumerate(zip(layers, channels, channels[1:]), 1):
        first = (1 if number == 1 else 2, inputs != outputs, inputs)
        units = (
            block(outputs, stride, downsample, in_channels=width, prefix="")
            for stride, downsample, width in [first] + [(1, False, outputs)] * (count - 1)
        )
        yield filled(nn.HybridSequential(prefix=f"stage{number}_"), units)


class ResNetV1(_ResNet):
    """The residual network of "Deep Residual Learning for Image Recognition"."""

    def _features(self, trunk: Iterator[HybridBlock]) -> Iterator[HybridBlock]:
        yield from trunk
        yield nn.GlobalAvgPool2D()


class ResNetV2(_ResNet):
    """The residual network of "Identity Mappings in Deep Residual Networks"."""

    def _features(self, trunk: Iterator[HybridBlock]) -> Iterator[HybridBlock]:
        yield nn.BatchNorm(scale=False, center=False)
        yield from trunk
        yield from (nn.BatchNorm(), relu(), nn.GlobalAvgPool2D(), nn.Flatten())


_NARROW, _WIDE = [64, 64, 128, 256, 512], [64, 256, 512, 1024, 2048]
# For each depth: the kind of unit, how many each stage has, and the channels.
resnet_spec = {
    18: ("basic_block", [2, 2, 2, 2], _NARROW),
    34: ("basic_block", [3, 4, 6, 3], _NARROW),
    50: ("bottle_neck", [3, 4, 6, 3], _WIDE),
    101: ("bottle_neck", [3, 4, 23, 3], _WIDE),
    152: ("bottle_neck", [3, 8, 36, 3], _WIDE),
}
resnet_net_versions = [ResNetV1, ResNetV2]
resnet_block_versions = [
    dict(zip(("basic_block", "bottle_neck"), units))
    for units in ((BasicBlockV1, BottleneckV1), (BasicBlockV2, BottleneckV2))
]


@takes_device
def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Folder = None,
    **kwargs: Any,
) -> Classifier:
    """A ResNet of version 1 or 2, with 18, 34, 50, 101 or 152 layers."""
    if version not in (1, 2) or num_layers not in resnet_spec:
        raise AssertionError(
            f"a ResNet has version 1 or 2 and a depth in {list(resnet_spec)}, "
            f"got {version} and {num_layers}"
        )
    kind, counts, channels = resnet_spec[num_layers]
    unit = resnet_block_versions[version - 1][kind]
    network = resnet_net_versions[version - 1](unit, counts, channels, **kwargs)
    return with_weights(network, f"resnet{num_layers}_v{version}", pretrained, ctx, root)


resnet18_v1 = variant("resnet18_v1", get_resnet, 1, 18)
resnet34_v1 = variant("resnet34_v1", get_resnet, 1, 34)
resnet50_v1 = variant("resnet50_v1", get_resnet, 1, 50)
resnet101_v1 = variant("resnet101_v1", get_resnet, 1, 101)
resnet152_v1 = variant("resnet152_v1", get_resnet, 1, 152)
resnet18_v2 = variant("resnet18_v2", get_resnet, 2, 18)
resnet34_v2 = variant("resnet34_v2", get_resnet, 2, 34)
resnet50_v2 = variant("resnet50_v2", get_resnet, 2, 50)
resnet101_v2 = variant("resnet101_v2", get_resnet, 2, 101)
resnet152_v2 = variant("resnet152_v2", get_resnet, 2, 152)
