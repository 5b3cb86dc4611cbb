"""Augmenters that move objects' boxes along with the picture, and an iterator that uses them.

A label here is a NumPy array with a row for each object: see `boxes`.
"""

from __future__ import annotations

import logging
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..base import MXNetError
from ..io.base import DataDesc
from ..ndarray import NDArray
from . import boxes
from .augmenters import *  # noqa: F403  # programs also reach these through this module
from .augmenters import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Augmenter,
    Described,
    ForceResizeAug,
    ResizeAug,
    colour_augmenters,
)
from .functions import copyMakeBorder, fixed_crop, size_of
from .image import ImageIter

__all__ = [
    "DetAugmenter",
    "DetBorrowAug",
    "DetRandomSelectAug",
    "DetHorizontalFlipAug",
    "DetRandomCropAug",
    "DetRandomPadAug",
    "CreateMultiRandCropAugmenter",
    "CreateDetAugmenter",
    "ImageDetIter",
]

Sample = tuple[NDArray, np.ndarray]


class DetAugmenter(Described):
    """The base of these augmenters. A subclass's `__call__` maps `(src, label)` to a new pair."""

    def __call__(self, src: NDArray, label: np.ndarray) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class DetBorrowAug(DetAugmenter):
    """Applies an `Augmenter` that moves no object."""

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise TypeError(f"expected an Augmenter, got {type(augmenter).__name__}")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: NDArray, label: np.ndarray) -> Sample:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Applies one of several augmenters, or with the probability `skip_prob` none."""

    def __init__(self, aug_list: Any, skip_prob: float = 0) -> None:
        super().__init__(skip_prob=skip_prob)
        self.aug_list = list(aug_list) if isinstance(aug_list, list | tuple) else [aug_list]
        self.skip_prob = skip_prob

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [augmenter.dumps() for augmenter in self.aug_list]]

    def __call__(self, src: NDArray, label: np.ndarray) -> Sample:
        if random.random() < self.skip_prob or not self.aug_list:
            return src, label
        random.shuffle(self.aug_list)  # takes the draws that MXNet takes
        return self.aug_list[0](src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """With the probability `p`, swaps left and right."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)
        self.p = p

    def __call__(self, src: NDArray, label: np.ndarray) -> Sample:
        return (src[:, ::-1], boxes.mirrored(label)) if random.random() < self.p else (src, label)


class _Reframing(DetAugmenter):
    """Looks at the picture through a window of a random aspect, and area relative to its own."""

    def __init__(
        self, aspect_ratio_range: Any, area_range: Any, max_attempts: int, **kwargs: Any
    ) -> None:
        self.aspect_ratio_range, self.area_range = (
            (bounds, bounds) if np.ndim(bounds) == 0 else bounds
            for bounds in (aspect_ratio_range, area_range)
        )
        self.max_attempts = max_attempts
        super().__init__(
            aspect_ratio_range=self.aspect_ratio_range,
            area_range=self.area_range,
            max_attempts=max_attempts,
            **kwargs,
        )

    def _sizes(self, width: int, height: int, is_inside: bool) -> Iterator[tuple[int, int]]:
        """Sizes to try, of windows that lie within the picture or that hold it.

        A seed gives MXNet's windows only with these very roundings.
        """
        least, most = (max(share, 0) * height * width for share in self.area_range)
        for _ in range(self.max_attempts if min(self.aspect_ratio_range) > 0 else 0):
            aspect = random.uniform(*self.aspect_ratio_range)
            low, high = (round(math.sqrt(area / aspect)) for area in (least, most))
            rows_at_full_width = int((width + 0.4999999) / aspect)
            if is_inside:
                high = min(high, height, rows_at_full_width)
            else:
                low = max(rows_at_full_width if round(low * aspect) < width else low, height)
            rows = random.randint(low, high) if low < high else high
            if is_inside:
                rows += rows * round(rows * aspect) < least
                rows -= rows * round(rows * aspect) > most
            columns = round(rows * aspect)
            if is_inside:
                fits = (
                    max(least, 1) <= rows * columns <= most and columns <= width and rows <= height
                )
            else:
                fits = min(rows - height, columns - width) >= 2
            if fits:
                yield columns, rows


