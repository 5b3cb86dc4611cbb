"""The stores' own methods, on every rank of a job."""

import gc
import os
import time

import numpy as np
import pytest

import mxnet as mx
from distributed.models import on_every_rank
from mxnet import _core, nd
from seeds import SEED

KINDS = ("dist_sync", "dist_device_sync", "horovod", "nccl")


def pulled(store, key, shape):
    out = nd.zeros(shape)
    store.pull(key, out)
    return out.asnumpy()


def rows(numbers, value, shape=(6, 2)):
    data = np.full((len(numbers), shape[1]), value, "float32")
    return nd.sparse.row_sparse_array((data, numbers), shape=shape)


def check_every_kind_sums_over_devices_and_ranks(rank, size):
    ranks_total = size * (size + 1) // 2
    for kind in KINDS:
        store = mx.kv.create(kind)
        assert (store.type, store.num_workers, store.local_rank) == (kind, size, rank)
        assert on_every_rank(store.rank) == list(range(size))
        out = nd.zeros(3)
        store.broadcast("a", nd.full(3, rank + 7), out)
        assert out.asnumpy().tolist() == [7] * 3
        store.init("b", nd.full((2, 2), rank + 1))
        assert (pulled(store, "b", (2, 2)) == 1).all()

        store.push("b", [nd.full((2, 2), rank + 1, mx.cpu(device)) for device in range(2)])
        assert (pulled(store, "b", (2, 2)) == 2 * ranks_total).all()
        values = {"a": nd.arange(3) * (rank + 1), "b": nd.ones((2, 2))}
        keys = sorted(values, reverse=rank % 2 == 1)
        store.pushpull(keys, [values[key] for key in keys])
        assert values["a"].asnumpy().tolist() == [0, ranks_total, 2 * ranks_total]
        assert (values["b"].asnumpy() == size).all()

        store.set_optimizer(mx.optimizer.SGD(learning_rate=0.5))
        store.pushpull("a", nd.ones(3), out)
        np.testing.assert_array_equal(out.asnumpy(), np.arange(3) * ranks_total - size / 2)


def check_sums_of_any_dtype_size_and_layout(rank, size):
    def arrays(of_rank):
        rng = np.random.default_rng([SEED, of_rank])
        return [
            rng.normal(size=(1100, 1001)).astype("float32"),  # a bucket of its own
            *(rng.normal(size=n).astype(d) for n in (1, 33) for d in ("float16", "float64")),
            rng.integers(1 << 40, size=5),
            np.float32(of_rank).reshape(()),
            np.zeros((0, 3), "float32"),
        ]

    values = [mx.np.array(array.T).T for array in arrays(rank)]
    keys = list(range(len(values)))
    store = mx.kv.create("dist_sync")
    store.init(keys, values)
    store.pushpull(keys, values)
    for value, terms in zip(values, zip(*map(arrays, range(size)))):
        dtype = terms[0].dtype
        expected = sum(term.astype("float32") if dtype == "float16" else term for term in terms)
        np.testing.assert_array_equal(value.asnumpy(), expected.astype(dtype))


def check_row_sparse_values(rank, size):
    for kind in ("dist_sync", "dist_async"):
        store = mx.kv.create(kind)
        store.init(1, rows([5], rank + 1))
        store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
        store.push(1, rows([0, rank + 1], 1))
        store._barrier()
        out = nd.sparse.zeros("row_sparse", (6, 2))
        store.row_sparse_pull(1, out, row_ids=nd.array([5, 0, 2, 0]))
        assert out.asnumpy()[:, 0].tolist() == [-size, 0, -1, 0, 0, 1]


def check_compression_keeps_what_it_leaves_out(rank, size):
    def gradient(step, of_rank):
        return (
            np.random.default_rng([SEED, step, of_rank]).normal(size=(3, 7)).astype("float32") / 2
        )

    for kind in ("dist_sync", "dist_async"):
        store = mx.kv.create(kind)
        store.set_gradient_compression({"type": "2bit", "threshold": 0.75})
        store.init("w", nd.zeros((3, 7)))
        store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
        residuals, expected = np.zeros((size, 3, 7), "float32"), 0
        for step in range(4):
            store.push("w", [nd.array(gradient(step, rank)) / 2] * 2)
            residuals += [gradient(step, each) for each in range(size)]
            sent = np.sign(residuals) * (abs(residuals) >= 0.75) * 0.75
            residuals -= sent
            expected -= sent.sum(axis=0)
        store._barrier()
        np.testing.assert_array_equal(pulled(store, "w", (3, 7)), expected)
        store.init("rows", rows([1], 1))
        with pytest.raises(mx.MXNetError, match="'rows' is sparse"):
            store.push("rows", rows([1], 1))


