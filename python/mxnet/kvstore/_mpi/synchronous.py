"""The store whose workers take every step together.

There are no servers. Each rank holds every value and optimizer state, and applies the same sums
with the same settings, so pulling needs no messages.
"""

from __future__ import annotations

import weakref
from collections.abc import Collection
from typing import Any, NamedTuple

from ... import _core, autograd
from ...context import cpu
from ...ndarray import NDArray
from ...optimizer import SGLD
from ..interface import Groups, Key, distribute, total
from .job import Form, Job
from .nccl import Nccl
from .overlap import Overlap, Progress
from .store import Service, SharedStore
from .sums import Channel, fill_buckets, terms_of


class _Note(NamedTuple):
    absent: set[Key]
    rewritten: list[Key]
    progress: Progress
    settings: tuple[Any, ...] | None


class SynchronousStore(SharedStore):
    def __init__(self, kind: str, job: Job) -> None:
        super().__init__(kind, job)
        self._offer(Service(self._compression))
        self._channel = Channel(job.comm, in_background=False)
        self._overlap = Overlap(job, self._compression)
        self._nccl: Nccl | None = None
        self._versions: dict[Key, int] = {}  # of the weights, as the last step left them
        job.close_after(self, self._channel.close)
        job.close_after(self, self._overlap.close)
        weakref.finalize(self, self._overlap.stop_watching)

    def _push(self, groups: Groups) -> None:
        self._apply_sums(self._sum(groups, (), self._optimizer(), is_step=False))

    def _apply_sums(self, sums: dict[Key, NDArray]) -> None:
        self._apply({key: [value] for key, value in sums.items()})
        if isinstance(self._optimizer(), SGLD):  # each rank has drawn noise of its own
            self._take_first_rank_values(sums)

    def _take_first_rank_values(self, keys: Collection[Key]) -> None:
        for key, value in self._job.from_first_rank({k: self._values[k] for k in keys}).items():
            distribute(value, [self._values[key]])

    def _train(self, gradients: Groups, weights: Groups, absent: Collection[Key]) -> list[Key]:
        firsts = {key: arrays[0] for key, arrays in weights.items()}
        self._values.update(firsts)  # so that they are updated in place
        dense = {key: weight for key, weight in firsts.items() if weight.stype == "default"}
        rewritten = [k for k, w in dense.items() if _core.version_of(w) != self._versions.get(k)]
        sums = self._sum(gradients, absent, self._optimizer(), is_step=True, rewritten=rewritten)
        self._apply_sums(sums)
        for first, *others in weights.values():
            if others:
                distribute(first, others)
        self._versions.update((key, _core.version_of(weight)) for key, weight in dense.items())
        return list(sums)

    def _allreduce(self, gradients: Groups, absent: Collection[Key], optimizer: Any) -> list[Key]:
        """Like `_train`, but leaves the sums in `gradients`, for any `optimizer` to apply."""
        sums = self._sum(gradients, absent, optimizer, is_step=True)
        for key, value in sums.items():
            distribute(value, gradients[key])
        return list(sums)

    def _sum(
        self,
        groups: Groups,
        absent: Collection[Key],
        optimizer: Any,
        is_step: bool,
        rewritten: list[Key] | None = None,
    ) -> dict[Key, NDArray]:
        """The sums over all devices and ranks, for the keys that any rank has a gradient for."""
        self._check_compressible(groups)
        forms = {key: Form.of(groups[key][0]) for key in sorted(groups)}
        on_host, on_gpu, sparse = _by_route(groups, forms)
        note = _Note(
            set(absent),
            rewritten or [],
            self._overlap.progress(on_host, absent),
            optimizer and (optimizer.rescale_grad, optimizer.lr),
        )
        notes = self._agree_on_sum(forms, on_gpu, optimizer, is_step, note)
        self._take_first_rank_values({key for each in notes for key in each.rewritten})
        unused = set.intersection(*(each.absent for each in notes))
        if len(unused) == len(groups):
            return {}
        if optimizer is not None:
            optimizer.rescale_grad, optimizer.lr = notes[0].settings

        with autograd.pause():
            host_forms = {key: forms[key] for key in on_host}
            if is_step:
                reports = [each.progress for each in notes]
                sums = self._overlap.sum(on_host, host_forms, absent, reports)
            else:
                sums = self._sum_on_host(on_host, host_forms)
            sums.update(self._sum_on_gpu(on_gpu, {key: forms[key] for key in on_gpu}, absent))
            sums.update(self._sum_sparse(sparse, absent))
        if self._compression.threshold is not None:
            self._compression.commit(key for key in groups if key not in absent)
            self._barrier()  # so that a rank that now saves the residuals gets the new ones
        return {key: sums[key] for key in groups if key not in unused}

    def _agree_on_sum(
        self, forms: dict[Key, Form], on_gpu: Groups, optimizer: Any, is_step: bool, note: _Note
    ) -> list[Any]:
        # Tuples cannot be mistaken for keys.
        terms = {
            ("the optimizer",): optimizer
            and f"{type(optimizer).__name__} after {optimizer.num_update} updates",
            ("the compression threshold",): self._compression.threshold,
            ("the keys on GPUs",): list(on_gpu),
        }
        return self._job.agree(
            "is taking a step with" if is_step else "is pushing",
            {**forms, **{term: value for term, value in terms.items() if value}},
            lambda key: key[0] if key in terms else self._name_of(key),
            note,
        )

    def _sum_on_host(self, groups: Groups, forms: dict[Key, Form]) -> dict[Key, NDArray]:
        rule = self._compression
        started = [
            (keys, self._channel.start(terms_of(groups, keys, (), rule), rule.threshold))
            for keys in fill_buckets(forms)
        ]
        self._channel.finish()
        return {key: value for keys, each in started for key, value in zip(keys, each.results())}

    def _sum_on_gpu(
        self, groups: Groups, forms: dict[Key, Form], absent: Collection[Key]
    ) -> dict[Key, NDArray]:
        sums: dict[Key, NDArray] = {}
        for keys in fill_buckets(forms):
            terms = terms_of(groups, keys, absent, self._compression)
            if self._nccl is None:
                self._nccl = Nccl(self._job, terms[0].context)
                self._job.close_after(self, self._nccl.close)
            sums.update(zip(keys, self._nccl.sum(terms)))
        return sums

    def _sum_sparse(self, groups: Groups, absent: Collection[Key]) -> dict[Key, NDArray]:
        """Only the stored rows travel."""
        if not groups:
            return {}
        own = {
            k: total(arrays).as_in_context(cpu()) for k, arrays in groups.items() if k not in absent
        }
        by_rank = self._job.gather(own)
        terms = {key: [theirs[key] for theirs in by_rank if key in theirs] for key in groups}
        return {key: total(arrays) for key, arrays in terms.items() if arrays}


def _by_route(groups: Groups, forms: dict[Key, Form]) -> tuple[Groups, Groups, Groups]:
    """The dense groups on the host, those on GPUs, and the sparse ones, in the order of `forms`."""
    on_host: Groups = {}
    on_gpu: Groups = {}
    sparse: Groups = {}
    for key, form in forms.items():
        is_on_gpu = groups[key][0].context.device_type == "gpu"
        (sparse if form.stype != "default" else on_gpu if is_on_gpu else on_host)[key] = groups[key]
    return on_host, on_gpu, sparse
