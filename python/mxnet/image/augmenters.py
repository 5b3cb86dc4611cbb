"""Callables that change a picture of shape (height, width, channels), mostly at random.

They draw on Python's `random`. Colours are RGB, from 0 to 255.
"""

from __future__ import annotations

import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import ndarray as nd
from ..ndarray import NDArray
from . import functions
from .functions import Size, floating, like

__all__ = [
    "Augmenter",
    "SequentialAug",
    "RandomOrderAug",
    "ResizeAug",
    "ForceResizeAug",
    "RandomCropAug",
    "CenterCropAug",
    "RandomSizedCropAug",
    "BrightnessJitterAug",
    "ContrastJitterAug",
    "SaturationJitterAug",
    "HueJitterAug",
    "ColorJitterAug",
    "LightingAug",
    "ColorNormalizeAug",
    "RandomGrayAug",
    "HorizontalFlipAug",
    "CastAug",
    "CreateAugmenter",
]

LUMA = np.array([0.299, 0.587, 0.114])
IMAGENET_MEAN = np.array([123.68, 116.28, 103.53])
IMAGENET_STD = np.array([58.395, 57.12, 57.375])
# The principal components of ImageNet's colours, and their sizes.
PCA_VECTORS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)
PCA_VALUES = np.array([55.46, 4.794, 1.148])
_TO_YIQ = np.array([LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1.0, 0.956, 0.621], [1.0, -0.272, -0.647], [1.0, -1.107, 1.705]])


class Described:
    """Keeps its settings for `dumps`."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = {
            name: value.asnumpy().tolist()
            if isinstance(value, NDArray)
            else value.tolist()
            if isinstance(value, np.ndarray)
            else value
            for name, value in kwargs.items()
        }

    def dumps(self) -> Any:
        """The name and the settings, as JSON."""
        return json.dumps([type(self).__name__.lower(), self._kwargs])


class Augmenter(Described):
    """The base of augmenters. A subclass defines `__call__`."""

    def __call__(self, src: NDArray) -> NDArray:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class SequentialAug(Augmenter):
    """Applies augmenters in order."""

    def __init__(self, ts: Sequence[Augmenter]) -> None:
        super().__init__()
        self.ts = list(ts)

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [part.dumps() for part in self.ts]]

    def __call__(self, src: NDArray) -> NDArray:
        for part in self.ts:
            src = part(src)
        return src


class RandomOrderAug(SequentialAug):
    """Applies augmenters in a random order."""

    def __call__(self, src: NDArray) -> NDArray:
        random.shuffle(self.ts)
        return super().__call__(src)


class _Resizing(Augmenter):
    def __init__(self, size: Any, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)
        self.size = size
        self.interp = interp


class ResizeAug(_Resizing):
    """Resizes in proportion, so that the shorter side has `size` pixels."""

    def __call__(self, src: NDArray) -> NDArray:
        return functions.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Resizing):
    """Resizes to `(width, height)`."""

    def __call__(self, src: NDArray) -> NDArray:
        return functions.imresize(src, self.size[0], self.size[1], self.interp)


class RandomCropAug(_Resizing):
    """Takes a random part of `(width, height)`."""

    def __call__(self, src: NDArray) -> NDArray:
        return functions.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_Resizing):
    """Takes the middle part of `(width, height)`."""

    def __call__(self, src: NDArray) -> NDArray:
        return functions.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(_Resizing):
    """See `random_size_crop`."""

    def __init__(
        self,
        size: Size,
        area: Any,
        ratio: Sequence[float],
        interp: int = 2,
        *,
        min_area: Any = None,
    ) -> None:
        super().__init__(size, interp)
        self.area = area if min_area is None else min_area
        self.ratio = ratio
        self._kwargs.update(area=self.area, ratio=ratio)

    def __call__(self, src: NDArray) -> NDArray:
        return functions.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


def _near_one(spread: float) -> float:
    return 1 + random.uniform(-spread, spread)


def _mix_channels(src: NDArray, matrix: np.ndarray) -> NDArray:
    """Multiplies each pixel, as a column, by `matrix`."""
    pixels = floating(src).as_nd_ndarray()
    mixed = nd.dot(pixels, like(pixels, matrix.T))
    return mixed if type(src) is NDArray else mixed.as_np_ndarray()


class BrightnessJitterAug(Augmenter):
    """Scales the brightness by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)
        self.brightness = brightness

    def __call__(self, src: NDArray) -> NDArray:
        return floating(src) * _near_one(self.brightness)


