"""Sums gradients over the ranks while the backward pass still runs.

Between two steps, every rank sends every bucket once, in order: during backward if it can, and
otherwise at the step. So the ranks' calls match however often each has run backward. What is sent
early is only a guess. The step compares the gradients' versions with those that were sent, and a
bucket that has changed on any rank is summed again.
"""

from __future__ import annotations

import operator
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ... import _core
from ...ndarray import NDArray
from .._compression import Compression
from ..interface import Groups, Key
from .job import Form, Job
from .sums import Channel, Sum, fill_buckets, terms_of


def _versions(gradients: list[NDArray]) -> list[int]:
    return [_core.version_of(gradient) for gradient in gradients]


class Progress(NamedTuple):
    """What a rank tells the others at a step."""

    sent: int
    outdated: list[int]
    has_seen_backward: bool


class Overlap:
    """It watches the gradient arrays that it was last asked to sum."""

    def __init__(self, job: Job, compression: Compression) -> None:
        self._job, self._compression = job, compression
        # Through shared memory the ranks' own cores do the copying, so a thread would gain nothing.
        self._channel = Channel(job.comm, in_background=not job.shares_memory)
        self._lock = threading.RLock()  # several threads may run backward
        self._gradients: Groups = {}
        self._watch: _core.GradientWatch | None = None

        self._forms: Mapping[Key, Form] = {}
        self._threshold: float | None = None
        self._buckets: list[list[Key]] = []
        self._follows_backward = False  # whether the buckets are in the order that it fills them
        # How often each key's gradients were written before the last step, if they then stayed so.
        self._expected_writes: Mapping[Key, int] = {}
        self._begin_round()

    def _begin_round(self) -> None:
        self._writes: dict[Key, int] = {}  # in the order of each key's last
        self._written_versions: dict[Key, list[int]] = {}
        self._sent_versions: dict[Key, list[int]] = {}
        self._sums: list[Sum] = []

    def _start(self, keys: list[Key], absent: Collection[Key]) -> Sum:
        terms = terms_of(self._gradients, keys, absent, self._compression)
        return self._channel.start(terms, self._threshold)

    def _note_write(self, key: Key) -> None:
        if not self._job.is_running:
            return
        with self._lock:
            writes, expected = self._writes, self._expected_writes
            writes[key] = writes.pop(key, 0) + 1
            self._written_versions[key] = _versions(self._gradients[key])
            for keys in self._buckets[len(self._sums) :]:
                # The last key is the likeliest to be missing.
                if not all(k in expected and writes.get(k) == expected[k] for k in reversed(keys)):
                    break
                self._sent_versions.update((k, _versions(self._gradients[k])) for k in keys)
                self._sums.append(self._start(keys, ()))
            self._channel.advance()

    def progress(self, gradients: Groups, absent: Collection[Key]) -> Progress:
        def is_outdated(key: Key) -> bool:
            return key in absent or _versions(gradients.get(key, [])) != self._sent_versions[key]

        sent = self._buckets[: len(self._sums)]
        outdated = [place for place, keys in enumerate(sent) if any(map(is_outdated, keys))]
        return Progress(len(sent), outdated, bool(self._writes))

    def sum(
        self,
        gradients: Groups,
        forms: Mapping[Key, Form],
        absent: Collection[Key],
        reports: Sequence[Progress],
    ) -> dict[Key, NDArray]:
        """Ends the round. `reports` holds every rank's `progress`."""
        with self._lock:
            outdated = {place for report in reports for place in report.outdated}
            is_new = (forms, self._compression.threshold) != (self._forms, self._threshold)
            if is_new or (reports[0].has_seen_backward and not self._follows_backward):
                self._abandon_round(any(report.sent for report in reports))
                self._arrange(forms)
                outdated = set()
            self._watch_for(gradients)
            sums = self._sums
            sums += [self._start(keys, absent) for keys in self._buckets[len(sums) :]]
            for place in sorted(outdated):
                sums[place] = self._start(self._buckets[place], absent)
            self._channel.finish()

            stayed = all(
                _versions(gradients.get(key, [])) == versions
                for key, versions in self._written_versions.items()
            )
            self._expected_writes = self._writes if stayed else {}
            self._begin_round()
            pairs = zip(self._buckets, sums)
            return {key: value for keys, each in pairs for key, value in zip(keys, each.results())}

    def _abandon_round(self, has_begun: bool) -> None:
        if has_begun:
            for keys in self._buckets[len(self._sums) :]:
                self._start(keys, absent=keys)
            self._channel.finish()
        self._sums = []

    def _arrange(self, forms: Mapping[Key, Form]) -> None:
        written = [key for key in self._writes if key in forms]
        order = self._job.gather(written if self._job.rank == 0 else None)[0]
        self._buckets = fill_buckets({key: forms[key] for key in [*order, *sorted(forms)]})
        self._forms, self._threshold = forms, self._compression.threshold
        self._follows_backward = bool(order)

    def _watch_for(self, gradients: Groups) -> None:
        old, new = (
            [array for arrays in each.values() for array in arrays]
            for each in (self._gradients, gradients)
        )
        self._gradients = gradients
        if len(old) != len(new) or not all(map(operator.is_, old, new)):
            keys = [key for key, arrays in gradients.items() for _ in arrays]
            self._watch = _core.GradientWatch(new, lambda place: self._note_write(keys[place]))

    def stop_watching(self) -> None:
        self._watch = None

    def close(self) -> None:
        self.stop_watching()
        self._abandon_round(any(self._job.gather(len(self._sums))))
        self._channel.close()