class DetRandomCropAug(_Reframing):
    """Takes a random part that holds more than `min_object_covered` of each object that it meets.

    Objects with no more than `min_eject_coverage` in the part are dropped. If `max_attempts` find
    no such part, the picture stays whole.
    """

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        super().__init__(
            aspect_ratio_range,
            area_range,
            max_attempts,
            min_object_covered=min_object_covered,
            min_eject_coverage=min_eject_coverage,
        )
        self.min_object_covered = min_object_covered
        self.min_eject_coverage = min_eject_coverage

    def __call__(self, src: NDArray, label: np.ndarray) -> Sample:
        width, height = size_of(src)
        for w, h in self._sizes(width, height, is_inside=True):
            y, x = random.randint(0, height - h), random.randint(0, width - w)
            window = (x / width, y / height, w / width, h / height)
            shares = boxes.coverages(label, window)
            kept = shares > self.min_eject_coverage
            if kept.any() and (shares[shares > 0] > self.min_object_covered).all():
                return fixed_crop(src, x, y, w, h), boxes.seen_through(label[kept], window)
        return src, label


class DetRandomPadAug(_Reframing):
    """Puts the picture at a random place on a larger canvas of the colour `pad_val`."""

    def __init__(
        self,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Any = (128, 128, 128),
    ) -> None:
        super().__init__(aspect_ratio_range, area_range, max_attempts, pad_val=pad_val)
        self.pad_val = tuple(np.ravel(pad_val).tolist())

    def __call__(self, src: NDArray, label: np.ndarray) -> Sample:
        width, height = size_of(src)
        for w, h in self._sizes(width, height, is_inside=False):
            y, x = random.randint(0, h - height), random.randint(0, w - width)
            canvas = copyMakeBorder(src, y, h - height - y, x, w - width - x, values=self.pad_val)
            return canvas, boxes.seen_through(
                label, (-x / width, -y / height, w / width, h / height)
            )
        return src, label


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """A choice among `DetRandomCropAug`s. An argument that is a list has an entry for each."""
    settings = (
        min_object_covered,
        aspect_ratio_range,
        area_range,
        min_eject_coverage,
        max_attempts,
    )
    columns = [setting if isinstance(setting, list) else [setting] for setting in settings]
    count = max(map(len, columns))
    rows = zip(*(column * count if len(column) == 1 else column for column in columns), strict=True)
    return DetRandomSelectAug([DetRandomCropAug(*row) for row in rows], skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Any = (127, 127, 127),
) -> list[DetAugmenter]:
    """The usual list for detection. `rand_crop` and `rand_pad` are probabilities.

    Crops take their areas from the part of `area_range` below 1, and canvases from that above.
    """
    augmenters: list[DetAugmenter] = (
        [DetBorrowAug(ResizeAug(resize, inter_method))] if resize > 0 else []
    )
    if rand_crop > 0:
        augmenters.append(
            CreateMultiRandCropAugmenter(
                min_object_covered,
                aspect_ratio_range,
                area_range,
                min_eject_coverage,
                max_attempts,
                1 - rand_crop,
            )
        )
    if rand_mirror:
        augmenters.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        padding = DetRandomPadAug(aspect_ratio_range, (1.0, area_range[1]), max_attempts, pad_val)
        augmenters.append(DetRandomSelectAug([padding], 1 - rand_pad))
    colours = colour_augmenters(
        mean, std, brightness, contrast, saturation, hue, pca_noise, rand_gray
    )
    resizing = ForceResizeAug((data_shape[2], data_shape[1]), inter_method)
    return augmenters + [DetBorrowAug(augmenter) for augmenter in (resizing, *colours)]


