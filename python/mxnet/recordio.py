"""RecordIO files: byte strings one after another, and the header that makes one a labelled image.

Readers survive a fork, and any number of threads may read by key at once. Writers append in place,
and take back a record that fails.
"""

from __future__ import annotations

import contextlib
import numbers
import os
import struct
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import _core, _pictures
from ._files import FilePath, as_text, local_path
from .base import MXNetError, MXNetValueError

__all__ = [
    "MXRecordIO",
    "MXIndexedRecordIO",
    "IRHeader",
    "pack",
    "unpack",
    "pack_img",
    "unpack_img",
]

_IMAGE_HEADER = struct.Struct("<IfQQ")


def _read_index(path: FilePath, key_type: Callable[[str], Any]) -> list[tuple[Any, int]]:
    """The key and the offset on each line of an `.idx` file."""
    entries = _core.read_record_index(local_path(path))
    try:
        return [(key_type(as_text(key, path)), offset) for key, offset in entries]
    except ValueError as error:
        raise MXNetError(f"{path} has a key that does not suit key_type: {error}") from error


class MXRecordIO:
    """Reads (`flag="r"`) or writes ("w") the records of a file, in order."""

    def __init__(self, uri: FilePath, flag: str) -> None:
        self.is_open = False
        self.handle: Any = None
        if flag not in ("r", "w"):
            raise ValueError(f"flag must be 'r' or 'w', got {flag!r}")
        self.uri = os.fspath(uri)
        self.flag = flag
        self.writable = flag == "w"
        self.open()

    def open(self) -> None:
        """Opens the file at its start. For a writer, that empties it."""
        self.close()
        self.handle = self._make_handle()
        self._position = 0
        self.is_open = True

    def _make_handle(self) -> Any:
        path = local_path(self.uri)
        return _core.RecordWriter(path, b"") if self.writable else _core.RecordReader(path)

    def close(self) -> None:
        self.is_open = False
        self.handle = None

    def reset(self) -> None:
        """Goes back to the first record. For a writer, that empties the file."""
        self.open()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable and self.is_open:
            raise MXNetError(f"{self.uri} is open for writing, so it cannot be pickled")
        return vars(self) | {"handle": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.handle = self._make_handle() if self.is_open else None

    def _open_for(self, writing: bool) -> Any:
        handle = self.handle
        if handle is None or self.writable != writing:
            raise MXNetError(f"{self.uri} is not open for {'writing' if writing else 'reading'}")
        return handle

    def write(self, buf: bytes) -> None:
        """Appends a record."""
        self._append(buf, None)

    def _append(self, buf: bytes, key: str | None) -> int:
        writer = self._open_for(writing=True)
        offset = writer.write(buf if isinstance(buf, bytes) else memoryview(buf).tobytes(), key)
        self._position = writer.size()
        return offset

    def read(self) -> bytes | None:
        """The next record, or None after the last."""
        record, self._position = self._open_for(writing=False).find(self._position)
        return record

    @contextlib.contextmanager
    def _naming_record(self, key: Any) -> Iterator[None]:
        """Puts the file and the key before any error about a record's contents."""
        try:
            yield
        except MXNetError as error:
            raise MXNetError(f"{self.uri}, record {key}: {error}") from error

    def _record_at(self, offset: int) -> bytes:
        record, self._position = self._open_for(writing=False).at(offset)
        return record

    def _offsets(self) -> list[int]:
        """Where each record starts."""
        return self._open_for(writing=False).offsets()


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
        # Unlike `idx`, this has every record whose key repeats.
        self._entries = [] if self.writable else _read_index(self.idx_path, self.key_type)
        self.keys = [key for key, _ in self._entries]
        self.idx = dict(self._entries)
        super().open()
        if not self.writable and not self.keys and self.handle.find(0)[0] is not None:
            warnings.warn(f"{self.idx_path} lists none of the records of {self.uri}", stacklevel=3)

    def _make_handle(self) -> Any:
        if not self.writable:
            return super()._make_handle()
        return _core.RecordWriter(local_path(self.uri), local_path(self.idx_path))

    def seek(self, idx: Any) -> None:
        """Makes the record of a key the next to be read."""
        self._open_for(writing=False)
        self._position = self.idx[idx]

    def tell(self) -> int:
        """The offset of the next record."""
        return self._position

    def read_idx(self, idx: Any) -> bytes:
        """The record of a key."""
        return self._record_at(self.idx[idx])

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Appends a record under a key."""
        key = self.key_type(idx)
        self.idx[key] = self._append(buf, str(key))
        self.keys.append(key)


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
    flag, label, first_id, second_id, labels, payload = _core.parse_image_record(bytes(s))
    header = IRHeader(flag, np.frombuffer(labels, "<f4") if flag else label, first_id, second_id)
    return header, payload


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """Encodes and packs a NumPy image in BGR order. For PNG, `quality` is a compression to 9.

    PNG also holds uint16, and TIFF one channel of uint16, int32 or float32. Other pixels are
    rounded to bytes, and refused unless they run from 0 to 255.
    """
    pixels = _pictures.swap_red_and_blue(np.asarray(img))
    return pack(header, _pictures.encode(pixels, img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, np.ndarray]:
    """Unpacks a NumPy image: in BGR (`iscolor=1`), grey with no channel axis (0), or as stored.

    As in OpenCV, adding 2 keeps the stored dtype, and 4 gives whichever of the two is stored.
    """
    if iscolor >= 8:
        raise MXNetValueError(f"iscolor must be from -1 to 7, got {iscolor}")
    header, encoded = unpack(s)
    flag = iscolor & _pictures.COLOUR or iscolor & _pictures.GREY_OR_COLOUR
    pixels = _pictures.decode(
        encoded,
        _pictures.AS_STORED if iscolor < 0 else int(flag),
        keeps_depth=bool(iscolor < 0 or iscolor & _pictures.ANY_DEPTH),
        to_rgb=False,
    ).asnumpy()
    return header, pixels[..., 0] if pixels.shape[2] == 1 else pixels
