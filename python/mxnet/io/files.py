"""Readers of the small formats that describe data: CSV, LibSVM, lists, indices and IDX."""

from __future__ import annotations

import csv
import io
import math
import zlib
from array import array
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from .._files import FilePath, explain, open_binary, read_bytes, reading
from ..base import MXNetError


def _lines(path: FilePath, separator: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, without padding or empty cells at their ends, and without blank ones."""
    try:
        with reading(path), io.TextIOWrapper(open_binary(path), "utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if content := line.rstrip(f"{separator} \t\n\xa0").lstrip(" \xa0"):
                    yield number, content
    except UnicodeDecodeError as error:
        with open_binary(path) as file_again:
            cause = explain(file_again.read(io.DEFAULT_BUFFER_SIZE), "save it in that encoding")
        raise MXNetError(f"{path} is not UTF-8 text: {cause}") from error


def _cells(line: str, separator: str) -> list[str]:
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]


def _bad_line(path: FilePath, number: int, line: str, expected: str) -> MXNetError:
    shown = line if len(line) <= 60 else f"{line[:57]}..."
    cause = f"expected {expected}, and no header, but got {shown!r}"
    return MXNetError(
        f"{path}, line {number}: {explain(line.encode(), cause) if number == 1 else cause}"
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


class SparseTable(NamedTuple):
    """A label for each row, and the parts of a CSR matrix."""

    labels: np.ndarray
    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray


def read_libsvm(path: FilePath, width: int) -> SparseTable:
    """Reads lines of a label and `column:value` pairs, with columns below `width`.

    Comments and query ids are passed over.
    """
    labels, values, columns, starts = array("d"), array("d"), array("q"), array("q", [0])
    for number, line in _lines(path, ""):
        words = line.partition("#")[0].split()
        if not words:
            continue
        try:
            labels.append(float(words[0]))
            pairs = (word.split(":") for word in words[1:] if not word.startswith("qid:"))
            row = sorted((int(column), float(value)) for column, value in pairs)
        except ValueError:
            expected = "a label and column:value pairs with spaces between them"
            raise _bad_line(path, number, line, expected) from None
        previous = None
        for column, value in row:
            if column == previous or not 0 <= column < width:
                raise MXNetError(
                    f"{path}, line {number}: expected distinct columns from 0 to {width - 1}, "
                    f"but got {column}{' twice' if column == previous else ''}"
                )
            columns.append(column)
            values.append(value)
            previous = column
        starts.append(len(values))
    if not labels:
        raise MXNetError(f"{path} has no rows")
    return SparseTable(*map(np.asarray, (labels, values, columns, starts)))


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
        except (ValueError, csv.Error):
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
        cause = explain(contents, "it starts otherwise")
        raise MXNetError(f"{path} is not an IDX file of bytes with {rank} axes: {cause}")
    shape = tuple(np.frombuffer(contents, ">u4", rank, 4).tolist())
    if len(contents) - start != math.prod(shape):
        raise MXNetError(
            f"{path} should hold an array of {shape}, but has {len(contents) - start} bytes"
        )
    return np.frombuffer(contents, np.uint8, offset=start).reshape(shape)
