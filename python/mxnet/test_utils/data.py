"""Downloads and small data sets. Files that are already in place are not fetched again."""

import os
import shutil
from typing import Any

import numpy

from .._files import write_file
from ..io import DataIter

_DATA_HOST = "http://data.mxnet.io/mxnet/data"
_MODEL_HOST = "http://data.mxnet.io/models"


def download(
    url: str,
    fname: str | None = None,
    dirname: str | None = None,
    overwrite: bool = False,
    retries: int = 5,
) -> str:
    """Fetches `url` into `dirname/fname`, and returns that path. The name defaults to the URL's."""
    from ..gluon import utils

    path = os.path.join(dirname or "", fname or url.rpartition("/")[2])
    utils.download(url, path, overwrite=overwrite, retries=retries)
    return path


def get_zip_data(data_dir: str, url: str, data_origin_name: str) -> None:
    """Fetches a zip archive into `data_dir` and unpacks it there, unless it is there already."""
    if not os.path.exists(os.path.join(data_dir, data_origin_name)):
        shutil.unpack_archive(download(url, data_origin_name, data_dir), data_dir, "zip")


def get_bz2_data(data_dir: str, data_name: str, url: str, data_origin_name: str) -> None:
    """Fetches a bz2 file and unpacks it as `data_dir/data_name`, unless that exists."""
    import bz2

    target = os.path.join(data_dir, data_name)
    if os.path.exists(target):
        return
    with bz2.open(download(url, data_origin_name, data_dir)) as packed:
        write_file(target, packed.read())


def download_model(
    model_name: str, dst_dir: str = "./", meta_info: Any = None
) -> tuple[str | None, int]:
    """Fetches a checkpoint, and returns its prefix and epoch. The prefix is None for a stranger.

    `meta_info` gives the URLs of each model's "symbol" and "params", by default those of MXNet's
    first model zoo.
    """
    urls = dict(_zoo() if meta_info is None else meta_info).get(model_name)
    if urls is None:
        return None, 0
    for part, ending in (("symbol", "symbol.json"), ("params", "0000.params")):
        download(dict(urls)[part], f"{model_name}-{ending}", dst_dir)
    return os.path.join(dst_dir, model_name), 0


def _zoo() -> dict[str, dict[str, str]]:
    stems = {
        f"imagenet1k-{kind}-{depth}{width}": f"imagenet/{kind}/{depth}-layers/{kind}-{depth}{width}"
        for kind, depth, width in [
            *(("resnet", depth, "") for depth in (18, 34, 50, 101, 152)),
            *(("resnext", *size) for size in ((50, ""), (101, ""), (101, "-64x4d"))),
        ]
    }
    stems["imagenet1k-inception-bn"] = "imagenet/inception-bn/Inception-BN"
    stems["imagenet11k-resnet-152"] = "imagenet-11k/resnet-152/resnet-152"
    for name in ("resnet-50", "resnet-152"):
        stems[f"imagenet11k-place365ch-{name}"] = f"imagenet-11k-place365-ch/{name}"
    return {
        name: {
            "symbol": f"{_MODEL_HOST}/{stem}-symbol.json",
            "params": f"{_MODEL_HOST}/{stem}-{126 if 'inception' in name else 0:04d}.params",
        }
        for name, stem in stems.items()
    }


def get_mnist_pkl() -> None:
    """Puts MNIST's pickle in the folder "data"."""
    download("http://deeplearning.net/data/mnist/mnist.pkl.gz", dirname="data")


def get_mnist_ubyte() -> None:
    """Puts MNIST's four idx files in the folder "data"."""
    if not os.path.exists("data/train-images-idx3-ubyte"):
        get_zip_data("data", f"{_DATA_HOST}/mnist.zip", "mnist.zip")


def get_cifar10() -> None:
    """Puts CIFAR-10's record files in the folder "data/cifar"."""
    if not os.path.exists("data/cifar/train.rec"):
        get_zip_data("data", f"{_DATA_HOST}/cifar10.zip", "cifar10.zip")


def get_mnist() -> dict[str, numpy.ndarray]:
    """MNIST as "train_data", "train_label", "test_data" and "test_label".

    Images are float32 in [0, 1], of shape (count, 1, 28, 28).
    """
    from ..gluon.data.vision import MNIST

    arrays = {}
    for part in ("train", "test"):
        dataset = MNIST(train=part == "train")
        images = numpy.asarray(dataset._data, numpy.float32)
        arrays[f"{part}_data"] = images.reshape(-1, 1, 28, 28) / 255
        arrays[f"{part}_label"] = numpy.asarray(dataset._label, numpy.int8)
    return arrays


def get_mnist_iterator(
    batch_size: int, input_shape: tuple[int, ...], num_parts: int = 1, part_index: int = 0
) -> tuple[DataIter, DataIter]:
    """Iterators over MNIST's two sets. Images are flat unless the shape has 3 axes."""
    from ..io import MNISTIter

    get_mnist_ubyte()
    train, test = (
        MNISTIter(
            image=f"data/{part}-images-idx3-ubyte",
            label=f"data/{part}-labels-idx1-ubyte",
            batch_size=batch_size,
            shuffle=part == "train",
            flat=len(input_shape) != 3,
            num_parts=num_parts,
            part_index=part_index,
        )
        for part in ("train", "t10k")
    )
    return train, test


class DummyIter(DataIter):
    """Gives another iterator's first batch for ever, to time training without its input."""

    def __init__(self, real_iter: Any) -> None:
        super().__init__(real_iter.batch_size)
        self.real_iter = real_iter
        self.provide_data = real_iter.provide_data
        self.provide_label = real_iter.provide_label
        self.the_batch = next(real_iter)

    def next(self) -> Any:
        return self.the_batch
