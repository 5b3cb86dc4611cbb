"""AlexNet, in its form for a single device."""

from __future__ import annotations

from typing import Any

from ....context import takes_device
from ... import nn
from ...parameter.parameter import Contexts
from ..model_store import Folder
from ._parts import Classifier, chain, with_weights


class AlexNet(Classifier):
    """Five convolutions and three dense layers."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                nn.Conv2D(64, 11, strides=4, padding=2, activation="relu"),
                nn.MaxPool2D(3, 2),
                nn.Conv2D(192, 5, padding=2, activation="relu"),
                nn.MaxPool2D(3, 2),
                *(nn.Conv2D(width, 3, padding=1, activation="relu") for width in (384, 256, 256)),
                nn.MaxPool2D(3, 2),
                nn.Flatten(),
            )
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu"), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


@takes_device
def alexnet(
    pretrained: bool = False, ctx: Contexts = None, root: Folder = None, **kwargs: Any
) -> AlexNet:
    """Builds AlexNet."""
    return with_weights(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)
