"""Compare Glueball's speed on a GPU with PyTorch's. docs/gpu.md gives the method."""

from __future__ import annotations

import argparse
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import report
from cases import GPU_CASES, GPU_CONTENDERS
from measure import Result, measure
from workspace import Unavailable, Workspace

_DESCRIBE_GPU = "import mxnet as mx; print(mx._core.gpu_status()); exit(not mx.context.num_gpus())"


class GpuWorkspace(Workspace):
    def python(self, environment: str) -> Path:
        """A GPU machine often has PyTorch already, and may have no way to install it."""
        if environment == "torch" and importlib.util.find_spec("torch"):
            return Path(sys.executable)
        return super().python(environment)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench gpu", description=__doc__)
    parser.add_argument("cases", nargs="*", help="only cases whose names contain one of these")
    parser.add_argument("--rounds", type=int, default=7, help="default: %(default)s")
    parser.add_argument("--round-seconds", type=float, default=0.25, help="default: %(default)s")
    arguments = parser.parse_args()
    cases = [c for c in GPU_CASES if any(part in c.name for part in arguments.cases or [""])]
    if not cases:
        sys.exit(f"No case matches. There are: {', '.join(case.name for case in GPU_CASES)}")

    workspace = GpuWorkspace(len(os.sched_getaffinity(0)), Path(), None)
    if subprocess.call([sys.executable, "-c", _DESCRIBE_GPU], env=workspace.variables("glueball")):
        return 1
    print(f"PyTorch {workspace.version('torch')}")
    print("Columns: median, spread, Glueball's speed-up, memory taken from the GPU\n")
    results: list[Result] = []
    for case in cases:
        try:
            results.append(
                measure(
                    workspace, case, [*GPU_CONTENDERS], arguments.rounds, arguments.round_seconds
                )
            )
            print(report.details(results[-1]), flush=True)
        except Unavailable as reason:
            print(f"{case.name}\n  left out: {reason}", flush=True)
    print(f"\n{report.summary(results)}")
    return 0 if len(results) == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
