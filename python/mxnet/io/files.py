"""Lists of pictures, and the arrays of MNIST, as the engine reads them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from .. import _core
from .._files import FilePath, as_text, local_path


class ListedImage(NamedTuple):
    label: np.ndarray
    path: str


def read_image_list(path: FilePath) -> list[tuple[int, ListedImage]]:
    """Reads a `.lst` file, whose lines hold an index, labels and a path. An index may repeat."""
    return [
        (index, ListedImage(np.array(labels), as_text(name, path)))
        for index, labels, name in _core.read_image_list(local_path(path))
    ]


def by_distinct_keys(entries: Iterable[tuple[Hashable, Any]]) -> dict[Any, Any]:
    """A dict that loses no entry: a key that comes again becomes `(key, how often it has)`."""
    counts: Counter[Hashable] = Counter()
    distinct = {}
    for key, value in entries:
        distinct[(key, counts[key]) if counts[key] else key] = value
        counts[key] += 1
    return distinct


def read_idx_array(path: FilePath, rank: int) -> np.ndarray:
    """Reads MNIST's format for arrays of bytes, compressed with gzip or not."""
    return _core.read_idx_array(local_path(path), rank)
