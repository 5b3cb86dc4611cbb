"""Sentences as batches for language models."""

from __future__ import annotations

import bisect
import random
import warnings
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy

from .. import ndarray as nd
from ..io import DataBatch, DataDesc
from ..io.base import BatchSource


def encode_sentences(
    sentences: Iterable[Iterable[Hashable]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Hashable = "\n",
    start_label: int = 0,
    unknown_token: Hashable | None = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """Returns the sentences as lists of numbers, and the vocabulary.

    Without a `vocab`, words are numbered from `start_label` as they appear. With one, a word that
    it lacks counts as `unknown_token`.
    """
    is_open = vocab is None
    numbers = {invalid_key: invalid_label} if vocab is None else vocab
    taken = {invalid_label, *numbers.values()}
    next_number = start_label

    def number(word: Hashable) -> int:
        nonlocal next_number
        if word not in numbers and not is_open:
            if unknown_token is None:
                raise AssertionError(f"{word!r} is not in the vocabulary; see unknown_token")
            word = unknown_token
        if word not in numbers:
            while next_number in taken:
                next_number += 1
            numbers[word] = next_number
            next_number += 1
        return numbers[word]

    return [[number(word) for word in sentence] for sentence in sentences], numbers


class BucketSentenceIter(BatchSource):
    """Shuffled batches of sentences, each padded to its bucket's length. Labels are the next words.

    By default there is a bucket for each length that fills a batch. `layout` is "NT" or "TN".
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        if layout.find("N") not in (0, 1):
            raise ValueError(f"layout must be 'NT' or 'TN', not {layout!r}")
        counts = Counter(map(len, sentences))
        lengths = sorted(buckets or [n for n, count in counts.items() if count >= batch_size])
        groups: list[list[Sequence[int]]] = [[] for _ in range(len(lengths) + 1)]
        for sentence in sentences:
            groups[bisect.bisect_left(lengths, len(sentence))].append(sentence)
        if too_long := groups.pop():
            warnings.warn(f"{len(too_long)} sentences are longer than every bucket", stacklevel=2)

        self.buckets = [length for length, group in zip(lengths, groups) if group]
        if not self.buckets:
            raise ValueError(f"no sentence fits the buckets {lengths}")
        self.data = []
        for length, group in zip(self.buckets, filter(None, groups)):
            self.data.append(numpy.full((len(group), length), invalid_label, dtype))
            for row, sentence in zip(self.data[-1], group):
                row[: len(sentence)] = sentence
        self.idx = [
            (bucket, start)
            for bucket, rows in enumerate(self.data)
            for start in range(0, len(rows) - batch_size + 1, batch_size)
        ]
        self.invalid_label = invalid_label
        self.major_axis = layout.find("N")
        self.layout = layout
        self.default_bucket_key = self.buckets[-1]
        self.data_name, self.label_name = data_name, label_name
        self.dtype = dtype
        self.provide_data, self.provide_label = self._descriptions(self.default_bucket_key)
        self.reset()

    def _descriptions(self, length: int) -> list[list[DataDesc]]:
        shape = (self.batch_size, length)[:: -1 if self.major_axis else 1]
        dtype = numpy.dtype(self.dtype).type
        names = self.data_name, self.label_name
        return [[DataDesc(name, shape, dtype, self.layout)] for name in names]

    def reset(self) -> None:
        # The shuffles compound, so that a seeded run gives MXNet's batches in MXNet's order.
        self.curr_idx = 0
        random.shuffle(self.idx)
        for rows in self.data:
            numpy.random.shuffle(rows)

    def _read_batch(self) -> DataBatch | None:
        if self.curr_idx >= len(self.idx):
            return None
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words = self.data[bucket][start : start + self.batch_size]
        following = numpy.pad(words[:, 1:], [(0, 0), (0, 1)], constant_values=self.invalid_label)
        data, label = (
            [nd.array(rows.T if self.major_axis else rows, dtype=self.dtype)]
            for rows in (words, following)
        )
        length = self.buckets[bucket]
        return DataBatch(data, label, 0, None, length, *self._descriptions(length))
