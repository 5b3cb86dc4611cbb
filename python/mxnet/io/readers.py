"""The iterators over files. The engine does their work, and gives batches on the CPU.

Except for `MNISTIter`'s, a path may also be a folder, a regular expression or shell pattern for the
names in one folder, or several of these with ";" between them. A short last batch is filled up from
the start, and unless `round_batch` is False the next epoch goes on from there.
"""

from __future__ import annotations

import contextlib
import os
import warnings
from typing import Any, ClassVar

import numpy as np

from .. import _core
from .._files import FilePath
from ..base import printable
from .base import BatchSource, DataBatch, DataDesc
from .threads import Task, Threads


def _spelled(name: str, value: Any) -> bytes:
    """The engine takes settings as text, as MXNet's does."""
    if name == "dtype":
        return np.dtype(value).name.encode()
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsencode(value)
    is_sequence = isinstance(value, list | tuple | np.ndarray)
    return str(np.ravel(value).tolist() if is_sequence else value).encode()


class MXDataIter(BatchSource):
    """An iterator over files, with one data array and one label array, which it gets unlisted.

    A copy or a pickle of one starts at its first example.
    """

    _KIND: ClassVar[str]

    def __init__(
        self, *, data_name: str = "data", label_name: str = "softmax_label", **settings: Any
    ) -> None:
        self._settings = {
            name: _spelled(name, value) for name, value in settings.items() if value is not None
        }
        self.handle = _core.DataIterator(self._KIND, self._settings)
        self.provide_data = [DataDesc(data_name, *self.handle.data)]
        self.provide_label = [DataDesc(label_name, *self.handle.label)]
        self._repeated: DataBatch | None = None
        super().__init__(self.provide_data[0].shape[0])
        if unknown := self.handle.unknown_settings:
            warnings.warn(f"{self._KIND} has no setting {', '.join(unknown)}", stacklevel=2)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("handle", "_ahead", "_thread")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.handle = _core.DataIterator(self._KIND, self._settings)

    def debug_skip_load(self) -> None:
        """Gives the next batch for ever, to show how fast training is when nothing is read."""
        self._repeated = self._read_batch()

    def reset(self) -> None:
        self.handle.reset()

    def _next_from_engine(self) -> Any:
        return self.handle.next()

    def _read_batch(self) -> DataBatch | None:
        if self._repeated is not None:
            return self._repeated
        if (batch := self._next_from_engine()) is None:
            return None
        data, label, pad, index, damages = batch
        for damage in damages:
            warnings.warn(printable(os.fsdecode(damage)), stacklevel=5)
        return DataBatch([data], [label], pad, index)

    def getdata(self) -> Any:
        return self._batch.data[0]

    def getlabel(self) -> Any:
        return self._batch.label[0]


class CSVIter(MXDataIter):
    """Batches from a file of numbers with commas between them: one example of `data_shape` a line.

    Without `label_csv` the labels are zero. It also takes `batch_size`, `round_batch` and `dtype`.
    """

    _KIND = "CSVIter"

    def __init__(
        self,
        data_csv: FilePath,
        data_shape: Any,
        label_csv: FilePath | None = None,
        label_shape: Any = (1,),
        **settings: Any,
    ) -> None:
        settings |= {"label_csv": label_csv, "label_shape": label_shape}
        super().__init__(data_csv=data_csv, data_shape=data_shape, **settings)


class LibSVMIter(MXDataIter):
    """CSR batches from a file with a label and `column:value` pairs on each line.

    Columns count from 0. With `label_libsvm`, the labels are the pairs of that file, as CSR rows of
    `label_shape`. It also takes `batch_size`, `round_batch` and `dtype`.
    """

    _KIND = "LibSVMIter"

    def __init__(
        self,
        data_libsvm: FilePath,
        data_shape: Any,
        label_libsvm: FilePath | None = None,
        label_shape: Any = (1,),
        num_parts: int = 1,
        part_index: int = 0,
        **settings: Any,
    ) -> None:
        settings |= {"label_libsvm": label_libsvm, "label_shape": label_shape}
        settings |= {"num_parts": num_parts, "part_index": part_index}
        super().__init__(data_libsvm=data_libsvm, data_shape=data_shape, **settings)


