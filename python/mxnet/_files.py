"""Where Python opens the user's files, to read them or to replace them."""

from __future__ import annotations

import contextlib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from . import _core, _remote
from .base import MXNetError

FilePath = str | os.PathLike[str]


def local_path(path: FilePath) -> bytes:
    """A file's name as the system and the engine take it."""
    return os.fsencode(path).removeprefix(b"file://")


def is_url(path: FilePath) -> bool:
    """Whether a file is elsewhere, so that it can be read but not written."""
    return re.match(rb"\w[\w+:-]*://", local_path(path)) is not None


@contextlib.contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Turns the system's errors into an MXNetError that names the file."""
    try:
        yield
    except OSError as error:
        raise MXNetError(f"cannot read {path}: {error.strerror or error}") from error


def open_binary(path: FilePath) -> BinaryIO:
    """Opens a file to be read from its start. It fails with an OSError."""
    name = os.fsdecode(local_path(path))
    if "\0" in name:
        raise OSError("a path cannot hold a null character")
    return io.BytesIO(_remote.download(name)) if is_url(path) else open(name, "rb")


def read_bytes(path: FilePath) -> bytes:
    with reading(path), open_binary(path) as file:
        return file.read()


def load_with(load: Callable[[bytes], Any], path: FilePath) -> Any:
    """Calls one of the engine's loaders, which take only local files."""
    if not is_url(path):
        return load(local_path(path))
    import tempfile

    with tempfile.NamedTemporaryFile() as copy:
        copy.write(read_bytes(path))
        copy.flush()
        try:
            return load(local_path(copy.name))
        except MXNetError as error:
            raise type(error)(str(error).replace(copy.name, os.fsdecode(path))) from None


def explain(contents: bytes, otherwise: str) -> str:
    """Says what a file that cannot be read is, such as "it is a Git LFS pointer", if that shows."""
    kind = _core.recognise(bytes(contents[: _core.RECOGNISED_BYTES]))
    return f"it is {kind}" if kind else otherwise


def as_text(contents: bytes, path: FilePath) -> str:
    """Decodes all or part of a file, which is named if it is not UTF-8."""
    try:
        return contents.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        cause = explain(contents, "save it in that encoding")
        raise MXNetError(f"{path} is not UTF-8 text: {cause}") from error


def write_file(path: FilePath, contents: bytes | Iterable[bytes]) -> None:
    """Replaces a file, once all of `contents` has been written. It fails with an OSError."""
    _core.save_chunks(local_path(path), [contents] if isinstance(contents, bytes) else contents)


@contextlib.contextmanager
def saved_together() -> Iterator[None]:
    """The files that this thread saves inside replace the old ones at the end: all, or none."""
    is_complete = False
    _core.begin_saving_together()
    try:
        yield
        is_complete = True
    finally:
        _core.end_saving_together(is_complete)
