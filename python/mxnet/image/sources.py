"""Where image iterators find their labels and encoded pictures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from .. import recordio
from ..base import MXNetError
from ..io.files import FilePath, ListedImage

_Item = TypeVar("_Item")


class RecordSource:
    """The records of a file by key, or without an index by position. Threads may share it.

    The labels in `listed` replace those of the records with the same ids.
    """

    def __init__(
        self, path: FilePath, index_path: FilePath | None, listed: dict[Any, ListedImage] | None
    ) -> None:
        self.listed = listed
        if index_path:
            indexed = recordio.MXIndexedRecordIO(index_path, path, "r")
            self.reader: recordio.MXRecordIO = indexed
            self.offsets = indexed.idx
        else:
            self.reader = recordio.MXRecordIO(path, "r")
            self.offsets = dict(enumerate(self.reader._offsets()))

    def read(self, key: Any) -> tuple[recordio.IRHeader, bytes]:
        header, encoded = recordio.unpack(self.reader._record_at(self.offsets[key]))
        if self.listed is None:
            return header, encoded
        if header.id not in self.listed:
            raise MXNetError(
                f"the image list lacks the id {header.id}, which is in {self.reader.uri}"
            )
        return header._replace(label=self.listed[header.id].label), encoded


def part_of(items: Sequence[_Item], num_parts: int, part_index: int) -> Sequence[_Item]:
    """One of `num_parts` consecutive parts, which together hold every item."""
    if not 0 <= part_index < num_parts:
        raise MXNetError(f"there is no part {part_index} among {num_parts}")
    return items[len(items) * part_index // num_parts : len(items) * (part_index + 1) // num_parts]