def check_long_messages_are_split(rank, size):
    from mxnet.kvstore._mpi import job

    def values(of_rank):
        return np.random.default_rng([SEED, of_rank]).integers(-1, 2, (45, 7)).astype("float32")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(job, "MOST_ELEMENTS_IN_A_MESSAGE", 26)
        for is_compressed in (False, True):
            store = mx.kv.create("dist_sync")
            if is_compressed:
                store.set_gradient_compression({"type": "2bit", "threshold": 1})
            store.init("w", nd.array(values(rank)))
            np.testing.assert_array_equal(pulled(store, "w", (45, 7)), values(0))
            store.push("w", nd.array(values(rank)))
            expected = sum(map(values, range(size)))
            np.testing.assert_array_equal(pulled(store, "w", (45, 7)), expected)
        store = mx.kv.create("dist_sync")
        store.init("rows", nd.array(values(rank)).tostype("row_sparse"))
        store.push("rows", nd.array(values(rank)).tostype("row_sparse"))
        out = nd.sparse.zeros("row_sparse", (45, 7))
        store.row_sparse_pull("rows", out, row_ids=nd.arange(45))
        np.testing.assert_array_equal(out.asnumpy(), expected)


def check_disagreements_name_the_key_and_spoil_nothing(rank, size):
    store, is_last = mx.kv.create("dist_sync"), rank == size - 1
    with pytest.raises(mx.MXNetError, match=r"key 'w'.*float32 \(2,\).*float32 \(3,\)"):
        store.init(["v", "w"], [nd.ones(1), nd.ones(2 + is_last)])
    with pytest.raises(mx.MXNetError, match=r"key 'w'.*float32.*float64"):
        store.init("w", nd.ones(2, dtype="float64" if is_last else "float32"))
    store.init(["v", "w"], [nd.ones(2)] * 2)
    with pytest.raises(mx.MXNetError, match=f"key 'w': rank 0 lacks it, but rank {size - 1} has"):
        store.push("w" if is_last else "v", nd.ones(2))
    with pytest.raises(mx.MXNetError, match=r"rank 0 is pushing key 'v', but .* is at a barrier"):
        store._barrier() if is_last else store.push("v", nd.ones(2))
    store.push("v", nd.ones(2))
    assert pulled(store, "v", 2).tolist() == [size] * 2
    if is_last:
        store.set_optimizer(mx.optimizer.SGD())
    with pytest.raises(mx.MXNetError, match="the optimizer: rank 0 lacks it"):
        store.push("v", nd.ones(2))


def check_asynchronous_pushes_wait_for_nobody(rank, size):
    store, keys = mx.kv.create("dist_async"), list(range(size))
    store.init(keys, [nd.full(4, rank)] * size)
    with pytest.raises(mx.MXNetError, match="needs set_optimizer"):
        store.push(0, nd.ones(4))
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    while rank > 0 and not os.path.exists(f"pushed-{rank - 1}"):
        time.sleep(0.01)
    out = [nd.zeros(4) for _ in keys]
    for _ in range(rank + 2):
        store.pushpull(keys, [nd.ones(4)] * size, out)
    assert all((each.asnumpy() == -sum(range(2, rank + 3))).all() for each in out)
    open(f"pushed-{rank}", "w").close()


def check_an_owners_error_is_raised_by_the_pusher(rank, size):
    store = mx.kv.create("dist_async")
    store.init(0, nd.ones(1))
    store._set_updater(lambda *_: 1 / 0)
    with pytest.raises(mx.MXNetError, match="push failed on rank 0: ZeroDivisionError"):
        store.push(0, nd.ones(1))


def check_ranks_share_the_cores(rank, size):
    cores = len(os.sched_getaffinity(0))
    assert 1 <= _core.threads_in_use() <= max(cores // size, 1)


def check_dropped_stores_are_closed(rank, size):
    counts = []
    for _ in range(2):
        gc.collect()
        counts.append(len(mx.kv.create("dist_sync")._job._closers))
    assert counts[0] == counts[1] < 8
