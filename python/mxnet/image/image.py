"""An iterator over pictures whose every stage a subclass can replace."""

from __future__ import annotations

import os
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import io, recordio  # noqa: F401
from .. import ndarray as nd
from .._files import read_bytes
from ..base import MXNetError
from ..io.base import BatchSource, DataBatch, DataDesc
from ..io.files import ListedImage, by_distinct_keys, read_image_list
from ..io.schedule import part_of
from ..ndarray import NDArray
from ..util import is_np_array

# Programs also reach these through this module.
from .augmenters import *  # noqa: F403
from .augmenters import CreateAugmenter
from .functions import *  # noqa: F403
from .functions import _get_interp_method, imdecode  # noqa: F401
from .sources import RecordSource


class ImageIter(BatchSource):
    """Batches of `data_shape`, which is (channels, height, width), with labels of `dtype`.

    Pictures come from the record file `path_imgrec`, or are files under `path_root` that are named
    in the list file `path_imglist` or in `imglist`, as `[label, path]` or `[*labels, path]`. They
    pass through `aug_list`, or through `CreateAugmenter(data_shape, **kwargs)`.
    `last_batch_handle` is as for `mx.io.NDArrayIter`.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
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
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        if last_batch_handle not in ("pad", "discard", "roll_over"):
            raise ValueError(
                "last_batch_handle must be 'pad', 'discard' or 'roll_over', "
                f"got {last_batch_handle!r}"
            )
        if batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, got {batch_size}")
        self.check_data_shape(data_shape)
        self.imglist: Any = None
        if path_imglist:
            self.imglist = by_distinct_keys(read_image_list(path_imglist))
        elif imglist is not None:
            self.imglist = {
                key: ListedImage(np.array(labels, np.float64).ravel(), path)
                for key, (*labels, path) in enumerate(imglist)
            }
        elif not path_imgrec:
            raise AssertionError("ImageIter needs path_imgrec, path_imglist or imglist")
        self._records = (
            RecordSource(path_imgrec, path_imgidx, self.imglist) if path_imgrec else None
        )
        self.imgrec = self._records.reader if self._records else None
        keys = list(self._records.offsets if self._records else self.imglist)
        self.seq = list(part_of(keys, num_parts, part_index))
        self.num_image = len(self.seq)
        self.path_root = path_root
        self.shuffle = shuffle
        self.last_batch_handle = last_batch_handle
        self.data_shape = tuple(data_shape)
        self.label_width = label_width
        self.auglist: Any = CreateAugmenter(data_shape, **kwargs) if aug_list is None else aug_list
        label_shape = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label = [DataDesc(label_name, label_shape, np.dtype(dtype).type)]
        self._held: list[tuple[NDArray, np.ndarray]] = []
        self.reset()

    def reset(self) -> None:
        if self.shuffle:
            random.shuffle(self.seq)
        self.cur = 0

    def hard_reset(self) -> None:
        """Starts another epoch, and forgets any pictures that were held back."""
        self._held = []
        self.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """The next label and encoded picture, or StopIteration at the end of the epoch."""
        if self.cur >= len(self.seq):
            raise StopIteration
        key = self.seq[self.cur]
        self.cur += 1
        if self._records is not None:
            header, encoded = self._records.read(key)
            return header.label, encoded
        label, path = self.imglist[key]
        return label, self.read_image(path)

    def read_image(self, fname: str) -> bytes:
        """The contents of a listed file."""
        return read_bytes(os.path.join(self.path_root or "", fname))

    def imdecode(self, s: bytes) -> NDArray:
        try:
            return imdecode(s, int(self.data_shape[0] == 3))
        except MXNetError as error:
            key = self.seq[self.cur - 1]
            place = (
                self.imglist[key][1] if self.imgrec is None else f"{self.imgrec.uri}, record {key}"
            )
            raise MXNetError(f"{place}: {error}") from error

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        if len(data_shape) != 3 or data_shape[0] not in (1, 3):
            raise ValueError(
                f"data_shape must be (1 or 3 channels, height, width), got {data_shape}"
            )

    def check_valid_image(self, data: Any) -> None:
        """Raises RuntimeError for a decoded picture that should be skipped."""

    def augmentation_transform(self, data: NDArray) -> NDArray:
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """Moves the channels first."""
        return datum.transpose((2, 0, 1))

    def _prepare(self, picture: NDArray, label: Any) -> tuple[NDArray, np.ndarray]:
        label = np.ravel(label.asnumpy() if isinstance(label, NDArray) else label)
        if label.size != self.label_width:
            raise MXNetError(
                f"label_width is {self.label_width}, but an image has {label.size} labels"
            )
        return self.augmentation_transform(picture), label

    def _fill(self, samples: list[tuple[NDArray, np.ndarray]]) -> None:
        while len(samples) < self.batch_size:
            try:
                label, encoded = self.next_sample()
            except StopIteration:
                return
            picture = self.imdecode(encoded)
            try:
                self.check_valid_image(picture)
            except RuntimeError:
                continue
            picture, label = self._prepare(picture, label)
            samples.append((self.postprocess_data(picture).as_nd_ndarray(), label))

    def _read_batch(self) -> DataBatch | None:
        samples, self._held = self._held, []
        pad = self.batch_size - len(samples) if samples else 0
        self._fill(samples)
        if len(samples) < self.batch_size:
            if self.last_batch_handle == "roll_over":
                self._held = samples
            if not samples or self.last_batch_handle != "pad":
                return None
            pad, self.cur = self.batch_size - len(samples), 0
            self._fill(samples)
            samples = (samples * self.batch_size)[: self.batch_size]
            self.cur = len(self.seq)
        pictures, labels = zip(*samples)
        data = nd.stack(*pictures).astype(np.float32, copy=False)
        if data.shape[1:] != self.data_shape:
            raise MXNetError(
                f"the augmenters gave {data.shape[1:]}, but data_shape is {self.data_shape}"
            )
        described = self.provide_label[0]
        label = nd.array(np.reshape(labels, described[1]), dtype=getattr(described, "dtype", None))
        if is_np_array():
            data, label = data.as_np_ndarray(), label.as_np_ndarray()
        return DataBatch([data], [label], pad)
