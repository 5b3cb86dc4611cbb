"""What stays in memory after the program has finished with it."""

import copy
import gc

import numpy as np
import pytest

import mxnet as mx
from mxnet import _core, autograd, nd
from mxnet.gluon import nn

from .interpreters import run

MEGABYTE = 2**20


def hybridized(function):
    block = nn.HybridLambda(function)
    block.hybridize()
    return block


def in_use():
    gc.collect()
    return _core.host_bytes_in_use()


def written_to(target, source):
    target[:] = source
    return target


def saved_by_the_tape(row):
    weight = nd.ones(row.shape)
    weight.attach_grad()
    with autograd.record():
        return weight * row


FIRST_ROW = hybridized(lambda F, x: F.slice_axis(x, 0, 0, 1))
FIRST_ROW_OF_RESULT = hybridized(lambda F, x: F.slice_axis(F.relu(x), 0, 0, 1))
SAME = hybridized(lambda F, x: F.identity(x))

WAYS_TO_COPY_A_ROW = {
    "copy": lambda table: table[0].copy(),
    "astype": lambda table: table[0].astype("float32"),
    "copyto a context": lambda table: table[0].copyto(mx.cpu()),
    "copyto an array": lambda table: table[0].copyto(nd.zeros(table.shape[1])),
    "assignment": lambda table: written_to(nd.zeros(table.shape[1]), table[0]),
    "transpose": lambda table: table[0:1].T,
    "deepcopy": lambda table: copy.deepcopy(table[0]),
    "array": lambda table: nd.array(table[0]),
    "numpy's copy": lambda table: table.as_np_ndarray()[0].copy(),
    "strided slice": lambda table: table[:1, ::2],
    "operator": lambda table: nd.slice_axis(table, axis=0, begin=0, end=1),
    "broadcast": lambda table: table[0:1].broadcast_to(table.shape),
    "split": lambda table: nd.split(table, table.shape[0], axis=0)[0],
    "sparse form": lambda table: table[0:1].tostype("row_sparse"),
    "tape": lambda table: saved_by_the_tape(table[0]),
    "plan's input": lambda table: SAME(table[0]),
    "part of a plan's input": FIRST_ROW,
    "part of a plan's result": FIRST_ROW_OF_RESULT,
}


@pytest.mark.parametrize("way", WAYS_TO_COPY_A_ROW)
def test_a_copy_of_a_row_neither_keeps_nor_copies_its_table(way):
    copy_row = WAYS_TO_COPY_A_ROW[way]
    table = nd.random.uniform(1, 2, shape=(512, 512))
    copy_row(table)
    before, history = in_use(), []
    for step in range(4):
        table[0] = step + 1
        history.append(copy_row(table))
    assert in_use() - before < MEGABYTE / 8
    assert [set(row.asnumpy().flat) for row in history] == [{1}, {2}, {3}, {4}]


@pytest.mark.parametrize(
    "part", [np.s_[3:9:2], np.s_[:, 7], np.s_[::-100, 1::50], np.s_[5, None, ::-1]], ids=str
)
def test_a_part_of_foreign_memory_takes_only_its_own_size(part):
    values = np.arange(2**18, dtype="float32").reshape(512, 512)
    expected, x = values[part].copy(), nd.from_numpy(values)
    before = in_use()
    taken = x[part]
    assert in_use() - before < MEGABYTE / 64
    x[:] = 0
    np.testing.assert_array_equal(taken.asnumpy(), expected)


def test_a_large_share_of_an_array_is_still_not_copied():
    x = nd.random.uniform(shape=(512, 512))
    before = in_use()
    parts = [x.copy(), x.T, x[::2], *nd.split(x, 4, axis=1)]
    assert len(parts) == 7 and in_use() == before


EXPONENTIALS = hybridized(lambda F, x: F.softmax(F.softmax(x), axis=0).sum())


def test_small_recorded_calls_leave_a_large_arena_alone():
    def step(place):
        samples = [nd.ones((2048 if i == place else 2, 512)) for i in range(5)]
        for sample in samples:
            sample.attach_grad()
        with autograd.record():
            losses = [EXPONENTIALS(sample) for sample in samples]
        autograd.backward(losses)

    step(0)
    before = in_use()
    for place in range(5):
        step(place)
    assert in_use() - before < MEGABYTE


def test_one_large_call_is_forgotten_and_a_repeated_one_is_not():
    def program():
        import mxnet as mx
        from mxnet import _core

        block = mx.gluon.nn.HybridLambda(lambda F, x: F.softmax(F.softmax(x), axis=0).sum())
        block.hybridize()
        small = mx.nd.ones((16, 16))
        block(small)
        for _ in range(3):
            block(mx.nd.ones((4096, 2048)) + 1)
            for _ in range(500):
                block(small + 1)
            print((_core.host_bytes_in_use() + _core.host_bytes_cached()) >> 20)

    first, _, last = map(int, run(program).split())
    assert first <= 16 and last >= 64


def test_emptying_the_cache_gives_back_arrays_and_arenas():
    gc.collect()
    mx.cpu().empty_cache()
    before = in_use()
    x = nd.ones((1024, 1024)) + 1
    expected = EXPONENTIALS(x).asscalar()
    del x
    assert in_use() > before + MEGABYTE and _core.host_bytes_cached() > MEGABYTE
    mx.cpu().empty_cache()
    assert in_use() < before + MEGABYTE / 8 and _core.host_bytes_cached() == 0
    assert EXPONENTIALS(nd.ones((1024, 1024)) + 1).asscalar() == expected


def test_emptying_the_cache_spares_a_call_that_awaits_its_backward_pass():
    x = nd.random.normal(shape=(64, 64))
    x.attach_grad()
    with autograd.record():
        loss = hybridized(lambda F, x: F.square(F.exp(x)).sum())(x)
    mx.cpu().empty_cache()
    loss.backward()
    np.testing.assert_allclose(x.grad.asnumpy(), 2 * np.exp(2 * x.asnumpy()), rtol=1e-5)


def test_a_program_that_does_nothing_gets_its_memory_back():
    def program():
        import time

        import mxnet as mx
        from mxnet import _core

        block = mx.gluon.nn.HybridLambda(lambda F, x: F.softmax(F.softmax(x), axis=0).sum())
        block.hybridize()
        block(mx.nd.ones((1, 2)))
        block(mx.nd.ones((4096, 2048)) + 1)
        while _core.host_bytes_in_use() + _core.host_bytes_cached() > 16 << 20:
            time.sleep(0.1)
        print("idle")

    assert run(program) == "idle\n"


def test_a_factorisation_without_room_for_its_work_area_ends():
    def program():
        import resource

        import mxnet as mx

        x = mx.nd.eye(3) * 2
        with open("/proc/self/statm") as sizes:
            used = int(sizes.read().split()[0]) * resource.getpagesize()
        for limit in (used + (20 << 20), resource.RLIM_INFINITY):
            resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
            try:
                print(mx.nd.linalg.inverse(x).sum().asscalar())
            except MemoryError:
                print("refused")

    assert run(program).split() in (["refused", "1.5"], ["1.5", "1.5"])