class ImageDetIter(ImageIter):
    """An `ImageIter` whose labels are `(objects, values)` for each picture, padded with -1.

    Stored labels are flat: the header's width, an object's width, the rest of the header, and the
    objects. The default augmenters are `CreateDetAugmenter(data_shape, **kwargs)`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: str | None = None,
        path_imglist: str | None = None,
        path_root: str | None = None,
        path_imgidx: str | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Any] | None = None,
        imglist: Sequence[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        augmenters = CreateDetAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        super().__init__(
            batch_size,
            data_shape,
            1,
            path_imgrec,
            path_imglist,
            path_root,
            path_imgidx,
            shuffle,
            part_index,
            num_parts,
            augmenters,
            imglist,
            data_name,
            label_name,
            last_batch_handle=last_batch_handle,
        )
        shapes = {self._parse_label(self._stored_label(key)).shape for key in self.seq}
        if len({width for _, width in shapes}) > 1:
            raise MXNetError(f"objects must all have one width, got labels of {sorted(shapes)}")
        self.label_shape = max(shapes, default=(0, 5))
        self.reshape(label_shape=self.label_shape)

    def _stored_label(self, key: Any) -> Any:
        return self._records.read(key)[0].label if self._records else self.imglist[key][0]

    def _parse_label(self, label: Any) -> np.ndarray:
        """The objects that have an area."""
        objects = boxes.split_label(label.asnumpy() if isinstance(label, NDArray) else label)[1]
        return objects[boxes.areas(objects) > 0]

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        count, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < count or label_shape[1] != width:
            raise ValueError(f"label_shape must be ({count} or more, {width}), got {label_shape}")

    def reshape(
        self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None
    ) -> None:
        """Changes the size of the pictures, or makes room for more objects."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
            for augmenter in self.auglist:
                if isinstance(resizing := getattr(augmenter, "augmenter", None), ForceResizeAug):
                    resizing.size = (data_shape[2], data_shape[1])
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
            self.provide_label = [
                DataDesc(self.provide_label[0][0], (self.batch_size, *label_shape))
            ]

    def sync_label_shape(self, it: ImageDetIter, verbose: bool = False) -> ImageDetIter:
        """Gives this iterator and `it` the larger of their label shapes, and returns `it`."""
        shape = max(self.label_shape, it.label_shape)
        it.reshape(label_shape=shape)
        self.reshape(label_shape=shape)
        if verbose:
            logging.info("Both iterators now have labels of shape %s", shape)
        return it

    def augmentation_transform(self, data: NDArray, label: np.ndarray) -> Sample:  # type: ignore[override]
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def _prepare(self, picture: NDArray, label: Any) -> Sample:
        picture, objects = self.augmentation_transform(picture, self._parse_label(label))
        padded = np.full(self.label_shape, -1, np.float32)
        padded[: len(objects)] = objects
        return picture, padded

    def draw_next(
        self,
        color: Sequence[int] | None = None,
        thickness: int = 2,
        mean: Any = None,
        std: Any = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[np.ndarray]:
        """Yields the epoch's augmented pictures, in BGR order, with their boxes drawn on them.

        `mean` and `std` undo a normalization. It opens no window, so `waitKey` must be None.
        """
        from PIL import Image, ImageDraw

        if waitKey is not None:
            raise NotImplementedError("draw_next opens no window: show the pictures that it yields")
        mean = IMAGENET_MEAN if mean is True else 0 if mean is None else mean
        std = IMAGENET_STD if std is True else 1 if std is None else std
        while self.cur < len(self.seq):
            label, encoded = self.next_sample()
            data, objects = self.augmentation_transform(
                self.imdecode(encoded), self._parse_label(label)
            )
            pixels = np.broadcast_to(data.asnumpy() * std + mean, (*data.shape[:2], 3))
            picture = Image.fromarray(
                (pixels.clip(0, 255) if clip else pixels).astype(np.uint8)[..., ::-1]
            )
            pen = ImageDraw.Draw(picture)
            for row in objects:
                corners = (row[1:5] * np.tile(picture.size, 2)).tolist()
                ink = tuple(map(int, random.choices(range(256), k=3) if color is None else color))
                pen.rectangle(corners, outline=ink, width=thickness)
                if id2labels is not None and int(row[0]) in id2labels:
                    pen.text((corners[0] + 5, corners[1] + 5), id2labels[int(row[0])], ink)
            yield np.array(picture)
