"""Weights and inputs that are the same under Glueball and MXNet, and quick to make."""

import zlib

import numpy as np

import mxnet as mx

# Weights are cut from one pool, which is much quicker than drawing each. Its length is prime.
_POOL = np.random.RandomState(0).uniform(-1, 1, 1_000_003).astype("float32")
_KINDS = ("weight", "bias", "gamma", "beta", "mean", "var", "embedding")


def noise(shape, seed=0):
    """Values in [-1, 1], as a NumPy array."""
    start, size = seed % len(_POOL), int(np.prod(shape))
    repeats = (start + size) // len(_POOL) + 1
    pool = _POOL if repeats == 1 else np.tile(_POOL, repeats)
    return pool[start : start + size].reshape(shape)


class _Seeded(mx.init.Initializer):
    def __init__(self, kind, seed, gain):
        super().__init__()
        self.kind, self.seed, self.gain = kind, seed, gain

    def __call__(self, name, array):
        values = noise(array.shape, self.seed)
        if self.kind == "weight":
            array[:] = values * np.float32(self.gain * np.sqrt(6 / np.prod(array.shape[1:])))
        else:
            array[:] = 1 + values / 4 if self.kind in ("gamma", "var") else values / 10


def initialize(net, gain=1.0):
    """Fills all but the constants, so that no bias or statistic is neutral and hides a fault.

    With a gain of 1, a layer with a ReLU keeps the size of its input. Residual networks need less.
    """
    for path, parameter in net._collect_params_with_prefix().items():
        kind = parameter.name.rpartition("_")[2]
        if kind in _KINDS and not isinstance(parameter, mx.gluon.Constant):
            seeded = _Seeded(kind, zlib.crc32(path.encode()), gain)
            parameter.initialize(default_init=seeded, force_reinit=True)
        else:
            parameter.initialize(force_reinit=True)
    return net
