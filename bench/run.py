"""Compare Glueball's speed with that of other frameworks. docs/performance.md gives the method."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import report
from cases import CASES, CONTENDERS, CONTENDERS_BY_KIND, Case
from measure import Result, measure
from workspace import BENCH, REQUIREMENTS, Unavailable, Workspace


def parse_arguments(command: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog=command, description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="only cases whose names contain one of these, such as train/")
    add("--peers", nargs="*", choices=CONTENDERS, metavar="PEER", help="only these: %(choices)s")
    add("--baseline", type=Path, help="another built checkout of Glueball to compare with")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    add("--rounds", type=int, default=7, help="default: %(default)s")
    add("--round-seconds", type=float, default=0.25, help="default: %(default)s")
    add("--models", type=Path, default=BENCH.parents[1] / "shared/models", help="published models")
    add("--chart", type=Path, help="write an SVG chart here")
    arguments = parser.parse_args()
    if arguments.baseline and not any(arguments.baseline.glob("python/mxnet/_core*.so")):
        parser.error(f"{arguments.baseline} is not a built checkout: run ./dev build there")
    return arguments


def main(command: str, offered: Sequence[Case], summary: Callable[[list[Result]], str]) -> int:
    arguments = parse_arguments(command)
    cases = [c for c in offered if any(part in c.name for part in arguments.cases or [""])]
    if not cases:
        sys.exit(f"No case matches. There are: {', '.join(case.name for case in offered)}")
    # Some frameworks size their pools by the cores that they may use, and by nothing else.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    baseline = arguments.baseline and arguments.baseline.resolve()
    workspace = Workspace(arguments.threads, arguments.models.resolve(), baseline)
    fma_peak = workspace.fma_peak()
    print(f"{arguments.threads} threads, FMA peak {fma_peak / 1e9:.0f} GFLOP/s")
    print("Columns: median, spread, Glueball's speed-up, peak memory above the import's\n")

    ours = ["glueball", "glueball-float32"]
    peers = CONTENDERS if arguments.peers is None else [*ours, *arguments.peers]
    results: list[Result] = []
    for case in cases:
        names = [name for name in case.contenders or CONTENDERS_BY_KIND[case.kind] if name in peers]
        names += ["baseline"] if baseline else []
        try:
            results.append(
                measure(workspace, case, names, arguments.rounds, arguments.round_seconds)
            )
            results[-1].fma_peak = fma_peak
            print(report.details(results[-1]), flush=True)
        except Unavailable as reason:
            print(f"{case.name}\n  left out: {reason}", flush=True)

    print(f"\n{summary(results)}\n")
    used = {CONTENDERS[name].environment for result in results for name in result.timings}
    print(", ".join(f"{name} {workspace.version(name)}" for name in REQUIREMENTS if name in used))
    if arguments.chart:
        arguments.chart.write_text(report.chart(results))
    return 0 if results else 1


if __name__ == "__main__":
    sys.exit(main("./dev bench", CASES, report.summary))
