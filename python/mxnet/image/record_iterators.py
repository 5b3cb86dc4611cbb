"""Batches from image record files, which threads decode and augment ahead of their use."""

from __future__ import annotations

import dataclasses
import os
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np

from .. import ndarray as nd
from .._files import FilePath, is_url
from ..base import MXNetError
from ..context import cpu
from ..io.base import DataBatch, DataDesc, MXDataIter
from ..io.files import read_image_list
from ..io.schedule import Schedule, part_of
from ..io.threads import Task, Threads
from . import codec
from .recipes import ClassificationRecipe, DetectionRecipe
from .sources import RecordSource

_Settings = TypeVar("_Settings")


def _take(kind: type[_Settings], settings: dict[str, Any]) -> _Settings:
    """Makes a dataclass of those settings that are its fields, and removes them."""
    names = [field.name for field in dataclasses.fields(kind)]  # type: ignore[arg-type]
    return kind(**{name: settings.pop(name) for name in names if name in settings})


@dataclasses.dataclass(frozen=True)
class _Scaling:
    """`((pixel - mean) * contrast + illumination) * scale / std`. A std of 0 stands for 1."""

    mean_img: FilePath = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1
    max_random_contrast: float = 0
    max_random_illumination: float = 0

    def by_channel(self, name: str, channels: int) -> np.ndarray:
        values = [getattr(self, f"{name}_{channel}") for channel in "rgba"[:channels]]
        return np.array(values, np.float32).reshape(-1, 1, 1)


