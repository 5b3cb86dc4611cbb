"""Densely connected networks, in which each layer adds channels to all that came before."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ....context import takes_device
from ... import nn
from ...block import HybridBlock
from ...contrib.nn import Identity
from ...parameter.parameter import Contexts
from ..model_store import Folder
from ._parts import Classifier, branches, chain, filled, relu, variant, with_weights


def _norm_conv(channels: int, size: int) -> list[HybridBlock]:
    return [nn.BatchNorm(), relu(), nn.Conv2D(channels, size, padding=size // 2, use_bias=False)]


def _dense_layer(growth_rate: int, bn_size: int, dropout: float) -> HybridBlock:
    new = chain(*_norm_conv(bn_size * growth_rate, 1), *_norm_conv(growth_rate, 3))
    if dropout:
        new.add(nn.Dropout(dropout))
    return branches(Identity(), new)


class DenseNet(Classifier):
    """Stage `i` has `block_config[i]` layers that each add `growth_rate` channels.

    They do so through a bottleneck that is `bn_size` times as wide.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        width = num_init_features
        with self.name_scope():
            stem = nn.Conv2D(width, 7, strides=2, padding=3, use_bias=False)
            self.features = chain(stem, nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1))
            for number, count in enumerate(block_config, 1):
                if number > 1:
                    width //= 2
                    self.features.add(chain(*_norm_conv(width, 1), nn.AvgPool2D()))
                layers = (_dense_layer(growth_rate, bn_size, dropout) for _ in range(count))
                self.features.add(filled(nn.HybridSequential(prefix=f"stage{number}_"), layers))
                width += count * growth_rate
            self.features.add(nn.BatchNorm(), relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


densenet_spec = {
    121: (64, 32, [6, 12, 24, 16]),
    161: (96, 48, [6, 12, 36, 24]),
    169: (64, 32, [6, 12, 32, 32]),
    201: (64, 32, [6, 12, 48, 32]),
}


@takes_device
def get_densenet(
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Folder = None,
    **kwargs: Any,
) -> DenseNet:
    """A DenseNet with 121, 161, 169 or 201 layers."""
    if num_layers not in densenet_spec:
        raise ValueError(f"a DenseNet has a depth in {list(densenet_spec)}, got {num_layers}")
    return with_weights(
        DenseNet(*densenet_spec[num_layers], **kwargs),
        f"densenet{num_layers}",
        pretrained,
        ctx,
        root,
    )


densenet121 = variant("densenet121", get_densenet, 121)
densenet161 = variant("densenet161", get_densenet, 161)
densenet169 = variant("densenet169", get_densenet, 169)
densenet201 = variant("densenet201", get_densenet, 201)