class MNISTIter(MXDataIter):
    """Batches from files in MNIST's format, with pixels divided by 256. It shuffles only once.

    An image is (1, height, width), or if `flat` a vector. A short last batch is left out. It also
    takes `num_parts`, `part_index` and `dtype`.
    """

    _KIND = "MNISTIter"

    def __init__(
        self,
        image: FilePath = "./train-images-idx3-ubyte",
        label: FilePath = "./train-labels-idx1-ubyte",
        batch_size: int = 128,
        shuffle: bool = True,
        flat: bool = False,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        settings |= {"batch_size": batch_size, "shuffle": shuffle, "flat": flat, "seed": seed}
        super().__init__(image=image, label=label, **settings)


class ImageRecordIter(MXDataIter):
    """Batches of `batch_size` RGB or grey pictures from the records of `path_imgrec`.

    `data_shape` is (channels, height, width). `path_imgidx` spares a scan of the record file, and
    the labels in `path_imglist` replace those in it, of which there are `label_width`. With
    `shuffle` the order follows from `seed`, and the augmentations from that or `seed_aug`, whatever
    the number of threads. It gives part `part_index` of `num_parts`.

    Each picture goes through these steps, by default none but a central crop:

    - `resize` for the shorter side. All resampling uses `inter_method`, as in `mx.image`.
    - A warp: `rotate`, `rotate_list` or `max_rotate_angle` in degrees, `max_shear_ratio`,
      `min_` and `max_aspect_ratio`, `min_` and `max_random_scale`, `min_` and `max_img_size`.
    - A border of `pad`. This and the warp fill with `fill_value`.
    - A crop: of `min_` to `max_random_area` with `random_resized_crop`, or a square of `min_` to
      `max_crop_size`, or else of the final size; with `rand_crop`, at a random place.
    - Colour: `brightness`, `contrast`, `saturation`, `random_h`, `random_s`, `random_l`,
      `pca_noise`.
    - `((pixel - mean) * contrast + illumination) * scale / std`, from `mean_r`, `std_r` (and `_g`,
      `_b`, `_a`), `max_random_contrast` and `max_random_illumination`. `mean_img` is a file with
      the mean picture, which is computed and written if it is missing. A `dtype` of uint8 leaves
      the pixels as they are, and int8 only takes the mean away.
    - `mirror`, or `rand_mirror`.
    """

    _KIND = "ImageRecordIter"
    _thread: Threads | None = None
    _ahead: Task[Any] | None = None

    def _next_from_engine(self) -> Any:
        if (task := self._ahead) is not None:
            task.wait()
            self._ahead = task if task.is_inherited else None
        batch = self.handle.next() if task is None else task.result()
        # Beside training on the CPU, reading ahead would only take the engine's threads from it.
        if batch is not None and _core.is_gpu_in_use():
            self._thread = self._thread or Threads(1)
            self._ahead = self._thread.submit(self.handle.next)
        return batch

    def reset(self) -> None:
        task, self._ahead = self._ahead, None
        if task is not None:
            with contextlib.suppress(RuntimeError):  # about a batch that nobody asked for
                unseen = task.result()
                if unseen is not None and unseen[2] > 0:  # the next epoch must not skip its padding
                    super().reset()
        super().reset()


class ImageRecordUInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with the dtype uint8."""

    _KIND = "ImageRecordUInt8Iter"


class ImageRecordInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with the dtype int8."""

    _KIND = "ImageRecordInt8Iter"


class ImageDetRecordIter(ImageRecordIter):
    """An `ImageRecordIter` for detection, which moves the boxes with the picture.

    A row of labels is the picture's channels, height and width, the length of its label, that
    label, and `label_pad_value` up to the longest in the file or to `label_pad_width`.

    After `resize`, and before the mean and scale, come these steps:

    - Colour: `max_random_hue` with the chance `random_hue_prob`, and likewise for `saturation`,
      `illumination` and `contrast`.
    - A mirror with `rand_mirror_prob`, and a border of up to `max_pad_scale` with `rand_pad_prob`.
    - With `rand_crop_prob`, a crop from one of `num_crop_sampler` samplers. Each makes up to
      `max_crop_trials` within `min_` and `max_crop_scales` and `_crop_aspect_ratios`, for one whose
      intersection with some object is within `_crop_overlaps` of their union,
      `_crop_sample_coverages` of the crop and `_crop_object_coverages` of the object. Each of these
      is one value, or one for each sampler. By `crop_emit_mode` a crop keeps the objects whose
      "center" it holds, or with which it has an "overlap" above `emit_overlap_thresh`.
    - By `resize_mode`, "force" stretches to the final size, "fit" keeps the aspect, and "shrink"
      also never enlarges.
    """

    _KIND = "ImageDetRecordIter"


ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter
