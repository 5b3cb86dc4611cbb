"""What synchronous and asynchronous stores have in common."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ...base import MXNetError
from ...ndarray import NDArray
from ...optimizer import Updater
from .._compression import Compression
from ..interface import Groups, Key
from ..kvstore import KVStore
from .job import Form, Job, disagreement


class Service:
    """The part of a store that other ranks call. It lasts until all have dropped the store."""

    def __init__(self, compression: Compression) -> None:
        self._compression = compression

    def residuals(self) -> dict[Any, NDArray]:
        return dict(self._compression.residuals)


class SharedStore(KVStore):
    """A store that every rank of the job has made."""

    def __init__(self, kind: str, job: Job) -> None:
        super().__init__(kind)
        self._job = job
        self._names: Mapping[Key, str] = {}  # for messages, where keys are only positions
        job.agree(f"is creating a {kind!r} store")

    def _offer(self, service: Service) -> None:
        calls = self._job.calls
        number = self._service_number = calls.offer(service)
        self._job.close_after(self, lambda: calls.withdraw(number))

    @property
    def rank(self) -> int:
        return self._job.rank

    @property
    def num_workers(self) -> int:
        return self._job.size

    @property
    def local_rank(self) -> int:
        return self._job.local_rank

    def _barrier(self) -> None:
        self._job.agree("is at a barrier")

    def _optimizer(self) -> Any:
        return self._updater.optimizer if isinstance(self._updater, Updater) else None

    def _name_of(self, key: Any) -> str:
        return f"key {key!r}" + (f" ({self._names[key]})" if key in self._names else "")

    def _first_values(self, values: Mapping[Key, NDArray]) -> dict[Key, NDArray]:
        forms = {key: Form.of(value) for key, value in values.items()}
        self._job.agree("is initializing", forms, self._name_of)
        return self._job.from_first_rank(values)

    def _share_known(
        self, values: Mapping[Key, NDArray | None], is_ready: bool
    ) -> tuple[dict[Key, NDArray], bool]:
        """Each value that any rank has, from the first that has it; and whether all are ready."""
        known = {key: Form.of(value) for key, value in values.items() if value is not None}
        notes = self._job.agree(
            "is waiting for the first value of",
            dict.fromkeys(values, "it"),
            self._name_of,
            note=(is_ready, known),
        )
        shared = {}
        for key in sorted(values):
            if forms := {
                rank: theirs[key] for rank, (_, theirs) in enumerate(notes) if key in theirs
            }:
                root = min(forms)
                for rank, form in forms.items():
                    if form != forms[root]:
                        raise disagreement(self._name_of(key), (root, rank), (forms[root], form))
                shared[key] = self._job.broadcast(values[key], forms[root], root)
        return shared, all(ready for ready, _ in notes)

    def set_gradient_compression(self, compression_params: Mapping[str, Any]) -> None:
        super().set_gradient_compression(compression_params)
        self._job.calls.start(is_urgent=False)  # a rank that saves states asks for the residuals
        self._job.agree("is setting the compression")

    def _check_compressible(self, gradients: Groups) -> None:
        for key, (first, *_) in gradients.items() if self._compression.threshold else ():
            if first.stype != "default":
                raise MXNetError(f"{self._name_of(key)} is sparse, so it cannot be compressed")

    def _ask_all(self, method: str) -> list[Any]:
        everyone = dict.fromkeys(range(self.num_workers), ())
        return self._job.calls.ask(self._service_number, method, everyone)

    def _residuals_by_rank(self) -> list[Any]:
        return self._ask_all("residuals")

    def _train(self, gradients: Groups, weights: Groups, absent: Collection[Key]) -> list[Key]:
        """One step of a Trainer or Module whose weights the store updates.

        This rank has no gradient for the keys in `absent`. Returns the keys that were updated.
        """
        raise NotImplementedError
