"""RecordIO files: byte strings one after another, and the header that makes one a labelled image.

A record is one or more pieces, each a magic number, a word of flags and length, and bytes padded to
a multiple of four. A payload is cut wherever it holds the magic number at an aligned offset.
Readers keep their own position and never move the file's, so they survive a fork, and any number of
threads may read by key at once. Writers append in place, and take back a record that fails.
"""

from __future__ import annotations

import contextlib
import io
import numbers
import os
import struct
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ._files import FilePath, explain, is_url, local_path, open_random_access
from .base import MXNetError
from .io.files import read_record_index

__all__ = [
    "MXRecordIO",
    "MXIndexedRecordIO",
    "IRHeader",
    "pack",
    "unpack",
    "pack_img",
    "unpack_img",
]

_MAGIC = struct.pack("<I", 0xCED7230A)
_PIECE = struct.Struct("<4sI")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_IMAGE_HEADER = struct.Struct("<IfQQ")


def _split_at_magic(payload: bytes) -> list[bytes]:
    pieces, start, found = [], 0, -1
    while (found := payload.find(_MAGIC, found + 1)) >= 0:
        if found % 4 == 0:
            pieces.append(payload[start:found])
            start = found + len(_MAGIC)
    return [*pieces, payload[start:]]


def _framed(payload: bytes) -> bytes:
    """A record as a file holds it."""
    if len(payload) >> _LENGTH_BITS:
        raise MXNetError(f"a record must be under 512 MiB, got {len(payload)} bytes")
    pieces = _split_at_magic(payload)
    kinds = [_FIRST, *[_MIDDLE] * (len(pieces) - 2), _LAST] if len(pieces) > 1 else [_WHOLE]
    return b"".join(
        _PIECE.pack(_MAGIC, kind << _LENGTH_BITS | len(piece)) + piece + bytes(-len(piece) % 4)
        for kind, piece in zip(kinds, pieces)
    )


