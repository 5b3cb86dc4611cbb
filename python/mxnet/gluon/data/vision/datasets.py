"""Datasets of `(image, label)`, where an image is uint8 of shape (height, width, channels).

Those with a `root` use the files that are there, and download only what is missing. By default it
is a folder under MXNET_HOME. A `transform` is called as `transform(image, label)`.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from .... import image, recordio
from ....base import MXNetError, data_dir
from ....io.files import read_idx_array, read_image_list
from ....util import default_array
from ... import utils
from ..batching import from_host
from ..dataset import Dataset, RecordFileDataset, _DownloadedDataset

__all__ = [
    "MNIST",
    "FashionMNIST",
    "CIFAR10",
    "CIFAR100",
    "ImageRecordDataset",
    "ImageFolderDataset",
]

Transform = Callable[..., Any] | None


class _Published(_DownloadedDataset):
    _namespace: str
    _SHA1: ClassVar[dict[str, str]]

    def __init__(
        self, root: str | None = None, train: bool = True, transform: Transform = None
    ) -> None:
        self._train = train
        super().__init__(root or os.path.join(data_dir(), "datasets", self._namespace), transform)

    def _file(self, name: str) -> str:
        path = os.path.join(self._root, name)
        if os.path.exists(path):
            return path
        url = utils._get_repo_file_url(f"gluon/dataset/{self._namespace}", name)
        return utils.download(url, path, sha1_hash=self._SHA1[name])


class MNIST(_Published):
    """Handwritten digits of 28 by 28 pixels: 60,000 to train on, and 10,000 to test."""

    _namespace = "mnist"
    _SHA1: ClassVar[dict[str, str]] = {
        "train-images-idx3-ubyte.gz": "6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d",
        "train-labels-idx1-ubyte.gz": "2a80914081dc54586dbdf242f9805a6b8d2a15fc",
        "t10k-images-idx3-ubyte.gz": "c3a25af1f52dad7f726cce8cacb138654b760d48",
        "t10k-labels-idx1-ubyte.gz": "763e7fa3757d93b0cdec073cef058b2004252c17",
    }

    def _read(self, name: str, rank: int) -> np.ndarray:
        unpacked = os.path.join(self._root, name)
        return read_idx_array(
            unpacked if os.path.isfile(unpacked) else self._file(f"{name}.gz"), rank
        )

    def _get_data(self) -> None:
        part = "train" if self._train else "t10k"
        images = self._read(f"{part}-images-idx3-ubyte", 3)
        labels = self._read(f"{part}-labels-idx1-ubyte", 1)
        if len(images) != len(labels):
            raise MXNetError(f"{self._root} holds {len(images)} images, but {len(labels)} labels")
        self._data, self._label = from_host(images[..., None]), labels.astype(np.int32)


class FashionMNIST(MNIST):
    """Pictures of ten kinds of clothing, in the sizes and the format of `MNIST`."""

    _namespace = "fashion-mnist"
    _SHA1: ClassVar[dict[str, str]] = {
        "train-images-idx3-ubyte.gz": "0cf37b0d40ed5169c6b3aba31069a9770ac9043d",
        "train-labels-idx1-ubyte.gz": "236021d52f1e40852b06a4c3008d8de8aef1e40b",
        "t10k-images-idx3-ubyte.gz": "626ed6a7c06dd17c0eec72fa3be1740f146a2863",
        "t10k-labels-idx1-ubyte.gz": "17f9ab60e7257a1620f4ad76bbbaf857c3920701",
    }


class CIFAR10(_Published):
    """Colour pictures of 32 by 32 pixels in ten classes: 50,000 to train on, and 10,000 to test."""

    _namespace = "cifar10"
    _SHA1: ClassVar[dict[str, str]] = {
        "cifar-10-binary.tar.gz": "fab780a1e191a7eda0f345501ccd62d20f7ed891"
    }
    _label_count = 1
    _label_column = 0

    def _file_names(self) -> list[str]:
        return [f"data_batch_{n}.bin" for n in range(1, 6)] if self._train else ["test_batch.bin"]

    def _read_files(self, names: list[str]) -> dict[str, bytes]:
        """Takes loose files if all are there, and otherwise reads the archive without unpacking."""
        import tarfile

        paths = [Path(self._root, name) for name in names]
        if all(path.is_file() for path in paths):
            return {path.name: path.read_bytes() for path in paths}
        archive_path = self._file(*self._SHA1)
        contents = {}
        try:
            with tarfile.open(archive_path) as archive:
                for member in archive:
                    name = os.path.basename(member.name)
                    if name in names and (file := archive.extractfile(member)):
                        contents[name] = file.read()
        except (tarfile.TarError, EOFError) as error:
            raise MXNetError(f"{archive_path} is damaged: {error}") from error
        if missing := [name for name in names if name not in contents]:
            raise MXNetError(f"{archive_path} lacks {', '.join(missing)}")
        return contents

    def _get_data(self) -> None:
        width = self._label_count + 3 * 32 * 32
        parts = []
        for name, contents in sorted(self._read_files(self._file_names()).items()):
            if not contents or len(contents) % width:
                raise MXNetError(f"{name} in {self._root} is not made of {width}-byte records")
            parts.append(np.frombuffer(contents, np.uint8).reshape(-1, width))
        records = np.concatenate(parts)
        planes = records[:, self._label_count :].reshape(-1, 3, 32, 32)
        self._data = from_host(np.ascontiguousarray(planes.transpose(0, 2, 3, 1)))
        self._label = records[:, self._label_column].astype(np.int32)


class CIFAR100(CIFAR10):
    """Like `CIFAR10`, in 20 coarse classes, or with `fine_label` in 100."""

    _namespace = "cifar100"
    _SHA1: ClassVar[dict[str, str]] = {
        "cifar-100-binary.tar.gz": "a0bb982c76b83111308126cc779a992fa506b90b"
    }
    _label_count = 2

    def __init__(
        self,
        root: str | None = None,
        fine_label: bool = False,
        train: bool = True,
        transform: Transform = None,
    ) -> None:
        self._label_column = int(fine_label)
        super().__init__(root, train, transform)

    def _file_names(self) -> list[str]:
        return ["train.bin" if self._train else "test.bin"]


class ImageRecordDataset(RecordFileDataset):
    """The images of a `.rec` file: in colour, or with `flag=0` in grey."""

    def __init__(self, filename: str, flag: int = 1, transform: Transform = None) -> None:
        super().__init__(filename)
        self._flag = flag
        self._transform = transform

    def __getitem__(self, idx: Any) -> Any:
        record = super().__getitem__(idx)
        with self._record._naming_record(self._record.keys[idx]):
            header, encoded = recordio.unpack(record)
            sample = image.imdecode(encoded, self._flag), header.label
        return sample if self._transform is None else self._transform(*sample)


class ImageFolderDataset(Dataset):
    """The JPEG and PNG files in the folders of `root`: in colour, or with `flag=0` in grey.

    Each folder is a class. `synsets` has their sorted names, and `items` each `(path, label)`.
    """

    def __init__(self, root: str, flag: int = 1, transform: Transform = None) -> None:
        self._root = os.path.expanduser(root)
        self._flag = flag
        self._transform = transform
        self._exts = [".jpg", ".jpeg", ".png"]
        self._list_images(self._root)

    def _list_images(self, root: str) -> None:
        entries = sorted(Path(root).iterdir())
        folders = [entry for entry in entries if entry.is_dir()]
        skipped = [entry for entry in entries if not entry.is_dir()]
        self.synsets = [folder.name for folder in folders]
        self.items = []
        for label, folder in enumerate(folders):
            for name in sorted(os.listdir(folder)):
                if os.path.splitext(name)[1].lower() in self._exts:
                    self.items.append((os.path.join(root, folder.name, name), label))
                else:
                    skipped.append(folder / name)
        if skipped:
            warnings.warn(
                f"skipped {len(skipped)} files, such as {skipped[0]}: only files in a class's "
                f"folder that end in {', '.join(self._exts)} are used",
                stacklevel=3,
            )

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, idx: Any) -> Any:
        path, label = self.items[idx]
        sample = image.imread(path, self._flag), label
        return sample if self._transform is None else self._transform(*sample)


class ImageListDataset(Dataset):
    """The pictures that a `.lst` file in `root` names, or a list of `[labels..., path]`.

    Their paths start at `root`, and each label is a vector.
    """

    def __init__(self, root: str = ".", imglist: Any = None, flag: int = 1) -> None:
        self._root = os.path.expanduser(root)
        self._flag = flag
        self._items: list[tuple[Any, str]]
        if isinstance(imglist, str | os.PathLike):
            self._items = [entry for _, entry in read_image_list(os.path.join(self._root, imglist))]
        elif isinstance(imglist, list):
            self._items = [(np.array(labels, float).ravel(), path) for *labels, path in imglist]
        else:
            raise ValueError(f"imglist must be a file's name or a list, got {imglist!r}")

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, idx: Any) -> Any:
        label, path = self._items[idx]
        picture = image.imread(os.path.join(self._root, path), self._flag)
        return picture, default_array(label, dtype="float32")
