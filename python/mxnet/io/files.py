"""Readers of the small formats that describe data: CSV, image lists, record indices and IDX."""

from __future__ import annotations

import csv
import math
import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..base import MXNetError

FilePath = str | os.PathLike[str]


def read_bytes(path: FilePath) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise MXNetError(f"cannot read {path}: {error.strerror}") from error


def _lines(path: FilePath, separator: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, without padding or empty cells at their ends, and without blank ones."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if content := line.rstrip(f"{separator} \t\n\xa0").lstrip(" \xa0"):
                    yield number, content
    except OSError as error:
        raise MXNetError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise MXNetError(f"{path} is not UTF-8 text: save it in that encoding") from error


def _cells(line: str, separator: str) -> list[str]:
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _bad_line(path: FilePath, number: int, line: str, expected: str) -> MXNetError:
    shown = line if len(line) <= 60 else f"{line[:57]}..."
    return MXNetError(
        f"{path}, line {number}: expected {expected}, and no header, but got {shown!r}"
    )


def read_csv(path: FilePath, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """One array of `shape` from each line."""
    lines = list(_lines(path, ","))
    width = math.prod(shape)
    if not lines:
        raise MXNetError(f"{path} has no rows")

    def parse(rows: list[tuple[int, str]]) -> np.ndarray | None:
        try:
            texts = [text for _, text in rows]
            table = np.loadtxt(texts, dtype, delimiter=",", quotechar='"', comments=None, ndmin=2)
        except ValueError:
            return None
        return table if table.shape == (len(rows), width) else None

    table = parse(lines)
    if table is None:
        number, line = next((row for row in lines if parse([row]) is None), lines[0])
        expected = f"{width} {np.dtype(dtype)} numbers with commas between them"
        raise _bad_line(path, number, line, expected)
    return table.reshape(-1, *shape)


class ListedImage(NamedTuple):
    label: np.ndarray
    path: str


def read_image_list(path: FilePath) -> dict[int, ListedImage]:
    """Reads a `.lst` file, whose lines hold an index, labels and a path."""
    images = {}
    for number, line in _lines(path, "\t"):
        try:
            key, first, *labels, name = _cells(line.lstrip(), "\t")
            index, label = int(key), np.array([first, *labels], np.float64)
        except ValueError:
            raise _bad_line(
                path, number, line, "an index, labels and a path with tabs between them"
            ) from None
        if index in images:
            raise MXNetError(f"{path}, line {number}: the index {index} is used twice")
        images[index] = ListedImage(label, name)
    if not images:
        raise MXNetError(f"{path} lists no images")
    return images


def read_record_index(path: FilePath, key_type: Callable[[str], Any]) -> list[tuple[Any, int]]:
    """Reads an `.idx` file, whose lines hold a key and the offset of its record."""
    entries = []
    for number, line in _lines(path, "\t"):
        try:
            key, offset = line.rsplit(None, 1)
            entries.append((key_type(key.strip()), int(offset)))
        except ValueError:
            raise _bad_line(path, number, line, "a key, a tab and a byte offset") from None
    return entries


def read_idx_array(path: FilePath, rank: int) -> np.ndarray:
    """Reads MNIST's format for arrays of bytes, compressed with gzip or not."""
    import gzip

    contents = read_bytes(path)
    try:
        contents = gzip.decompress(contents) if contents.startswith(b"\x1f\x8b") else contents
    except (OSError, EOFError, zlib.error) as error:
        raise MXNetError(f"{path} is damaged: {error}") from error
    start = 4 + 4 * rank
    if len(contents) < start or contents[:4] != bytes([0, 0, 8, rank]):
        raise MXNetError(f"{path} is not an IDX file of bytes with {rank} axes")
    shape = tuple(np.frombuffer(contents, ">u4", rank, 4).tolist())
    if len(contents) - start != math.prod(shape):
        raise MXNetError(
            f"{path} should hold an array of {shape}, but has {len(contents) - start} bytes"
        )
    return np.frombuffer(contents, np.uint8, offset=start).reshape(shape)
