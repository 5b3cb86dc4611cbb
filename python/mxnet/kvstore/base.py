"""Makes stores by name."""

from __future__ import annotations

from typing import Any

from ..base import MXNetError
from ._launch import current_job
from .interface import KVStoreBase, TestStore
from .kvstore import KVStore, is_distributed

__all__ = ["KVStoreBase", "TestStore", "create"]


def create(name: str = "local") -> Any:
    """Makes a store of one of these kinds, or of a registered class.

    - "local", "device": for the devices of this process.
    - "dist_sync", "dist_device_sync", "horovod", "nccl": each push is summed over all the processes
      that mpiexec or srun has started, which may be just this one.
    - "dist_async": each worker's push updates the weights at once, without waiting for the others.
    """
    if not isinstance(name, str):
        raise TypeError(f"a store's name must be a string, got {type(name).__name__}")
    kind = name.lower()
    if kind in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[kind]()
    if not is_distributed(kind) and not kind.startswith(("local", "device")):
        raise MXNetError(
            f"cannot create the store {name!r}: it is unknown; use 'local', 'device', 'dist_sync', "
            "'dist_device_sync', 'dist_async', 'horovod' or 'nccl'"
        )
    job = current_job() if is_distributed(kind) else None
    if job is None:
        return KVStore(kind)
    from ._mpi.asynchronous import AsynchronousStore
    from ._mpi.synchronous import SynchronousStore

    return (AsynchronousStore if "async" in kind else SynchronousStore)(kind, job)
