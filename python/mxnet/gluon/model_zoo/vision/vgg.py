"""The VGG networks: stacks of 3x3 convolutions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .... import initializer
from ....context import takes_device
from ... import nn
from ...parameter.parameter import Contexts
from ..model_store import Folder
from ._parts import Classifier, chain, relu, variant, with_weights


class VGG(Classifier):
    """Stage `i` has `layers[i]` convolutions with `filters[i]` outputs, and halves the image."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        if len(layers) != len(filters):
            raise AssertionError(
                f"layers and filters must be equally long, got {layers} and {filters}"
            )
        super().__init__(**kwargs)
        he = initializer.Xavier(rnd_type="gaussian", factor_type="out", magnitude=2)
        with self.name_scope():
            self.features = chain()
            for count, channels in zip(layers, filters):
                for _ in range(count):
                    self.features.add(nn.Conv2D(channels, 3, padding=1, weight_initializer=he))
                    self.features.add(*([nn.BatchNorm()] if batch_norm else []), relu())
                self.features.add(nn.MaxPool2D())
            for _ in range(2):
                self.features.add(
                    nn.Dense(4096, "relu", weight_initializer="normal"), nn.Dropout(0.5)
                )
            self.output = nn.Dense(classes, weight_initializer="normal")


# The layers and filters of each depth.
vgg_spec = {
    2 * early + 3 * late + 3: ([early] * 2 + [late] * 3, [64, 128, 256, 512, 512])
    for early, late in ((1, 2), (2, 2), (2, 3), (2, 4))
}


@takes_device
def get_vgg(
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Folder = None,
    **kwargs: Any,
) -> VGG:
    """A VGG network with 11, 13, 16 or 19 layers."""
    if num_layers not in vgg_spec:
        raise ValueError(f"a VGG network has a depth in {list(vgg_spec)}, got {num_layers}")
    network = VGG(*vgg_spec[num_layers], **kwargs)
    name = f"vgg{num_layers}{'_bn' if kwargs.get('batch_norm') else ''}"
    return with_weights(network, name, pretrained, ctx, root)


vgg11 = variant("vgg11", get_vgg, 11)
vgg11_bn = variant("vgg11_bn", get_vgg, 11, batch_norm=True)
vgg13 = variant("vgg13", get_vgg, 13)
vgg13_bn = variant("vgg13_bn", get_vgg, 13, batch_norm=True)
vgg16 = variant("vgg16", get_vgg, 16)
vgg16_bn = variant("vgg16_bn", get_vgg, 16, batch_norm=True)
vgg19 = variant("vgg19", get_vgg, 19)
vgg19_bn = variant("vgg19_bn", get_vgg, 19, batch_norm=True)
