"""Picks sample inputs for a model out of images, folders, record files and arrays."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from mxnet import recordio
from mxnet._network import ArrayType
from mxnet.base import MXNetError

from . import feeding
from .files import kind_of
from .model import Model

Example = dict[str, np.ndarray]
T = TypeVar("T")

_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp", ".npy"}


def _spread(items: Sequence[T], most: int) -> list[T]:
    """Evenly, since data is often sorted by class."""
    count = min(len(items), most)
    return [items[i * len(items) // count] for i in range(count)]


def _files_in(folder: Path) -> list[Path]:
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and path.is_file()
    ]
    if not paths:
        raise MXNetError(f"{folder} has no images or .npy files")
    return paths


def _records_in(path: Path, most: int) -> Iterator[feeding.Record]:
    with recordio.MXRecordIO(path, "r") as reader:
        offsets = list(enumerate(reader._offsets()))
        if not offsets:
            raise MXNetError(f"{path} has no records")
        for number, offset in _spread(offsets, most):
            encoded = recordio.unpack(reader._record_at(offset))[1]
            yield feeding.Record(f"record {number} of {path}", encoded)


def _sources(run: dict[str, Path], most: int) -> Sequence[feeding.Sources]:
    if len(run) == 1:
        ((name, path),) = run.items()
        if path.is_dir():
            return [{name: each} for each in _files_in(path)]
        if kind_of(path) == "records":
            return [{name: record} for record in _records_in(path, most)]
    return [run]


def _rows(model: Model, arrays: Example, most: int) -> list[Example]:
    """One for each index of the first axis, if the model takes them so."""
    lengths = {x.shape[:1] for x in arrays.values()}
    single = {name: ArrayType((1, *x.shape[1:]), x.dtype) for name, x in arrays.items()}
    if len(lengths) > 1 or lengths <= {(), (1,)} or not model.fits(single):
        return [arrays]
    rows = _spread(range(lengths.pop()[0]), most)
    return [{name: x[row : row + 1].copy() for name, x in arrays.items()} for row in rows]


def read_examples(
    model: Model, runs: list[dict[str, Path]], most: int, arguments: argparse.Namespace
) -> list[Example]:
    sources = _spread([each for run in runs for each in _sources(run, most)], most)
    feeding.check_image_options(sources, arguments)
    share = -(-most // len(sources))
    batches = (feeding.read(model, each, arguments) for each in sources)
    return _spread([row for batch in batches for row in _rows(model, batch, share)], most)
