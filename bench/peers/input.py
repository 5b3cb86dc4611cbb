"""Training input from a record file of JPEG pictures, in Glueball and in MXNet."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import mxnet as mx
from cases import Case
from mxnet.gluon.data import DataLoader
from mxnet.gluon.data.vision import ImageRecordDataset, transforms
from peers import THREADS, Workload

_PICTURES = 512
_HEIGHT, _WIDTH = 375, 500  # ImageNet's commonest
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _picture(generator: np.random.RandomState) -> np.ndarray:
    """Detail at every scale, so that it compresses about as a photograph does."""
    levels = np.full((_HEIGHT, _WIDTH, 3), 128.0)
    for side in (1, 4, 16, 64):
        noise = generator.normal(0, 7 * side**0.4, (-(-_HEIGHT // side), -(-_WIDTH // side), 3))
        levels += noise.repeat(side, 0).repeat(side, 1)[:_HEIGHT, :_WIDTH]
    return levels.clip(0, 255).astype("uint8")


def _record_file(folder: Path) -> str:
    records = folder.parent / "pictures.rec"
    if not records.exists():
        folder.parent.mkdir(exist_ok=True)
        generator, header = np.random.RandomState(0), mx.recordio.IRHeader(0, 0, 0, 0)
        packed = [mx.recordio.pack_img(header, _picture(generator), quality=90) for _ in range(16)]
        draft = records.with_suffix(".draft")
        writer = mx.recordio.MXIndexedRecordIO(str(records.with_suffix(".idx")), str(draft), "w")
        for index in range(_PICTURES):
            writer.write_idx(index, packed[index % len(packed)])
        writer.close()
        draft.rename(records)
    return str(records)


def _one_pass(batches: Callable[[], Iterable[mx.nd.NDArray]]) -> Workload:
    """The crops are random, so the contenders are compared by the last batch's statistics."""

    def run() -> mx.nd.NDArray:
        for batch in batches():
            batch.wait_to_read()
        return batch

    def statistics(batch: mx.nd.NDArray) -> np.ndarray:
        return np.array([batch.asnumpy().mean((0, 2, 3)), batch.asnumpy().std((0, 2, 3))])

    return Workload(run, statistics, calls_per_run=_PICTURES)


def record_iterator(case: Case, mode: str, folder: Path) -> Workload:
    records = _record_file(folder)
    iterator = mx.io.ImageRecordIter(
        path_imgrec=records,
        path_imgidx=str(Path(records).with_suffix(".idx")),
        batch_size=case.shape[0],
        data_shape=case.shape[1:],
        shuffle=True,
        random_resized_crop=True,
        min_random_area=0.08,
        max_random_area=1,
        min_aspect_ratio=3 / 4,
        max_aspect_ratio=4 / 3,
        rand_mirror=True,
        preprocess_threads=THREADS,
        **{f"mean_{colour}": 255 * mean for colour, mean in zip("rgb", _MEAN)},
        **{f"std_{colour}": 255 * deviation for colour, deviation in zip("rgb", _DEVIATION)},
    )

    def batches() -> Iterable[mx.nd.NDArray]:
        iterator.reset()
        return (batch.data[0] for batch in iterator)

    return _one_pass(batches)


def data_loader(case: Case, mode: str, folder: Path) -> Workload:
    steps = [
        transforms.RandomResizedCrop(case.shape[-1]),
        transforms.RandomFlipLeftRight(),
        transforms.ToTensor(),
        transforms.Normalize(_MEAN, _DEVIATION),
    ]
    dataset = ImageRecordDataset(_record_file(folder)).transform_first(transforms.Compose(steps))
    loader = DataLoader(dataset, case.shape[0], shuffle=True, num_workers=THREADS)
    return _one_pass(lambda: (pictures for pictures, _ in loader))
