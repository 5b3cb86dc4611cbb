"""Blocks that take a picture and its boxes, and give both.

A box is a row that starts with its left, top, right and bottom, in pixels. The rest of the row,
such as a class, is kept.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...... import _core, image
from ......ndarray import NDArray
from .....block import Block

__all__ = [
    "ImageBboxCrop",
    "ImageBboxRandomCropWithConstraints",
    "ImageBboxRandomExpand",
    "ImageBboxRandomFlipLeftRight",
    "ImageBboxResize",
]

Region = tuple[int, int, int, int]  # left, top, width and height


def _as_class_of(model: NDArray, array: NDArray) -> NDArray:
    return array.as_nd_ndarray() if type(model) is NDArray else array.as_np_ndarray()


class _BoxTransform(Block):
    """Changes its arguments with the probability `p`."""

    def __init__(self, p: float = 1) -> None:
        super().__init__()
        self.p = p

    def _change(self, picture: NDArray, boxes: np.ndarray) -> tuple[NDArray, np.ndarray]:
        raise NotImplementedError

    def forward(self, img: NDArray, bbox: NDArray) -> tuple[NDArray, NDArray]:
        if img.ndim != 3 or bbox.ndim != 2 or bbox.shape[1] < 4:
            raise AssertionError(
                f"{type(self).__name__} takes a picture (height, width, channels) and boxes "
                f"(count, 4 or more), got the shapes {img.shape} and {bbox.shape}"
            )
        if self.p < 1 and random.random() >= self.p:
            return img, bbox
        picture, boxes = self._change(img.as_nd_ndarray(), bbox.asnumpy().astype(np.float64))
        moved = _core.convert(boxes, np.float32, bbox.context, False)
        return _as_class_of(img, picture), _as_class_of(bbox, moved)


def _within(boxes: np.ndarray, region: Region, needs_centre: bool) -> np.ndarray:
    """What a region holds of the boxes, measured from its corner."""
    left, top, width, height = region
    corners = boxes[:, :4] - [left, top, left, top]
    centres = (corners[:, :2] + corners[:, 2:]) / 2
    corners = corners.clip(0, [width, height, width, height])
    is_kept = corners[:, :2] < corners[:, 2:]
    if needs_centre:
        is_kept &= (centres >= 0) & (centres < [width, height])
    return np.hstack([corners, boxes[:, 4:]])[is_kept.all(axis=1)]


def _overlaps(boxes: np.ndarray, region: Region) -> np.ndarray:
    """Each box's intersection with a region, over their union."""
    left, top, width, height = region
    inside = (boxes[:, :4] - [left, top, left, top]).clip(0, [width, height, width, height])
    common, own = ((each[:, 2:4] - each[:, :2]).prod(axis=1) for each in (inside, boxes))
    return common / (own + width * height - common)


