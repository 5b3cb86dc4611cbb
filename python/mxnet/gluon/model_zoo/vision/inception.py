"""Inception v3, for images of 299 by 299.

The modules are generators of branches, so that the branches are made under the module's prefix.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ....context import takes_device
from ... import nn
from ...block import HybridBlock
from ...contrib.nn import HybridConcurrent
from ...parameter.parameter import Contexts
from ..model_store import Folder
from ._parts import Classifier, branches, chain, filled, relu, with_weights

_ROW, _COLUMN = (1, 7), (7, 1)


def _conv(
    channels: int, size: int | tuple[int, int] = 1, stride: int = 1, padded: bool = True
) -> HybridBlock:
    kernel = (size, size) if isinstance(size, int) else size
    padding = [extent // 2 if padded and stride == 1 else 0 for extent in kernel]
    convolution = nn.Conv2D(channels, kernel, stride, padding, use_bias=False)
    return chain(convolution, nn.BatchNorm(epsilon=0.001), relu())


def _pooled(channels: int) -> HybridBlock:
    return chain(nn.AvgPool2D(3, 1, 1), _conv(channels))


def _at_35(pooled_channels: int) -> Iterator[HybridBlock]:
    yield chain(_conv(64))
    yield chain(_conv(48), _conv(64, 5))
    yield chain(_conv(64), _conv(96, 3), _conv(96, 3))
    yield _pooled(pooled_channels)


def _from_35_to_17() -> Iterator[HybridBlock]:
    yield chain(_conv(384, 3, stride=2))
    yield chain(_conv(64), _conv(96, 3), _conv(96, 3, stride=2))
    yield chain(nn.MaxPool2D(3, 2))


def _at_17(width: int) -> Iterator[HybridBlock]:
    yield chain(_conv(192))
    yield chain(_conv(width), _conv(width, _ROW), _conv(192, _COLUMN))
    yield chain(
        _conv(width), *(_conv(width, s) for s in (_COLUMN, _ROW, _COLUMN)), _conv(192, _ROW)
    )
    yield _pooled(192)


def _from_17_to_8() -> Iterator[HybridBlock]:
    yield chain(_conv(192), _conv(320, 3, stride=2))
    yield chain(_conv(192), _conv(192, _ROW), _conv(192, _COLUMN), _conv(192, 3, stride=2))
    yield chain(nn.MaxPool2D(3, 2))


def _at_8() -> Iterator[HybridBlock]:
    def fork() -> HybridBlock:
        return branches(chain(_conv(384, (1, 3))), chain(_conv(384, (3, 1))))

    yield chain(_conv(320))
    yield chain(chain(_conv(384)), fork())
    yield chain(chain(_conv(448), _conv(384, 3)), fork())
    yield _pooled(192)


def make_aux(classes: int) -> HybridBlock:
    """The paper's second classifier, which reads the 17 by 17 features during training."""
    pooled = (nn.AvgPool2D(5, 3), _conv(128), _conv(768, 5, padded=False))
    return chain(*pooled, nn.Flatten(), nn.Dense(classes))


class Inception3(Classifier):
    """The network of "Rethinking the Inception Architecture for Computer Vision"."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        modules = {
            **{f"A{i}_": _at_35(channels) for i, channels in enumerate((32, 64, 64), 1)},
            "B_": _from_35_to_17(),
            **{f"C{i}_": _at_17(width) for i, width in enumerate((128, 160, 160, 192), 1)},
            "D_": _from_17_to_8(),
            "E1_": _at_8(),
            "E2_": _at_8(),
        }
        with self.name_scope():
            self.features = chain(
                _conv(32, 3, stride=2),
                _conv(32, 3, padded=False),
                _conv(64, 3),
                nn.MaxPool2D(3, 2),
                _conv(80),
                _conv(192, 3, padded=False),
                nn.MaxPool2D(3, 2),
                *(filled(HybridConcurrent(1, prefix), parts) for prefix, parts in modules.items()),
                nn.AvgPool2D(8),
                nn.Dropout(0.5),
            )
            self.output = nn.Dense(classes)


@takes_device
def inception_v3(
    pretrained: bool = False, ctx: Contexts = None, root: Folder = None, **kwargs: Any
) -> Inception3:
    """Builds Inception v3."""
    return with_weights(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)
