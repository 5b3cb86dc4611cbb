"""Time published projects on Glueball and on MXNet 1.9.1. docs/libraries.md gives the method."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

import report
from cases import LIBRARY_CASES
from measure import Result, measure
from workspace import BENCH, Unavailable, Workspace

SUITE = BENCH.parent / "tests" / "libraries"


class LibraryWorkspace(Workspace):
    """Both contenders use the tests' environment for MXNet, where Glueball is put first."""

    def __init__(self, threads: int) -> None:
        super().__init__(threads, published_models=Path(), baseline=None)
        subprocess.run([SUITE / "install", "mxnet"], check=True)

    def python(self, environment: str) -> Path:
        return BENCH.parent / "build/libraries-mxnet/bin/python"

    def variables(self, environment: str) -> dict[str, str]:
        variables = super().variables(environment)
        path = os.pathsep.join([variables["PYTHONPATH"], str(SUITE)])
        return {**variables, "PYTHONPATH": path, "MPLBACKEND": "Agg"}


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench libraries", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", help="only cases whose names contain one of these, such as d2l/")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    add("--rounds", type=int, default=3, help="default: %(default)s")
    add("--round-seconds", type=float, default=0.25, help="default: %(default)s")
    arguments = parser.parse_args()
    cases = [c for c in LIBRARY_CASES if any(part in c.name for part in arguments.cases or [""])]
    if not cases:
        sys.exit(f"No case matches. There are: {', '.join(case.name for case in LIBRARY_CASES)}")
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    workspace = LibraryWorkspace(arguments.threads)
    print(f"{arguments.threads} threads\nColumns: median, spread, speed-up, peak memory\n")

    results: list[Result] = []
    names = ["glueball", "mxnet"]
    for case in cases:
        try:
            results.append(
                measure(workspace, case, names, arguments.rounds, arguments.round_seconds)
            )
            print(report.details(results[-1]), flush=True)
        except Unavailable as reason:
            print(f"{case.name}\n  left out: {reason}", flush=True)
    print(f"\n{report.comparison(results, 'mxnet')}")
    return 0 if len(results) == len(cases) and not any(r.failures for r in results) else 1


if __name__ == "__main__":
    sys.exit(main())