class ImageBboxRandomFlipLeftRight(_BoxTransform):
    """Swaps left and right, with the probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def _change(self, picture: NDArray, boxes: np.ndarray) -> tuple[NDArray, np.ndarray]:
        boxes[:, [0, 2]] = picture.shape[1] - boxes[:, [2, 0]]
        return picture[:, ::-1], boxes


class ImageBboxCrop(_BoxTransform):
    """Takes the region `crop`: left, top, width and height. A picture without it stays whole.

    A box whose centre lies outside goes, unless `allow_outside_center` is set.
    """

    def __init__(self, crop: Region, allow_outside_center: bool = False) -> None:
        super().__init__()
        if len(crop) != 4 or min(crop[:2]) < 0 or min(crop[2:]) <= 0:
            raise AssertionError(f"crop must be a left, a top, a width and a height, got {crop}")
        self._region = crop
        self._needs_centre = not allow_outside_center

    def _change(self, picture: NDArray, boxes: np.ndarray) -> tuple[NDArray, np.ndarray]:
        left, top, width, height = self._region
        if left + width > picture.shape[1] or top + height > picture.shape[0]:
            return picture, boxes
        kept = _within(boxes, self._region, self._needs_centre)
        return image.fixed_crop(picture, *self._region), kept


class ImageBboxRandomCropWithConstraints(_BoxTransform):
    """With the probability `p`, crops as in the training of SSD (Liu and others, 2016).

    Each constraint is the least and the most that every box may overlap the crop, or None for no
    bound. It yields the first of `max_trial` random regions that meets it. The crop is one of those
    or the whole picture, and keeps the centre of some box.
    """

    def __init__(
        self,
        p: float = 0.5,
        min_scale: float = 0.3,
        max_scale: float = 1,
        max_aspect_ratio: float = 2,
        constraints: Sequence[tuple[float | None, float | None]] | None = None,
        max_trial: int = 50,
    ) -> None:
        super().__init__(p)
        self._scales = min_scale, min(max_scale, 1)
        self._widest = max_aspect_ratio
        if constraints is None:
            constraints = [*((least, None) for least in (0.1, 0.3, 0.5, 0.7, 0.9)), (None, 1)]
        self._constraints = constraints
        self._trials = max_trial

    def _any_region(self, width: int, height: int) -> Region:
        scale = random.uniform(*self._scales)
        widest = min(self._widest, scale**-2)
        stretch = math.sqrt(random.uniform(1 / widest, widest))
        columns, rows = (max(int(x * scale), 1) for x in (width * stretch, height / stretch))
        return random.randint(0, width - columns), random.randint(0, height - rows), columns, rows

    def _change(self, picture: NDArray, boxes: np.ndarray) -> tuple[NDArray, np.ndarray]:
        height, width = picture.shape[:2]
        choices: list[Region] = [(0, 0, width, height)]
        for least, most in self._constraints:
            for region in (self._any_region(width, height) for _ in range(self._trials)):
                overlaps = _overlaps(boxes, region)
                if np.all((overlaps >= (least or 0)) & (overlaps <= (1 if most is None else most))):
                    choices.append(region)
                    break
        for region in random.sample(choices, len(choices)):
            kept = _within(boxes, region, needs_centre=True)
            if len(kept) or not len(boxes):
                return image.fixed_crop(picture, *region), kept
        return picture, boxes


class ImageBboxRandomExpand(_BoxTransform):
    """With the probability `p`, lays the picture on a canvas up to `max_ratio` times as wide."""

    def __init__(
        self, p: float = 0.5, max_ratio: float = 4, fill: Any = 0, keep_ratio: bool = True
    ) -> None:
        super().__init__(p)
        self._most = max(max_ratio, 1)
        self._fill = tuple(np.ravel(fill).tolist())
        self._keeps_ratio = keep_ratio

    def _change(self, picture: NDArray, boxes: np.ndarray) -> tuple[NDArray, np.ndarray]:
        across = random.uniform(1, self._most)
        down = across if self._keeps_ratio else random.uniform(1, self._most)
        rows, columns = (int(n * ratio) - n for n, ratio in zip(picture.shape, (down, across)))
        top, left = random.randint(0, rows), random.randint(0, columns)
        boxes[:, :4] += [left, top, left, top]
        border = top, rows - top, left, columns - left
        return image.copyMakeBorder(picture, *border, values=self._fill), boxes


class ImageBboxResize(_BoxTransform):
    """Resizes, by the method `interp`, or for -1 by a random one."""

    def __init__(self, width: int, height: int, interp: int = 1) -> None:
        super().__init__()
        self._size = width, height
        self._method = interp

    def _change(self, picture: NDArray, boxes: np.ndarray) -> tuple[NDArray, np.ndarray]:
        boxes[:, :4] *= np.tile(np.divide(self._size, picture.shape[1::-1]), 2)
        method = random.randrange(5) if self._method == -1 else self._method
        return image.imresize(picture, *self._size, method), boxes
