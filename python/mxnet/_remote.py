"""Reads files by URL, such as s3:// or hdfs://, through fsspec, which has the credentials."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from ._forking import fork_safe_lock
from .base import MXNetError

_BLOCK_BYTES = 8 << 20
# Some file systems give every reader of a file the same object, with one position.
_seeking = fork_safe_lock()


@contextlib.contextmanager
def _fsspec_for(url: str) -> Iterator[Any]:
    """Gives the fsspec module. Whatever goes wrong becomes an OSError."""
    try:
        import fsspec
    except ImportError as error:
        raise OSError("URLs need fsspec: pip install 'glueball[remote]'") from error
    try:
        yield fsspec
    except FileNotFoundError as error:
        raise FileNotFoundError(error.errno, "No such file or directory", url) from error
    except Exception as error:  # each file system has errors of its own
        raise OSError(f"{type(error).__name__}: {error}") from error


def download(url: str) -> bytes:
    with _fsspec_for(url) as fsspec:
        system, path = fsspec.url_to_fs(url)
        return system.cat_file(path)


class RemoteFile:
    """Like `RandomAccessFile`. Only the blocks that are read are fetched, to a temporary file."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._by_process: dict[int, Any] = {}  # a forked child cannot use its parent's connection
        with _fsspec_for(url) as fsspec:
            system, path = fsspec.url_to_fs(url)
            self._size = system.size(path)

    def reaches(self, offset: int) -> bool:
        return offset <= self._size

    def read_at(self, offset: int, length: int) -> bytes:
        try:
            return self._read(offset, length)
        except OSError as error:
            raise MXNetError(f"cannot read {self._url}: {error}") from error

    def _read(self, offset: int, length: int) -> bytes:
        with _seeking, _fsspec_for(self._url) as fsspec:
            # It is kept only if it reads, since fsspec takes a block that failed for a fetched one.
            file = self._by_process.pop(os.getpid(), None)
            if file is None:
                system, path = fsspec.url_to_fs(self._url)
                file = system.open(path, block_size=_BLOCK_BYTES, cache_type="mmap")
            file.seek(min(offset, self._size))
            contents = file.read(length)
            self._by_process[os.getpid()] = file
            return contents

    def close(self) -> None:
        if (file := self._by_process.pop(os.getpid(), None)) is not None:
            file.close()
