"""A training job whose last rank goes wrong in a given way: `failing KIND FAULT`."""

import itertools
import os
import signal
import sys

import mxnet as mx
from distributed.models import SGD, network, train


def finalize():
    from mpi4py import MPI

    MPI.Finalize()
    sys.exit()


FAULTS = {
    "goes on": lambda: None,
    "raises": lambda: 1 / 0,
    "finishes": lambda: sys.exit(),
    "finalizes": finalize,
    "gives up": lambda: sys.exit(3),
    "is killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "freezes": lambda: os.kill(os.getpid(), signal.SIGSTOP),
}

if __name__ == "__main__":
    kind, fault = sys.argv[1:]
    if fault == "never joins" and os.environ["PMI_RANK"] == "1":
        raise FileNotFoundError("the data")
    store = mx.kv.create(kind)
    net = network(0)
    trainer = mx.gluon.Trainer(net.collect_params(), "sgd", SGD, store)
    train(net, trainer, range(3))
    if store.rank == store.num_workers - 1:
        FAULTS[fault]()
    train(net, trainer, itertools.count())