class _AppendedFile:
    """A new file that grows in place. It is unbuffered, so a forked child has nothing to flush."""

    def __init__(self, path: FilePath) -> None:
        self._path = path
        self.size = 0
        if is_url(path):
            raise MXNetError(f"cannot write {path}: only local paths can be written, not URLs")
        try:
            self._file = open(local_path(path), "wb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise MXNetError(f"cannot write {path}: {error.strerror}") from error

    def append(self, contents: bytes) -> None:
        """Adds all of `contents`, or nothing."""
        rest = memoryview(contents)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self.cut_to(self.size)
            raise MXNetError(f"cannot write {self._path}: {error.strerror}") from error
        self.size += len(contents)

    def cut_to(self, size: int) -> None:
        self.size = size
        if self._file.seekable():
            self._file.truncate(self._file.seek(size))

    def close(self) -> None:
        self._file.close()


class MXRecordIO:
    """Reads (`flag="r"`) or writes ("w") the records of a file, in order."""

    def __init__(self, uri: FilePath, flag: str) -> None:
        self.is_open = False
        if flag not in ("r", "w"):
            raise ValueError(f"flag must be 'r' or 'w', got {flag!r}")
        self.uri = os.fspath(uri)
        self.flag = flag
        self.writable = flag == "w"
        self.open()

    def open(self) -> None:
        """Opens the file at its start. For a writer, that empties it."""
        self.close()
        self._file: Any = (_AppendedFile if self.writable else open_random_access)(self.uri)
        self._position = 0
        self.is_open = True

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._file.close()

    def reset(self) -> None:
        """Goes back to the first record. For a writer, that empties the file."""
        self.open()

    def __del__(self) -> None:
        if getattr(self, "is_open", False):
            self.close()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable and self.is_open:
            raise MXNetError(f"{self.uri} is open for writing, so it cannot be pickled")
        return {name: value for name, value in vars(self).items() if not name.endswith("_file")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, is_open=False)
        if state["is_open"]:
            self._file = open_random_access(self.uri)
            self.is_open = True

    def _require(self, writable: bool) -> None:
        if not self.is_open or self.writable != writable:
            raise MXNetError(f"{self.uri} is not open for {'writing' if writable else 'reading'}")

    def write(self, buf: bytes) -> None:
        """Appends a record."""
        self._require(writable=True)
        self._file.append(_framed(memoryview(buf).tobytes()))
        self._position = self._file.size

    def read(self) -> bytes | None:
        """The next record, or None after the last."""
        record, self._position = self._read_at(self._position)
        return record

    def _locate(self, offset: int) -> tuple[list[tuple[int, int]], int]:
        """The start and length of each piece of a record, and where the next record starts."""
        self._require(writable=False)
        pieces: list[tuple[int, int]] = []
        while True:
            head = self._file.read_at(offset, _PIECE.size) if offset >= 0 else b"?"
            if not head and not pieces:
                return pieces, offset
            magic, word = _PIECE.unpack(head) if len(head) == _PIECE.size else (b"", 0)
            kind, length = divmod(word, 1 << _LENGTH_BITS)
            if magic != _MAGIC or kind not in ((_MIDDLE, _LAST) if pieces else (_WHOLE, _FIRST)):
                raise MXNetError(f"{self.uri} has no record at byte {offset}: {self._diagnose()}")
            if not self._file.reaches(offset + _PIECE.size + length):
                raise MXNetError(f"{self.uri} is cut short inside the record at byte {offset}")
            pieces.append((offset + _PIECE.size, length))
            offset += _PIECE.size + length + -length % 4
            if kind in (_WHOLE, _LAST):
                return pieces, offset

    def _diagnose(self) -> str:
        start = self._file.read_at(0, io.DEFAULT_BUFFER_SIZE)
        if _MAGIC.startswith(start[: len(_MAGIC)]):
            return "it is cut short or damaged, or does not belong with its index"
        return explain(start, "it is not a RecordIO file")

    @contextlib.contextmanager
    def _naming_record(self, key: Any) -> Iterator[None]:
        """Puts the file and the key before any error about a record's contents."""
        try:
            yield
        except MXNetError as error:
            raise MXNetError(f"{self.uri}, record {key}: {error}") from error

    def _read_at(self, offset: int) -> tuple[bytes | None, int]:
        pieces, end = self._locate(offset)
        parts = [self._file.read_at(start, length) for start, length in pieces]
        if pieces and len(parts[-1]) != pieces[-1][1]:
            raise MXNetError(f"{self.uri} became shorter while it was read")
        return (_MAGIC.join(parts) if pieces else None), end

    def _record_at(self, offset: int) -> bytes:
        record, self._position = self._read_at(offset)
        if record is None:
            raise MXNetError(f"{self.uri} ends before its record at {offset}: {self._diagnose()}")
        return record

    def _offsets(self) -> Iterator[int]:
        """Where each record starts."""
        offset = 0
        while (found := self._locate(offset))[0]:
            yield offset
            offset = found[1]


class MXIndexedRecordIO(MXRecordIO):
    """Records by key. `idx_path` is a text file that gives the offset of each key's record."""

    def __init__(
        self, idx_path: FilePath, uri: FilePath, flag: str, key_type: Callable[[Any], Any] = int
    ) -> None:
        self.idx_path = idx_path
        self.key_type = key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        self.close()
        entries = [] if self.writable else read_record_index(self.idx_path, self.key_type)
        self.keys = [key for key, _ in entries]
        self.idx = dict(entries)
        if self.writable:
            self._index_file = _AppendedFile(self.idx_path)
        super().open()
        if not self.writable and not entries and self._file.reaches(1):
            warnings.warn(f"{self.idx_path} lists none of the records of {self.uri}", stacklevel=3)

    def close(self) -> None:
        if self.is_open and self.writable:
            self._index_file.close()
        super().close()

    def seek(self, idx: Any) -> None:
        """Makes the record of a key the next to be read."""
        self._require(writable=False)
        self._position = self.idx[idx]

    def tell(self) -> int:
        """The offset of the next record."""
        return self._position

    def read_idx(self, idx: Any) -> bytes:
        """The record of a key."""
        return self._record_at(self.idx[idx])

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Appends a record under a key."""
        key, offset = self.key_type(idx), self._position
        self.write(buf)
        try:
            self._index_file.append(f"{key}\t{offset}\n".encode())
        except MXNetError:
            self._file.cut_to(offset)
            self._position = offset
            raise
        self.keys.append(key)
        self.idx[key] = offset


class IRHeader(NamedTuple):
    """What precedes an image. `flag` is the length of `label`, or 0 if that is one number."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: bytes) -> bytes:
    """A record from an `IRHeader` and a payload. The flag is set to suit the label."""
    _, label, *ids = IRHeader(*header)
    if isinstance(label, numbers.Number):
        return _IMAGE_HEADER.pack(0, label, *ids) + s
    labels = np.asarray(label, "<f4")
    return _IMAGE_HEADER.pack(labels.size, 0, *ids) + labels.tobytes() + s


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """Undoes `pack`."""
    start = _IMAGE_HEADER.size
    header = IRHeader(*_IMAGE_HEADER.unpack_from(s)) if len(s) >= start else None
    if header is None or len(s) < start + 4 * header.flag:
        raise MXNetError(f"a record of {len(s)} bytes is too short for its header and labels")
    if header.flag:
        header = header._replace(label=np.frombuffer(s, "<f4", header.flag, start).copy())
    return header, s[start + 4 * header.flag :]


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """Encodes and packs a NumPy image in BGR order. For PNG, `quality` is a compression to 9."""
    from .image import codec

    return pack(header, codec.encode(codec.swap_red_and_blue(np.asarray(img)), img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, np.ndarray]:
    """Unpacks a NumPy image: in BGR (`iscolor=1`), grey with no channel axis (0), or as stored."""
    from .image import codec

    header, encoded = unpack(s)
    pixels = codec.swap_red_and_blue(codec.decode(encoded, iscolor))
    return header, np.array(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
