"""One module for each framework. Each has a function for every kind of case that it runs, which
takes the case, the contender's mode and the model's folder, and returns a `Workload`."""

from __future__ import annotations

import os
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

THREADS = int(os.environ["OMP_NUM_THREADS"])
REQUESTS = 8 * THREADS  # in one run of a server


@dataclass
class Workload:
    run: Callable[[], Any]  # returns only when the work is done
    to_numpy: Callable[[Any], np.ndarray] = np.asarray
    calls_per_run: int = 1
    facts: Callable[[], dict[str, float]] = dict
    timer: timeit.Timer | None = None  # in place of one for `run`