class ContrastJitterAug(Augmenter):
    """Scales the distance from the mean grey by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)
        self.contrast = contrast

    def __call__(self, src: NDArray) -> NDArray:
        factor = _near_one(self.contrast)
        return floating(src) * factor + _mix_channels(src, LUMA[None]).mean() * (1 - factor)


class SaturationJitterAug(Augmenter):
    """Scales each pixel's distance from its grey by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)
        self.saturation = saturation

    def __call__(self, src: NDArray) -> NDArray:
        factor = _near_one(self.saturation)
        return _mix_channels(src, factor * np.eye(3) + (1 - factor) * LUMA)


class HueJitterAug(Augmenter):
    """Turns colours about the grey axis, either way by up to `hue` half turns."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)
        self.hue = hue

    def __call__(self, src: NDArray) -> NDArray:
        angle = math.pi * random.uniform(-self.hue, self.hue)
        cos, sin = math.cos(angle), math.sin(angle)
        turn = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
        return _mix_channels(src, _FROM_YIQ @ turn @ _TO_YIQ)


class ColorJitterAug(RandomOrderAug):
    """Changes the brightness, contrast and saturation, in a random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds = (BrightnessJitterAug, ContrastJitterAug, SaturationJitterAug)
        spreads = (brightness, contrast, saturation)
        super().__init__([kind(spread) for kind, spread in zip(kinds, spreads) if spread > 0])


class LightingAug(Augmenter):
    """Shifts colours along the columns of `eigvec`, by `eigval` times noise from NumPy."""

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)
        self.alphastd = alphastd
        self.eigval = eigval
        self.eigvec = eigvec

    def __call__(self, src: NDArray) -> NDArray:
        src = floating(src)
        amounts = np.random.normal(0, self.alphastd, 3) * self.eigval
        return src + like(src, np.dot(self.eigvec, amounts))


class ColorNormalizeAug(Augmenter):
    """`(src - mean) / std`, where either may be None."""

    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__(mean=mean, std=std)
        self.mean = mean
        self.std = std

    def __call__(self, src: NDArray) -> NDArray:
        return functions.color_normalize(src.copy(), self.mean, self.std)


class _Occasional(Augmenter):
    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p


class RandomGrayAug(_Occasional):
    """With the probability `p`, makes all three channels grey."""

    def __call__(self, src: NDArray) -> NDArray:
        is_chosen = random.random() < self.p
        return _mix_channels(src, np.tile([0.21, 0.72, 0.07], (3, 1))) if is_chosen else src


class HorizontalFlipAug(_Occasional):
    """With the probability `p`, swaps left and right."""

    def __call__(self, src: NDArray) -> NDArray:
        return src[:, ::-1] if random.random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype `typ`."""

    def __init__(self, typ: str = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return src.astype(self.typ)


def colour_augmenters(
    mean: Any,
    std: Any,
    brightness: float,
    contrast: float,
    saturation: float,
    hue: float,
    pca_noise: float,
    rand_gray: float,
) -> list[Augmenter]:
    """The cast to float32, the changes of colour that are asked for, and the normalization."""
    mean = IMAGENET_MEAN if mean is True else mean
    std = IMAGENET_STD if std is True else std
    candidates = [
        (True, CastAug()),
        (brightness or contrast or saturation, ColorJitterAug(brightness, contrast, saturation)),
        (hue, HueJitterAug(hue)),
        (pca_noise > 0, LightingAug(pca_noise, PCA_VALUES, PCA_VECTORS)),
        (rand_gray > 0, RandomGrayAug(rand_gray)),
        (mean is not None or std is not None, ColorNormalizeAug(mean, std)),
    ]
    return [augmenter for is_wanted, augmenter in candidates if is_wanted]


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """The usual list for classification, which ends in float32 pictures that suit `data_shape`.

    `resize` sets the shorter side first. `rand_resize` varies the area and aspect of `rand_crop`.
    A `mean` or `std` of True is ImageNet's.
    """
    size = (data_shape[2], data_shape[1])
    augmenters: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        augmenters.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        augmenters.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        augmenters.append(HorizontalFlipAug(0.5))
    return augmenters + colour_augmenters(
        mean, std, brightness, contrast, saturation, hue, pca_noise, rand_gray
    )
