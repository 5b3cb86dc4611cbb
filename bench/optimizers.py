"""Time each optimizer's step beside Adam's. docs/performance.md gives the method."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import mxnet as mx
from mxnet.gluon.model_zoo import vision

Shapes = list[tuple[int, ...]]

MOMENTUM = {"momentum": 0.9}
OPTIMIZERS: dict[str, tuple[str, dict[str, Any]]] = {
    "adam": ("adam", {}),
    "sgd, no momentum": ("sgd", {}),
    **{name: (name, MOMENTUM) for name in ("sgd", "nag", "lars", "lbsgd", "signum", "dcasgd")},
    "lbsgd, lars": ("lbsgd", {"warmup_strategy": "lars", **MOMENTUM}),
    "lbsgd, sums of 4": ("lbsgd", {"batch_scale": 4, **MOMENTUM}),
    **{name: (name, {}) for name in ("sgld", "adamax", "nadam", "lamb", "adagrad", "adadelta")},
    **{name: (name, {}) for name in ("ftrl", "ftml", "groupadagrad", "rmsprop")},
    "rmsprop, centred": ("rmsprop", {"centered": True}),
}
STEPS_IN_A_ROUND = 4


def resnet18() -> Shapes:
    network = vision.resnet18_v1()
    network.initialize("zeros")
    network(mx.nd.zeros((1, 3, 32, 32)))
    return [p.shape for p in network.collect_params().values() if p.grad_req != "null"]


def mlp() -> Shapes:
    return [(256, 784), (256,), (128, 256), (128,), (10, 128), (10,)]


NETWORKS = {"mlp": mlp, "resnet18": resnet18}


def make_step(
    name: str, settings: dict[str, Any], weights: Any, gradients: Any
) -> Callable[[], None]:
    optimizer = mx.optimizer.create(name, learning_rate=1e-4, **settings)
    updater, indices = mx.optimizer.get_updater(optimizer), list(range(len(weights)))
    return lambda: updater(indices, gradients, weights)


def round_seconds(step: Callable[[], None]) -> float:
    step()  # brings its own states into the caches
    mx.nd.waitall()
    start = time.perf_counter()
    for _ in range(STEPS_IN_A_ROUND):
        step()
    mx.nd.waitall()
    return (time.perf_counter() - start) / STEPS_IN_A_ROUND


def compare(shapes: Shapes, labels: list[str], rounds: int, context: mx.Context) -> None:
    generator = np.random.default_rng(0)
    # As matrices, which GroupAdaGrad needs.
    weights, gradients = (
        [
            mx.nd.array(generator.normal(size=shape), context).reshape(shape[0], -1)
            for shape in shapes
        ]
        for _ in range(2)
    )
    adam = make_step(*OPTIMIZERS["adam"], weights, gradients)
    for label in labels:
        steps = make_step(*OPTIMIZERS[label], weights, gradients), adam
        own, adams = np.min([[round_seconds(step) for step in steps] for _ in range(rounds)], 0)
        print(f"  {label:<20}{own * 1e3:9.3f} ms{own / adams:7.2f}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench optimizers", description=__doc__)
    add = parser.add_argument
    add("optimizers", nargs="*", help="only those whose names contain one of these")
    add("--networks", nargs="+", choices=NETWORKS, default=[*NETWORKS], help="default: all")
    add("--rounds", type=int, default=15, help="default: %(default)s")
    add("--gpu", action="store_true", help="run on the first GPU")
    arguments = parser.parse_args()
    labels = [name for name in OPTIMIZERS if any(p in name for p in arguments.optimizers or [""])]
    if not labels:
        sys.exit(f"No optimizer matches. There are: {'; '.join(OPTIMIZERS)}")
    print("Columns: a step's time, and its ratio to Adam's")
    for name in arguments.networks:
        shapes = NETWORKS[name]()
        print(f"\n{name}: {len(shapes)} arrays, {sum(map(np.prod, shapes)):,} weights")
        compare(shapes, labels, arguments.rounds, mx.gpu() if arguments.gpu else mx.cpu())
    return 0


if __name__ == "__main__":
    sys.exit(main())
