"""A small problem, which one process and many must solve alike."""

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon
from mxnet.gluon import nn
from seeds import SEED

BATCH = 8  # over all ranks
SGD = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}
LOSS = gluon.loss.SoftmaxCrossEntropyLoss()


def examples(count, seed=0):
    rng = np.random.default_rng(SEED + seed)
    return rng.normal(size=(count, 2, 5, 5)).astype("float32"), rng.integers(3, size=count)


def batch(step, rank=0, size=1):
    return [mx.nd.array(part[rank::size]) for part in examples(BATCH, step)]


def network(seed, hybridize=True, ctx=None):
    """Its weights are drawn by the first forward pass."""
    mx.random.seed(SEED + seed)
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Conv2D(4, 3, activation="tanh"), nn.Dense(7, "tanh"), nn.Dense(3))
    net.initialize(mx.init.Xavier(), ctx=ctx)
    net.hybridize(hybridize)
    return net


def backward(net, data, labels):
    with autograd.record():
        loss = LOSS(net(data), labels)
    loss.backward()


def train(net, trainer, steps, rank=0, size=1):
    for step in steps:
        backward(net, *batch(step, rank, size))
        trainer.step(BATCH)


def weights_of(net):
    return flat(param.list_data()[-1] for param in net.collect_params().values())


def flat(arrays):
    return np.concatenate([array.asnumpy().ravel() for array in arrays])


def on_every_rank(value):
    from mpi4py import MPI

    return MPI.COMM_WORLD.allgather(value)


def assert_trained_alike(weights, expected):
    """The ranks agree exactly, and with one process up to rounding."""
    for theirs in on_every_rank(weights):
        np.testing.assert_array_equal(theirs, weights)
    np.testing.assert_allclose(weights, expected, rtol=0, atol=1e-5)


def symbol():
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=6, name="hidden")
    scores = mx.sym.FullyConnected(mx.sym.tanh(hidden), num_hidden=3, name="scores")
    return mx.sym.SoftmaxOutput(scores, name="softmax")


def fit(module, data, labels, batch_size, kvstore, seed=0, **options):
    """Returns the weights."""
    mx.random.seed(SEED + seed)
    options = {"num_epoch": 2, "optimizer_params": SGD, **options}
    batches = mx.io.NDArrayIter(data, labels.astype("float32"), batch_size)
    module.fit(batches, kvstore=kvstore, initializer=mx.init.Xavier(), **options)
    return flat(value for _, value in sorted(module.get_params()[0].items()))
