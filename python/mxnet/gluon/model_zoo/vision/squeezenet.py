"""SqueezeNet: small networks made of "fire" modules."""

from __future__ import annotations

from typing import Any

from ....context import takes_device
from ... import nn
from ...block import HybridBlock
from ...parameter.parameter import Contexts
from ..model_store import Folder
from ._parts import Classifier, branches, chain, relu, variant, with_weights

# The stem's channels and kernel, then the squeezed widths of the modules after each pooling.
_VERSIONS = {
    "1.0": (96, 7, ((16, 16, 32), (32, 48, 48, 64), (64,))),
    "1.1": (64, 3, ((16, 16), (32, 32), (48, 48, 64, 64))),
}


def _fire(squeezed: int) -> HybridBlock:
    def conv(channels: int, size: int) -> HybridBlock:
        return chain(nn.Conv2D(channels, size, padding=size // 2), relu())

    return chain(conv(squeezed, 1), branches(conv(4 * squeezed, 1), conv(4 * squeezed, 3)))


class SqueezeNet(Classifier):
    """SqueezeNet "1.0", or the cheaper "1.1"."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        if version not in _VERSIONS:
            raise AssertionError(f"version must be one of {list(_VERSIONS)}, got {version!r}")
        super().__init__(**kwargs)
        channels, size, stages = _VERSIONS[version]
        with self.name_scope():
            self.features = chain(nn.Conv2D(channels, size, strides=2), relu())
            for widths in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, widths))
            self.features.add(nn.Dropout(0.5))
            self.output = chain(nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten())


@takes_device
def get_squeezenet(
    version: str, pretrained: bool = False, ctx: Contexts = None, root: Folder = None, **kwargs: Any
) -> SqueezeNet:
    """SqueezeNet "1.0" or "1.1"."""
    return with_weights(
        SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root
    )


squeezenet1_0 = variant("squeezenet1_0", get_squeezenet, "1.0")
squeezenet1_1 = variant("squeezenet1_1", get_squeezenet, "1.1")
