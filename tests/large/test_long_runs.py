"""The resident memory of the process over long runs. With `-s`, the figures are printed."""

import resource

import numpy as np

from reliability.test_memory import for_each_way_to_train, gluon_step
from seeds import SEED


def resident_megabytes():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[1]) * resource.getpagesize() / 2**20


def readings(step, counts):
    results = []
    for number in range(counts[-1]):
        step(number)
        if number + 1 in counts:
            results.append(resident_megabytes())
    print({count: round(result, 1) for count, result in zip(counts, results)})
    return results


@for_each_way_to_train
def test_100_000_steps(make_step):
    first, last = readings(make_step(), [1000, 100_000])
    assert last - first < 1


def test_3000_shapes():
    lengths = 8 + np.random.default_rng(SEED).permutation(3000)
    _, full, last = readings(gluon_step(True, lambda number: lengths[number]), [1, 1000, 3000])
    assert last - full < 8
