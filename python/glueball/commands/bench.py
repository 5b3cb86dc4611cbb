"""Time a model's inference, and list its slowest steps.

Inputs are random, and so are the weights of a symbol that has no params file.
"""

from __future__ import annotations

import argparse
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mxnet import _core
from mxnet._network import ArrayType

from .. import options
from ..model import Model
from ..output import bytes_text, counted, print_fields, print_json, print_table, shape_text

EXAMPLES = """\
glueball bench resnet50
glueball bench resnet50-symbol.json --shape 32,3,224,224 --seconds 10
glueball bench models/mobilenet --threads 16 --callers 4 --json"""

_LEAST_RUNS = 3
_MOST_PROFILED_RUNS = 20


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of seconds, got {text!r}")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_shapes(parser)
    parser.add_argument("--seconds", type=_seconds, default=2, help="how long to run (default: 2)")
    parser.add_argument(
        "--threads",
        type=options.positive,
        metavar="N",
        help="threads in the pool (default: OMP_NUM_THREADS, or one for each core)",
    )
    parser.add_argument(
        "--callers",
        type=options.positive,
        default=1,
        metavar="N",
        help="threads that call the model at the same time (default: 1)",
    )
    parser.add_argument(
        "--top", type=options.positive, default=10, metavar="N", help="steps to list (default: 10)"
    )
    options.add_json(parser)


def _milliseconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def _events(call: Callable[[], Any], start_recording: Callable[[], None]) -> list[Any]:
    start_recording()
    try:
        call()
    finally:
        _core.profile(False, False, False)
    return _core.take_profile()


def _undivided_shares(call: Callable[[], Any], planned: list[str]) -> dict[str, float]:
    """Of all the work, the share that each step does in fewer tasks than there are threads."""
    runs = []
    for _ in range(_LEAST_RUNS):
        steps, divided = [], 0
        for subject, name, _thread, _start, duration in _events(call, _core.profile_tasks):
            if subject == "plan":  # which follows its sets of tasks
                steps.append((duration - divided, duration))
                divided = 0
            elif int(name) >= _core.thread_count():
                divided += duration
        runs.append(steps[: len(planned)])
    medians = np.median(runs, axis=0)
    shares: dict[str, float] = defaultdict(float)
    for name, (undivided, _) in zip(planned, medians):
        shares[name] += float(undivided / medians[:, 1].sum())
    return shares


def _steps(call: Callable[[], Any], planned: list[str], runs: int) -> list[dict[str, Any]]:
    """Slowest first, with equal steps together. A graph without a plan has operators as steps."""
    samples = defaultdict(list)
    for _ in range(runs):
        events = _events(call, lambda: _core.profile(not planned, bool(planned), False))
        durations = defaultdict(list)
        for name, event in zip(planned or [event[1] for event in events], events):
            durations[name].append(event[4] / 1e6)
        for name, own in durations.items():
            samples[name].append((len(own), sum(own)))
    steps: list[dict[str, Any]] = [
        {"step": name, "count": own[0][0], "ms": float(np.median([ms for _, ms in own]))}
        for name, own in samples.items()
    ]
    total = sum(step["ms"] for step in steps) or 1
    return sorted(({**s, "share": s["ms"] / total} for s in steps), key=lambda step: -step["ms"])


def _latencies(call: Callable[[], Any], end: float) -> list[float]:
    times = list[float]()
    while len(times) < _LEAST_RUNS or time.perf_counter() < end:
        times.append(_milliseconds(call))
    return times


def _serve(call: Callable[[], Any], seconds: float, callers: int) -> tuple[list[float], float]:
    """Every call's latency, and the calls a second."""
    start, is_over = time.perf_counter(), threading.Event()

    def keep_calling() -> list[float]:
        times = list[float]()
        while not is_over.is_set():
            times.append(_milliseconds(call))
        return times

    with ThreadPoolExecutor(callers) as pool:
        try:
            others = [pool.submit(keep_calling) for _ in range(callers - 1)]
            times = _latencies(call, start + seconds)
        finally:
            is_over.set()
        times += [ms for other in others for ms in other.result()]
    return times, len(times) / (time.perf_counter() - start)


def _measure(
    model: Model, types: dict[str, ArrayType], seconds: float, callers: int
) -> dict[str, Any]:
    fed = model.random_arrays(types)
    function, arrays = model.deployed(fed), model.arguments(fed)

    def call() -> None:
        function(arrays)

    first = _milliseconds(call)
    times, rate = _serve(call, seconds, callers)
    # The listing adds each step's result to its name.
    planned = [line.removeprefix("forward: ") for line in function.describe().splitlines()]
    steps = _steps(call, planned, min(len(times), _MOST_PROFILED_RUNS))
    is_shared = bool(planned and steps) and _core.thread_count() > 1
    undivided = _undivided_shares(call, planned) if is_shared else {}
    return {
        "first_ms": first,
        "runs": len(times),
        **dict(zip(("min_ms", "median_ms", "p90_ms"), np.percentile(times, (0, 50, 90)))),
        "calls_per_second": rate,
        "arena_bytes": function.statistics().arena_bytes,
        "undivided_share": sum(undivided.values()) if undivided else None,
        "steps": [{**step, "undivided_share": undivided.get(step["step"])} for step in steps],
    }


def run(arguments: argparse.Namespace) -> None:
    if arguments.threads:
        os.environ["OMP_NUM_THREADS"] = str(arguments.threads)  # read when the pool is first used
        if _core.thread_count() != arguments.threads:
            raise ValueError(
                f"cannot have {arguments.threads} threads, only {_core.thread_count()}"
            )
    model = Model.named_by(arguments)
    if model.files.params:
        model.require_parameters()
    given, is_assumed = model.given_types(arguments)
    types = model.variable_types(given)
    report = {
        "symbol": model.files.symbol,
        "params": model.files.params,
        "inputs": {name: types[name].shape for name in model.inputs},
        "is_shape_assumed": is_assumed,
        "threads": _core.thread_count(),
        "callers": arguments.callers,
        "simd": _core.simd_target(),
        **_measure(model, types, arguments.seconds, arguments.callers),
    }
    del report["steps"][arguments.top :]
    print_json(report) if arguments.json else _print(report)


def _print(report: dict[str, Any]) -> None:
    note = ", assumed: --shape gives another" if report["is_shape_assumed"] else ""
    median, least, high = (f"{report[f'{key}_ms']:.4g} ms" for key in ("median", "min", "p90"))
    callers, undivided = counted(report["callers"], "caller"), report["undivided_share"]
    too_few = f"is in fewer than {report['threads']} tasks"
    print_fields(
        {
            "Model": f"{report['symbol']}, with {report['params'] or 'random weights'}",
            "Inputs": [f"{name} {shape_text(s)}{note}" for name, s in report["inputs"].items()],
            "Machine": f"{counted(report['threads'], 'thread')}, {report['simd']}",
            "Latency": f"{median} median, {least} least, {high} at 90%; {report['runs']:,} runs",
            "Throughput": f"{report['calls_per_second']:,.1f} calls a second, from {callers}",
            "Undivided": [] if undivided is None else f"{undivided:.1%} of the work {too_few}",
            "First run": f"{report['first_ms']:.4g} ms, with planning",
            "Arena": bytes_text(report["arena_bytes"]) if report["arena_bytes"] else [],
        }
    )
    if report["steps"]:
        print()
        rows = [
            (f"{s['ms']:.3f}", f"{s['share']:.0%}", s["count"], s["step"]) for s in report["steps"]
        ]
        print_table([("ms", "share", "count", "slowest steps"), *rows], right=(0, 1, 2))
