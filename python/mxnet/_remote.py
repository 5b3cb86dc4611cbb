"""Reads files by URL, such as s3:// or hdfs://, through fsspec, which has the credentials."""

from __future__ import annotations

import contextlib
import os
import weakref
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
    """A URL that the engine reads at any offset, from any thread or forked process.

    Only the blocks that are read are fetched, to a temporary file. But without the file's size, as
    from a server that sends no Content-Length, there are no blocks, and all is fetched at once.
    """

    def __init__(self, url: bytes) -> None:
        self._url = os.fsdecode(url)
        self._by_process: dict[int, Any] = {}  # a forked child cannot use its parent's connection
        self._whole: Any = None
        with self._naming_errors(), _fsspec_for(self._url) as fsspec:
            system, path = fsspec.url_to_fs(self._url)
            self.size = system.size(path)
            if self.size is None:
                self._fetch_whole(system, path)

    def _fetch_whole(self, system: Any, path: str) -> None:
        import tempfile

        with tempfile.NamedTemporaryFile() as copy:
            system.get_file(path, copy.name)
            self._whole = os.open(copy.name, os.O_RDONLY)  # which outlasts the name
        weakref.finalize(self, os.close, self._whole)
        self.size = os.fstat(self._whole).st_size

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MXNetError(f"cannot read {self._url}: {error.strerror or error}") from error

    def read_at(self, offset: int, length: int) -> bytes:
        with self._naming_errors():
            if self._whole is not None:
                return os.pread(self._whole, length, offset)
            return self._read(offset, length)

    def _read(self, offset: int, length: int) -> bytes:
        with _seeking, _fsspec_for(self._url) as fsspec:
            # It is kept only if it reads, since fsspec takes a block that failed for a fetched one.
            file = self._by_process.pop(os.getpid(), None)
            if file is None:
                system, path = fsspec.url_to_fs(self._url)
                file = system.open(path, block_size=_BLOCK_BYTES, cache_type="mmap")
            file.seek(offset)
            contents = file.read(length)
            self._by_process[os.getpid()] = file
            return contents
