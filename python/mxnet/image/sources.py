"""Where image iterators find their labels and encoded pictures."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import recordio
from .._files import FilePath
from ..base import MXNetError
from ..io.files import ListedImage, by_distinct_keys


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
            self.offsets = by_distinct_keys(indexed._entries)
        else:
            self.reader = recordio.MXRecordIO(path, "r")
            self.offsets = dict(enumerate(self.reader._offsets()))

    def read(self, key: Any) -> tuple[recordio.IRHeader, bytes]:
        record = self.reader._record_at(self.offsets[key])
        with self.reader._naming_record(key):
            header, encoded = recordio.unpack(record)
        if self.listed is None:
            return header, encoded
        again = self.listed.get((header.id, 1))
        if again and not np.array_equal(again.label, self.listed[header.id].label):
            raise MXNetError(f"the image list gives the id {header.id} two different labels")
        if header.id not in self.listed:
            raise MXNetError(
                f"the image list lacks the id {header.id}, which is in {self.reader.uri}"
            )
        return header._replace(label=self.listed[header.id].label), encoded
