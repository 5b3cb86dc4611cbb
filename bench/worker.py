"""Runs one contender on one case, and times a round whenever a line comes on standard input."""

from __future__ import annotations

import importlib
import json
import os
import re
import statistics
import sys
import time
import timeit
from pathlib import Path
from typing import Any

import numpy as np

from cases import CASES_BY_NAME
from peers import Workload

_SAMPLE_SECONDS = 1e-3  # quicker calls are timed in batches
_TRAINING_STEPS_CHECKED = 3  # so that the losses depend on gradients and momentum too


def _memory(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", status)[0])


def _flattened(workload: Workload, results: list[Any]) -> np.ndarray:
    arrays = [a for r in results for a in (r if isinstance(r, list | tuple) else [r])]
    return np.concatenate([np.ravel(workload.to_numpy(array)) for array in arrays])


def _time_round(workload: Workload, seconds: float) -> float:
    """The median time of one call."""
    timer, batch = workload.timer or timeit.Timer(workload.run), 1
    while timer.timeit(batch) < _SAMPLE_SECONDS:  # which also warms the caches and wakes threads
        batch *= 4
    samples, end = [], time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        samples.append(timer.timeit(batch) / batch)
    return statistics.median(samples) / workload.calls_per_run


def main(case_name: str, contender_name: str, folder: str, output_path: str) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # frameworks print as they please
    case = CASES_BY_NAME[case_name]
    contender = case.contender(contender_name)
    peer = importlib.import_module(f"peers.{case.module or contender.module}")
    importlib.import_module("numpy.random")  # which would otherwise load its 6 MB with the data
    memory_after_import = _memory("VmRSS")

    workload = getattr(peer, case.kind)(case, contender.mode, Path(folder))
    start = time.perf_counter()
    results = [workload.run()]
    first_seconds = time.perf_counter() - start
    if case.is_training:
        results += [workload.run() for _ in range(_TRAINING_STEPS_CHECKED - 1)]
    np.save(output_path, _flattened(workload, results))
    del results

    def reply(seconds: float) -> None:
        memory = _memory("VmHWM") - memory_after_import
        print(json.dumps({"seconds": seconds, "memory": memory, **workload.facts()}), file=replies)

    reply(first_seconds)
    for line in sys.stdin:
        reply(_time_round(workload, float(line)))


if __name__ == "__main__":
    main(*sys.argv[1:])
