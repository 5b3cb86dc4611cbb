"""Blocks that prepare and augment pictures.

They take (height, width, channels), except `Normalize` and the rotations, which take the
(channels, height, width) that `ToTensor` gives. A size is `(width, height)`, or one number for
both. An interpolation is 0 for nearest, 1 linear, 2 cubic, 3 area or 4 Lanczos. Further arguments,
such as a label, are handed back after the picture.
"""

from __future__ import annotations

import random
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .... import _api, image
from ....ndarray import NDArray
from ....util import is_np_array
from ...block import Block, HybridBlock
from ...block.front_ends import for_both_front_ends
from ...nn import HybridSequential, Sequential

__all__ = [
    "Compose",
    "HybridCompose",
    "RandomApply",
    "HybridRandomApply",
    "Cast",
    "ToTensor",
    "Normalize",
    "Resize",
    "CropResize",
    "CenterCrop",
    "RandomCrop",
    "RandomResizedCrop",
    "Rotate",
    "RandomRotation",
    "RandomFlipLeftRight",
    "RandomFlipTopBottom",
    "RandomBrightness",
    "RandomContrast",
    "RandomSaturation",
    "RandomHue",
    "RandomColorJitter",
    "RandomLighting",
    "RandomGray",
]

Size = int | Sequence[int]


def _pair(size: Any) -> tuple[int, int]:
    return (size, size) if np.ndim(size) == 0 else size


def _operators(F: Any, x: Any) -> Any:
    is_numpy = type(x) is not NDArray if isinstance(x, NDArray) else is_np_array()
    return F.npx.image if is_numpy else F.image


def _followed(picture: Any, others: tuple[Any, ...]) -> Any:
    return (picture, *others) if others else picture


class _Deterministic(Block):
    """A transform that may be given a whole batch in place of each of its images."""

    @property
    def _treats_images_alike(self) -> bool:
        is_hooked = self._forward_hooks or self._forward_pre_hooks
        return type(self).__module__ == __name__ and not is_hooked


class Compose(Sequential, _Deterministic):
    """Applies transforms in order."""

    def __init__(self, transforms: Iterable[Block]) -> None:
        super().__init__()
        self.add(*transforms)

    @property
    def _treats_images_alike(self) -> bool:
        parts = (getattr(child, "_treats_images_alike", False) for child in self._children.values())
        return super()._treats_images_alike and all(parts)


class HybridCompose(HybridSequential):
    """Applies hybrid transforms in order, as one graph."""

    def __init__(self, transforms: Iterable[HybridBlock]) -> None:
        super().__init__()
        self.add(*transforms)
        self.hybridize()


class HybridRandomApply(HybridBlock):
    """Applies a hybrid transform with the probability `p`."""

    def __init__(self, transforms: HybridBlock, p: float = 0.5) -> None:
        super().__init__()
        self.transforms = transforms
        self.p = p

    def hybrid_forward(self, F: Any, x: Any, *others: Any) -> Any:
        is_chosen = F.random.uniform(shape=1) < self.p
        return _followed(F.contrib.cond(is_chosen, lambda: self.transforms(x), lambda: x), others)


class RandomApply(Sequential):
    """Applies a transform with the probability `p`."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__()
        self.transforms = (
            Compose(transforms) if isinstance(transforms, list | tuple) else transforms
        )
        self.p = p

    def forward(self, x: Any, *others: Any) -> Any:
        return _followed(self.transforms(x) if random.random() < self.p else x, others)


class Cast(HybridBlock, _Deterministic):
    """Converts all its arguments to `dtype`."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any, *others: Any) -> Any:
        return _followed(x.astype(self._dtype), tuple(each.astype(self._dtype) for each in others))


class _ImageOperator(HybridBlock):
    """Calls one operator of `nd.image`."""

    def __init__(self, operator: str, *attributes: Any) -> None:
        super().__init__()
        self._operator = operator
        self._args = attributes

    def hybrid_forward(self, F: Any, x: Any, *others: Any) -> Any:
        return _followed(getattr(_operators(F, x), self._operator)(x, *self._args), others)


class ToTensor(_ImageOperator, _Deterministic):
    """Moves the channels first, and maps 0...255 to float32 0...1."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_ImageOperator, _Deterministic):
    """`(x - mean) / std`, with one number or one for each channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__("normalize", *(tuple(np.ravel(x).tolist()) for x in (mean, std)))


class Resize(_ImageOperator, _Deterministic):
    """Resizes. With `keep_ratio`, a single number is the size of the shorter side."""

    def __init__(self, size: Size, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size, keep_ratio, interpolation)


class CropResize(_ImageOperator, _Deterministic):
    """Takes the part whose top left corner is (x, y), and resizes it if `size` is given."""

    def __init__(
        self,
        x: int,
        y: int,
        width: int,
        height: int,
        size: Size | None = None,
        interpolation: int | None = None,
    ) -> None:
        super().__init__("crop", x, y, width, height)
        self._size = size
        self._interpolation = 1 if interpolation is None else interpolation

    def hybrid_forward(self, F: Any, x: Any, *others: Any) -> Any:
        part = super().hybrid_forward(F, x)
        if self._size:
            part = _operators(F, x).resize(part, self._size, False, self._interpolation)
        return _followed(part, others)


class _MiddleOperator(_ImageOperator, _Deterministic):
    def __init__(self, size: Size, interpolation: int = 1) -> None:
        super().__init__("random_crop", (0.5, 0.5), (0.5, 0.5), *_pair(size), interpolation)


