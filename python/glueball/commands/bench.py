"""Time a model's inference, and list its slowest steps.

Inputs are random, and so are the weights of a symbol that has no params file. OMP_NUM_THREADS sets
the number of threads.
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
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
OMP_NUM_THREADS=1 glueball bench models/mobilenet --json"""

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
        "--top", type=options.positive, default=10, metavar="N", help="steps to list (default: 10)"
    )
    options.add_json(parser)


def _milliseconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def _steps(call: Callable[[], Any], listing: str, runs: int) -> list[dict[str, Any]]:
    """Slowest first, with equal steps together. A graph without a plan has operators as steps."""
    # The listing adds each step's result to its name.
    planned = [line.removeprefix("forward: ") for line in listing.splitlines()]
    samples = defaultdict(list)
    for _ in range(runs):
        _core.profile(not planned, bool(planned), False)
        try:
            call()
        finally:
            _core.profile(False, False, False)
        events = _core.take_profile()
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


def _measure(model: Model, types: dict[str, ArrayType], seconds: float) -> dict[str, Any]:
    fed = model.random_arrays(types)
    function, arrays = model.deployed(fed), model.arguments(fed)

    def call() -> None:
        function(arrays)

    first, times = _milliseconds(call), list[float]()
    end = time.perf_counter() + seconds
    while len(times) < _LEAST_RUNS or time.perf_counter() < end:
        times.append(_milliseconds(call))
    return {
        "first_ms": first,
        "runs": len(times),
        **dict(zip(("min_ms", "median_ms", "p90_ms"), np.percentile(times, (0, 50, 90)))),
        "arena_bytes": function.statistics().arena_bytes,
        "steps": _steps(call, function.describe(), min(len(times), _MOST_PROFILED_RUNS)),
    }


def run(arguments: argparse.Namespace) -> None:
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
        "simd": _core.simd_target(),
        **_measure(model, types, arguments.seconds),
    }
    del report["steps"][arguments.top :]
    print_json(report) if arguments.json else _print(report)


def _print(report: dict[str, Any]) -> None:
    note = ", assumed: --shape gives another" if report["is_shape_assumed"] else ""
    median, least, high = (f"{report[f'{key}_ms']:.4g} ms" for key in ("median", "min", "p90"))
    print_fields(
        {
            "Model": f"{report['symbol']}, with {report['params'] or 'random weights'}",
            "Inputs": [f"{name} {shape_text(s)}{note}" for name, s in report["inputs"].items()],
            "Machine": f"{counted(report['threads'], 'thread')}, {report['simd']}",
            "Latency": f"{median} median, {least} least, {high} at 90%; {report['runs']:,} runs",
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
