"""Loaders that bring their own dataset and augmentation. A `data_shape` is (3, height, width)."""

from __future__ import annotations

import functools
import inspect
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .....util import default_array
from ....block import Block
from ....data import DataLoader, Dataset, batchify
from ....data.vision import ImageListDataset, ImageRecordDataset, transforms
from .transforms import bbox

__all__ = ["ImageBboxDataLoader", "ImageDataLoader", "create_bbox_augment", "create_image_augment"]

_ANY_METHOD = 10
# ImageNet's, on the scale that `ToTensor` gives.
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _method(inter_method: int) -> int:
    return random.randrange(5) if inter_method == _ANY_METHOD else inter_method


def _colour_steps(
    jitter: Sequence[float], pca_noise: float, rand_gray: float, mean: Any, std: Any, dtype: Any
) -> list[Block]:
    steps: list[Block] = [transforms.RandomColorJitter(*jitter)] if any(jitter) else []
    if pca_noise > 0:
        steps.append(transforms.RandomLighting(pca_noise))
    if rand_gray > 0:
        steps.append(transforms.RandomGray(rand_gray))
    steps.append(transforms.ToTensor())
    if mean is not None or std is not None:
        centre = 0 if mean is None else _MEAN if mean is True else mean
        spread = 1 if std is None else _DEVIATION if std is True else std
        steps.append(transforms.Normalize(centre, spread))
    return [*steps, transforms.Cast(dtype)]


def create_image_augment(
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
    dtype: Any = "float32",
) -> Block:
    """A block that resizes, crops, flips and recolours a picture, and gives it as `ToTensor` does.

    `mean` and `std` apply after that. True stands for those of ImageNet.
    """
    method = _method(inter_method)
    steps: list[Block] = [transforms.Resize(resize, interpolation=method)] if resize > 0 else []
    crop: Any = transforms.RandomCrop if rand_crop else transforms.CenterCrop
    crop = transforms.RandomResizedCrop if rand_resize else crop
    steps.append(crop((data_shape[2], data_shape[1]), interpolation=method))
    if rand_mirror:
        steps.append(transforms.RandomFlipLeftRight())
    jitter = brightness, contrast, saturation, hue
    colours = _colour_steps(jitter, pca_noise, rand_gray, mean, std, dtype)
    return transforms.Compose([*steps, transforms.Cast(), *colours])


def create_bbox_augment(
    data_shape: Sequence[int],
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
    max_aspect_ratio: float = 2,
    area_range: Sequence[float] = (0.3, 3.0),
    max_attempts: int = 50,
    pad_val: Any = (127, 127, 127),
    dtype: Any = "float32",
) -> Block:
    """`create_image_augment` for a picture and its boxes. Those with `rand_` are probabilities."""
    smallest, largest = area_range
    steps = [
        bbox.ImageBboxRandomCropWithConstraints(
            rand_crop, smallest, 1, max_aspect_ratio, max_trial=max_attempts
        ),
        bbox.ImageBboxRandomFlipLeftRight(0.5 if rand_mirror else 0),
        bbox.ImageBboxRandomExpand(rand_pad, largest, pad_val),
        bbox.ImageBboxResize(data_shape[2], data_shape[1], _method(inter_method)),
    ]
    jitter = brightness, contrast, saturation, hue
    colours = _colour_steps(jitter, pca_noise, rand_gray, mean, std, dtype)
    return transforms.Compose([*steps, *colours])


def _dataset(records: Any, list_file: Any, root: str, listed: Any) -> Dataset:
    if records:
        return ImageRecordDataset(records)
    if not list_file and listed is None:
        raise AssertionError("a loader of pictures needs path_imgrec, path_imglist or imglist")
    return ImageListDataset(root, list_file or listed)


def _augmenter(create: Any, data_shape: Any, aug_list: Any, options: dict[str, Any]) -> Any:
    """Takes those of the options that `create` has. The others are the loader's."""
    own = {
        name: options.pop(name) for name in inspect.signature(create).parameters & options.keys()
    }
    if aug_list is None:
        return create(data_shape, **own)
    if own:
        raise TypeError(f"aug_list takes the place of {sorted(own)}")
    return transforms.Compose(aug_list) if isinstance(aug_list, list) else aug_list


def _with_label_as(dtype: Any, augment: Any, picture: Any, label: Any) -> tuple[Any, Any]:
    return augment(picture), default_array(label, dtype=dtype)


def _with_boxes(are_shares: bool, dtype: Any, augment: Any, picture: Any, label: Any) -> Any:
    """A label has its header's length, an object's length, and then each class and its corners."""
    numbers = np.asarray(label, np.float64).ravel()
    header, length = map(int, numbers[:2]) if numbers.size >= 2 else (0, 0)
    if header < 2 or length < 5 or numbers.size < header or (numbers.size - header) % length:
        raise ValueError(
            "expected a label of its header's length, an object's length of 5 or more, and whole "
            f"objects; got {numbers.size} numbers that start with {numbers[:2].tolist()}"
        )
    objects = numbers[header:].reshape(-1, length)
    corners = objects[:, 1:5] * (np.tile(picture.shape[1::-1], 2) if are_shares else 1)
    boxes = np.hstack([corners, objects[:, :1], objects[:, 5:]])
    picture, moved = augment(picture, default_array(boxes, dtype="float32"))
    return picture, moved.astype(dtype)


class ImageDataLoader(DataLoader):
    """Batches of augmented pictures, and of labels of `dtype`, from a record file or a list.

    `aug_list` is a transform, or a list of them. Without it, the keywords of
    `create_image_augment` make one. Other keywords are those of `DataLoader`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: str | None = None,
        path_imglist: str | None = None,
        path_root: str = ".",
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: list[Any] | None = None,
        dtype: Any = "float32",
        **options: Any,
    ) -> None:
        augment = _augmenter(create_image_augment, data_shape, aug_list, options)
        part = _dataset(path_imgrec, path_imglist, path_root, imglist).shard(num_parts, part_index)
        prepare = functools.partial(_with_label_as, dtype, augment)
        super().__init__(part.transform(prepare), batch_size, **options)


class ImageBboxDataLoader(DataLoader):
    """`ImageDataLoader` for detection, with the keywords of `create_bbox_augment`.

    Labels come as rows of left, top, right and bottom in pixels and then the class, padded with -1.
    With `coord_normalized`, the stored corners are shares of the picture's size.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: str | None = None,
        path_imglist: str | None = None,
        path_root: str = ".",
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: list[Any] | None = None,
        coord_normalized: bool = True,
        dtype: Any = "float32",
        batchify_fn: Any = None,
        **options: Any,
    ) -> None:
        augment = _augmenter(create_bbox_augment, data_shape, aug_list, options)
        part = _dataset(path_imgrec, path_imglist, path_root, imglist).shard(num_parts, part_index)
        prepare = functools.partial(_with_boxes, coord_normalized, dtype, augment)
        options["batchify_fn"] = batchify_fn or batchify.Group(batchify.Stack(), batchify.Pad(-1))
        super().__init__(part.transform(prepare), batch_size, **options)
