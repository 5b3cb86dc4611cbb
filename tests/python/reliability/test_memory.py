"""Memory that stays flat, and requests for it that cannot be met."""

import ctypes
import gc
import sys

import numpy as np
import pytest

import mxnet as mx
from mxnet import _core, autograd, gluon, nd
from mxnet.gluon import nn

from .interpreters import run


class HeapUse(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("allocated", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    ]


def usage():
    """Bytes of arrays, Python's objects, and bytes from `malloc`, which holds the engine's."""
    gc.collect()
    heap = 0
    if report := getattr(ctypes.CDLL(None), "mallinfo2", None):
        report.restype = HeapUse
        heap = report().mapped + report().allocated
    return np.array([_core.host_bytes_in_use(), sys.getallocatedblocks(), heap])


def growth(step, warm_up, count):
    """What `count` more steps add to `usage`. Python's cycle collector must not be needed."""
    for number in range(warm_up):
        step(number)
    before = usage()
    gc.disable()
    try:
        for number in range(warm_up, warm_up + count):
            step(number)
        uncollected = _core.host_bytes_in_use()
    finally:
        gc.enable()
    after = usage()
    assert uncollected == after[0]
    return after - before


def network(hybridize):
    net = nn.HybridSequential()
    net.add(nn.Conv1D(4, 3), nn.BatchNorm(), nn.Dropout(0.5), nn.GlobalAvgPool1D(), nn.Dense(2))
    net.initialize()
    net.hybridize(hybridize)
    return net


def gluon_step(hybridize, length_at=lambda _: 8):
    net, loss, metric = network(hybridize), gluon.loss.SoftmaxCELoss(), mx.metric.Accuracy()
    trainer = gluon.Trainer(net.collect_params(), "adam")

    def step(number):
        x, labels = nd.random.normal(shape=(4, 3, length_at(number))), nd.ones(4)
        with autograd.record():
            net(x)  # a graph that no backward pass frees
            value = loss(net(x), labels)
        value.backward()
        trainer.step(4)
        metric.update(labels, net(x))

    return step


def module_step():
    module = mx.mod.Module(mx.sym.SoftmaxOutput(network(False)(mx.sym.var("data")), name="softmax"))
    module.bind([("data", (4, 3, 8))], [("softmax_label", (4,))])
    module.init_params()
    module.init_optimizer()

    def step(_):
        module.forward_backward(mx.io.DataBatch([nd.random.normal(shape=(4, 3, 8))], [nd.ones(4)]))
        module.update()

    return step


for_each_way_to_train = pytest.mark.parametrize(
    "make_step",
    [lambda: gluon_step(False), lambda: gluon_step(True), module_step],
    ids=["eager", "hybridized", "module"],
)


@for_each_way_to_train
def test_training_steps_keep_nothing(make_step):
    steps = 1000
    arrays, objects, heap = growth(make_step(), 50, steps)
    assert arrays == 0
    # Less than the least that can leak on each step: one object, or one block of 32 bytes.
    assert objects < steps / 2 and heap < 16 * steps


def test_new_shapes_take_the_place_of_old_ones():
    """Shorter and shorter, once the cache of plans is full, so that no array needs to grow."""
    shapes = 150
    arrays, objects, heap = growth(gluon_step(True, lambda number: 400 - number), shapes, shapes)
    assert arrays <= 0 and objects < shapes
    assert heap < 1000 * shapes  # a plan takes tens of kilobytes


def test_dropped_networks_give_back_their_arenas_and_packed_weights():
    def step(_):
        net = network(True)
        net(nd.ones((4, 3, 100)))
        with autograd.record():
            net(nd.ones((4, 3, 100)))

    step(0)
    before = usage()[0]
    for number in range(3):
        step(number)
    assert usage()[0] == before


def planned(function, *arrays):
    block = nn.HybridLambda(function)
    block.hybridize()
    return block(*arrays)


def huge():
    """Four terabytes, were it ever written."""
    return nd.ones((2**20, 2**20))


UNMET = {
    "result": lambda: nd.exp(huge()),
    "first write": lambda: huge().__setitem__((0, 0), 2),
    "update": lambda: huge().__iadd__(1),
    "alias": lambda: huge()[0],
    "random": lambda: nd.random.normal(shape=(2**20, 2**20)),
    "range": lambda: nd.arange(2**50),
    "sparse": lambda: nd.sparse.zeros("row_sparse", (2**20, 2**20)).sin().exp(),
    "scratch": lambda: nd.topk(huge(), axis=None),
    "scratch past 64 bits": lambda: nd.topk(nd.ones(2**62, dtype="int8"), dtype="int64"),
    "shape past 64 bits": lambda: nd.zeros((2**40, 2**40)),
    "bytes past 64 bits": lambda: nd.zeros(2**62),
    "broadcast past 64 bits": lambda: nd.ones((2**40, 1)) + nd.ones((1, 2**40)),
    "tile past 64 bits": lambda: nd.tile(nd.ones(2**32), 2**32),
    "repeat past 64 bits": lambda: nd.repeat(nd.ones(2**32), 2**32),
    "concat past 64 bits": lambda: nd.concat(*[nd.ones(2**62, dtype="int8")] * 4, dim=0),
    "arena": lambda: planned(lambda F, x: F.exp(x).sum(), huge()),
    "plan past 64 bits": lambda: planned(
        lambda F, x: F.topk(x, dtype="int64"), nd.ones(2**62, dtype="int8")
    ),
    "gradient": lambda: (x := huge(), x.attach_grad("add"), x.grad.__iadd__(1)),
}


@pytest.mark.parametrize("request_name", UNMET)
def test_a_request_that_cannot_be_met_is_an_error_and_keeps_nothing(request_name):
    before = usage()[0]
    with pytest.raises(MemoryError) as caught:
        UNMET[request_name]()
    assert isinstance(caught.value, mx.MXNetError)
    del caught
    assert usage()[0] == before


def test_an_array_and_a_block_survive_a_request_that_fails():
    x = huge()
    with pytest.raises(MemoryError):
        x += 1
    assert x[5:7, 3].asnumpy().tolist() == [1, 1]
    block = nn.HybridLambda(lambda F, x: F.square(x).sum())
    block.hybridize()
    with pytest.raises(MemoryError):
        block(x)
    assert block(nd.ones((2, 3))).asscalar() == 6


def test_work_goes_on_after_the_address_space_has_run_out():
    def program():
        import resource

        import mxnet as mx

        x = mx.nd.random.normal(shape=(9, 9))
        with open("/proc/self/statm") as sizes:
            used = int(sizes.read().split()[0]) * resource.getpagesize()
        # Too little for the stack of a worker, too.
        resource.setrlimit(resource.RLIMIT_AS, (used + (6 << 20), resource.RLIM_INFINITY))
        kept = []
        try:
            while True:
                kept.append(mx.nd.exp(mx.nd.tile(x, (50, 50))))
        except MemoryError:
            count = len(kept)
            kept.clear()
        print(count > 0, mx.nd.square(mx.nd.ones((1000, 500))).sum().asscalar())

    assert run(program) == "True 500000.0\n"


def test_a_sum_in_a_wider_dtype_makes_no_wide_copy():
    def program():
        import numpy as np

        import mxnet as mx

        def peak_bytes():
            with open("/proc/self/status") as lines:
                return next(1024 * int(line.split()[1]) for line in lines if "VmHWM" in line)

        values = np.tile(np.arange(251, dtype="uint8"), (2**16 + 1, 1))
        x = mx.np.array(values)
        before = peak_bytes()
        for axis in (None, 0, 1):
            assert np.array_equal(x.sum(axis, "int64").asnumpy(), values.sum(axis))
        assert x.as_nd_ndarray().mean().asscalar() == 125
        print((peak_bytes() - before) / x.size)

    assert float(run(program)) < 6


@pytest.mark.parametrize(
    "make",
    [
        mx.nd.ones,
        mx.np.zeros,
        mx.nd.ones(1).reshape,
        lambda shape: mx.np.tile(mx.np.ones(1), shape),
    ],
)
def test_no_array_has_more_axes_than_a_file_can_hold(make):
    assert make((1,) * 1024).ndim == 1024
    for count in (1025, 100_000):
        with pytest.raises(mx.MXNetError, match=f"at most 1024 axes, got {count}"):
            make((1,) * count)