class _Middle(_Deterministic):
    def __init__(self, size: Size, interpolation: int = 1) -> None:
        super().__init__()
        self._args = (_pair(size), interpolation)

    def forward(self, x: Any, *others: Any) -> Any:
        return _followed(image.center_crop(x, *self._args)[0], others)


class _RandomPartOperator(_ImageOperator):
    def __init__(self, size: Size, scale: Any, ratio: Sequence[float], interpolation: int) -> None:
        area = (scale, 1.0) if np.ndim(scale) == 0 else scale
        super().__init__("random_resized_crop", *_pair(size), area, ratio, interpolation)


class _RandomPart(Block):
    def __init__(self, size: Size, scale: Any, ratio: Sequence[float], interpolation: int) -> None:
        super().__init__()
        self._args = (_pair(size), scale, ratio, interpolation)

    def forward(self, x: Any, *others: Any) -> Any:
        return _followed(image.random_size_crop(x, *self._args)[0], others)


class CenterCrop(_MiddleOperator if _api.CROPS_ARE_OPERATORS else _Middle):  # type: ignore[misc]
    """Takes the middle. A picture that is too small is enlarged."""


class RandomResizedCrop(_RandomPartOperator if _api.CROPS_ARE_OPERATORS else _RandomPart):  # type: ignore[misc]
    """Resizes a random part, whose share of the area is in `scale` and whose aspect in `ratio`."""

    def __init__(
        self,
        size: Size,
        scale: Any = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__(size, scale, ratio, interpolation)


class RandomCrop(_ImageOperator):
    """Takes a random part, after adding a border of `pad_value`.

    `pad` is the border's width, or four for the top, bottom, left and right.
    """

    def __init__(
        self, size: Size, pad: Any = None, pad_value: float = 0, interpolation: int = 1
    ) -> None:
        super().__init__("random_crop", (0, 1), (0, 1), *_pair(size), interpolation)
        self._border = (pad or 0,) * 4 if np.ndim(pad) == 0 else tuple(pad[:4])
        self._pad_value = pad_value

    @for_both_front_ends
    def _framed(self, F: Any, x: Any) -> Any:
        return F._internal._cvcopyMakeBorder(x, *self._border, value=self._pad_value)

    def hybrid_forward(self, F: Any, x: Any, *others: Any) -> Any:
        return super().hybrid_forward(F, self._framed(F, x) if any(self._border) else x, *others)


class Rotate(Block):
    """Turns float32 pictures anticlockwise: see `mx.image.imrotate`."""

    def __init__(
        self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False
    ) -> None:
        super().__init__()
        self._args = (rotation_degrees, zoom_in, zoom_out)

    def forward(self, x: Any, *others: Any) -> Any:
        return _followed(image.imrotate(x, *self._args), others)


class RandomRotation(Block):
    """With the probability `rotate_with_proba`, turns by an angle within `angle_limits`."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        if angle_limits[0] >= angle_limits[1]:
            raise ValueError(f"angle_limits must be (lower, upper), got {angle_limits}")
        if not 0 <= rotate_with_proba <= 1:
            raise ValueError(f"rotate_with_proba must be from 0 to 1, got {rotate_with_proba}")
        self._args = (angle_limits, zoom_in, zoom_out)
        self._probability = rotate_with_proba

    def forward(self, x: Any, *others: Any) -> Any:
        return _followed(
            image.random_rotate(x, *self._args) if np.random.random() < self._probability else x,
            others,
        )


def _unless_even(p: float) -> tuple[float, ...]:
    """The attributes of a flip. MXNet 1.9.1 has none."""
    return () if p == 0.5 else (p,)


class RandomFlipLeftRight(_ImageOperator):
    """Swaps left and right, with the probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("random_flip_left_right", *_unless_even(p))


class RandomFlipTopBottom(_ImageOperator):
    """Swaps top and bottom, with the probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__("random_flip_top_bottom", *_unless_even(p))


class RandomBrightness(_ImageOperator):
    """Scales the brightness by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", max(0, 1 - brightness), 1 + brightness)


class RandomContrast(_ImageOperator):
    """Scales the contrast by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", max(0, 1 - contrast), 1 + contrast)


class RandomSaturation(_ImageOperator):
    """Scales the saturation by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", max(0, 1 - saturation), 1 + saturation)


class RandomHue(_ImageOperator):
    """Turns the hue either way by up to `hue`, as a share of the circle."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", max(0, 1 - hue), 1 + hue)


class RandomColorJitter(_ImageOperator):
    """Changes the brightness, contrast, saturation and hue, in a random order."""

    def __init__(
        self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0
    ) -> None:
        super().__init__("random_color_jitter", brightness, contrast, saturation, hue)


class RandomLighting(_ImageOperator):
    """Shifts the colours along their principal components, by noise of deviation `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha)


class RandomGray(HybridBlock):
    """Converts to float32, and with the probability `p` gives each channel the pixel's luma."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    @for_both_front_ends
    def _changed(self, F: Any, x: Any) -> Any:
        colours = x.astype("float32")
        red, green, blue = F.split(colours, num_outputs=3, axis=-1)
        chosen = F.random.uniform(shape=1) < self.p
        grey = F.broadcast_mul(0.2989 * red + 0.587 * green + 0.114 * blue, chosen)
        return F.broadcast_add(F.broadcast_mul(colours, 1 - chosen), grey)

    def hybrid_forward(self, F: Any, x: Any, *others: Any) -> Any:
        return _followed(self._changed(F, x), others)