@dataclasses.dataclass
class _Assembler:
    """Makes batches, in any thread. Waiting tasks refer to it, and so let the iterator go."""

    source: RecordSource
    recipe: Any
    scaling: _Scaling
    data_shape: tuple[int, ...]
    dtype: Any
    mean: np.ndarray
    label_shape: tuple[int, ...] = ()
    label_pad_value: float | None = None  # only for detection

    def sample(self, key: Any, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, int]:
        """The planes of a picture, its label and its id."""
        header, encoded = self.source.read(key)
        channels, height, width = self.data_shape
        with self.source.reader._naming_record(key):
            pixels = codec.decode(encoded, {1: 0, 3: 1}.get(channels, -1))
            if pixels.shape[2] != channels:
                raise MXNetError(f"expected {channels} channels, got {pixels.shape[2]}")
            pixels, label = self.recipe(pixels, np.ravel(header.label), (width, height), rng)
            planes = pixels.transpose(2, 0, 1)
            return planes, self._fitted(label, planes.shape), header.id

    def _fitted(self, label: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        width = self.label_shape[0] if self.label_shape else 1
        if self.label_pad_value is not None:
            label = np.concatenate([shape, [label.size], label])
            label = np.pad(
                label, (0, max(width - label.size, 0)), constant_values=self.label_pad_value
            )
        if label.size != width:
            raise MXNetError(f"label_width calls for {width} values, but there are {label.size}")
        return label.reshape(self.label_shape)

    def batch(self, keys: list[Any], pad: int, seed: Sequence[int]) -> DataBatch:
        rng, scaling = np.random.default_rng(seed), self.scaling
        deviation = scaling.by_channel("std", self.data_shape[0])
        gain = scaling.scale / np.where(deviation > 0, deviation, np.float32(1))
        data = np.zeros((len(keys), *self.data_shape), self.dtype)
        labels, ids = [], []
        for slot, key in zip(data, keys):
            planes, label, identifier = self.sample(key, rng)
            labels.append(label)
            ids.append(identifier)
            part = np.s_[:, : planes.shape[1], : planes.shape[2]]
            if self.dtype == np.uint8:
                slot[part] = planes
                continue
            centred = np.ascontiguousarray(planes) - self.mean[part]
            if self.dtype == np.int8:
                slot[part] = np.rint(centred).clip(-128, 127)
                continue
            if scaling.max_random_contrast or scaling.max_random_illumination:
                centred *= 1 + scaling.max_random_contrast * rng.uniform(-1, 1)
                centred += scaling.max_random_illumination * rng.uniform(-1, 1)
            np.multiply(centred, gain, out=slot[part], casting="unsafe")
        arrays = nd.array(data, cpu(), self.dtype), nd.array(np.array(labels), cpu())
        return DataBatch([arrays[0]], [arrays[1]], pad, np.array(ids, np.uint64))


class ImageRecordIter(MXDataIter):
    """Batches of RGB or grey pictures of `data_shape`, which is (channels, height, width).

    `path_imgidx` spares a scan of the record file, and the labels in `path_imglist` replace those
    in it. The order follows from `seed`, and the augmentations from that or `seed_aug`, whatever
    the number of `preprocess_threads`. A short last batch is filled up from the first, and with
    `round_batch` the next epoch goes on from there.

    The other settings are the fields of `mxnet.image.recipes.ClassificationRecipe`, and these:
    `mean_r`, `std_r` (and `_g`, `_b`, `_a`), `scale`, `max_random_contrast`,
    `max_random_illumination`, and `mean_img`, a file with the mean picture, which is computed and
    written if it is missing. A dtype of uint8 leaves the pixels as they are.
    """

    # The whole file is shuffled, which is more than chunks ask for.
    _HINTS: ClassVar[set[str]] = {
        *MXDataIter._HINTS,
        "aug_seq",
        "shuffle_chunk_size",
        "shuffle_chunk_seed",
    }
    _RECIPE: ClassVar[type] = ClassificationRecipe
    _DTYPE: ClassVar[type] = np.float32

    def __init__(
        self,
        *,
        path_imgrec: FilePath,
        data_shape: Sequence[int],
        batch_size: int,
        path_imgidx: FilePath = "",
        path_imglist: FilePath = "",
        label_width: int = 1,
        shuffle: bool = False,
        seed: int = 0,
        seed_aug: int | None = None,
        num_parts: int = 1,
        part_index: int = 0,
        round_batch: bool = True,
        preprocess_threads: int = 4,
        prefetch_buffer: int = 4,
        dtype: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        **settings: Any,
    ) -> None:
        super().__init__(batch_size)
        shape = tuple(data_shape)
        if len(shape) != 3 or shape[0] not in (1, 3, 4) or min(shape) < 1:
            raise MXNetError(f"data_shape must be (1, 3 or 4 channels, height, width), got {shape}")
        recipe: Any = _take(self._RECIPE, settings)
        scaling = _take(_Scaling, settings)
        self._check_other_settings(settings)
        source = RecordSource(
            path_imgrec, path_imgidx, read_image_list(path_imglist) if path_imglist else None
        )
        self._keys = part_of(list(source.offsets), num_parts, part_index)
        if not self._keys:
            raise MXNetError(f"{path_imgrec} has no records for part {part_index} of {num_parts}")
        mean = np.broadcast_to(scaling.by_channel("mean", shape[0]), shape)
        self._assembler = _Assembler(
            source, recipe, scaling, shape, np.dtype(dtype or self._DTYPE).type, mean
        )
        self._shape_labels(label_width)
        if scaling.mean_img:
            self._assembler.mean = self._mean_picture(os.fspath(scaling.mean_img))
        self.provide_data = [DataDesc(data_name, (batch_size, *shape), self._assembler.dtype)]
        self.provide_label = [DataDesc(label_name, (batch_size, *self._assembler.label_shape))]

        self._shuffler = np.random.default_rng(seed) if shuffle else None
        self._seed = seed if seed_aug is None else seed_aug
        self._epoch = 0
        self._schedule = Schedule(batch_size, "wrap" if round_batch else "pad")
        self._is_exhausted = False
        threads = max(min(preprocess_threads, os.cpu_count() or 1), 1)
        self._depth = max(prefetch_buffer, threads)
        self._threads = Threads(threads)
        self._coming: deque[Task[DataBatch]] = deque()
        self.reset()

    def _shape_labels(self, label_width: int) -> None:
        self._assembler.label_shape = (label_width,) if label_width > 1 else ()

    def _mean_picture(self, path: str) -> np.ndarray:
        assembler = self._assembler
        if not is_url(path) and not os.path.exists(path):
            total, rng = np.zeros(assembler.data_shape), np.random.default_rng(0)
            for key in self._keys:
                planes = assembler.sample(key, rng)[0]
                total[:, : planes.shape[1], : planes.shape[2]] += planes
            nd.save(path, {"mean_img": nd.array(total / len(self._keys), cpu())})
        saved: Any = nd.load(path)
        arrays = list(saved.values() if isinstance(saved, dict) else saved)
        if [array.shape for array in arrays] != [assembler.data_shape]:
            raise MXNetError(f"{path} does not hold one mean picture of {assembler.data_shape}")
        return arrays[0].asnumpy().astype(np.float32)

    def __del__(self) -> None:
        for task in getattr(self, "_coming", ()):
            task.cancel()

    def reset(self) -> None:
        while self._coming:
            self._coming.pop().cancel()
        count = len(self._keys)
        order = np.arange(count) if self._shuffler is None else self._shuffler.permutation(count)
        # Only an epoch that was used up has given out the examples that the next would skip.
        self._schedule.start(order, carry_over=self._is_exhausted)
        self._is_exhausted = False
        self._epoch += 1
        self._work_ahead()

    def _work_ahead(self) -> None:
        while len(self._coming) < self._depth and (selection := self._schedule.next()):
            keys = [self._keys[row] for row in selection.rows]
            seed = (self._seed % 2**32, self._epoch, self._schedule.position)
            self._coming.append(
                self._threads.submit(partial(self._assembler.batch, keys, selection.pad, seed))
            )

    def _read_batch(self) -> DataBatch | None:
        if not self._coming:
            return None
        task = self._coming.popleft()
        self._work_ahead()
        self._is_exhausted = not self._coming
        return task.work() if task.is_inherited else task.result()


class ImageRecordUInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with the dtype uint8."""

    _DTYPE = np.uint8


class ImageRecordInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with the dtype int8: only the mean is applied."""

    _DTYPE = np.int8


class ImageDetRecordIter(ImageRecordIter):
    """An `ImageRecordIter` for detection, with the settings of `recipes.DetectionRecipe`.

    A row of labels is the picture's channels, height and width, the length of its label, that
    label, and `label_pad_value` up to the longest in the file or to `label_pad_width`.
    """

    _RECIPE = DetectionRecipe

    def __init__(
        self,
        *,
        label_width: int = -1,
        label_pad_width: int = 0,
        label_pad_value: float = -1,
        **settings: Any,
    ) -> None:
        self._label_pad = (label_pad_width, label_pad_value)
        super().__init__(label_width=label_width, **settings)

    def _shape_labels(self, label_width: int) -> None:
        source, (room, value) = self._assembler.source, self._label_pad
        widths = {np.size(source.read(key)[0].label) for key in source.offsets}
        if label_width > 0 and widths != {label_width}:
            raise MXNetError(
                f"label_width is {label_width}, but labels have {sorted(widths)} values"
            )
        if 0 < room < max(widths):
            raise MXNetError(f"label_pad_width is {room}, but a label has {max(widths)} values")
        self._assembler.label_shape = (4 + max(room, *widths),)
        self._assembler.label_pad_value = value
