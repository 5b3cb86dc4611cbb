"""Time operators beside PyTorch and MXNet. docs/performance.md gives the method."""

from __future__ import annotations

import argparse
import os
import pickle
import signal
import statistics
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from operator_rows import EMBEDDING, ROWS
from workspace import BENCH, Unavailable, Workspace

TESTS = BENCH.parent / "tests"
PEERS = ["torch", "mxnet"]
_TOLERANCE = 2e-3  # of the relative L2 error; float16 keeps 11 bits


class Worker:
    """A library's process. It is stopped between its turns, so no idle thread of it spins."""

    def __init__(self, python: Path, library: str, variables: dict[str, str]) -> None:
        self._command = [python, "-m", "operator_worker", library]
        # The tests come first, since their package has this file's name.
        paths = [TESTS / "python", TESTS / "mxnet", variables["PYTHONPATH"]]
        self._variables = {**variables, "PYTHONPATH": os.pathsep.join(map(str, paths))}
        if library == "torch":  # two of its threads that wake on one core wait for each other
            self._variables["OMP_PROC_BIND"] = "true"
        self._start()

    def ask(self, *request: Any) -> Any:
        self._process.send_signal(signal.SIGCONT)
        pickle.dump(request, self._process.stdin)
        self._process.stdin.flush()
        try:
            error, reply = pickle.load(self._process.stdout)
        except EOFError:
            self.close()
            self._start()
            raise Unavailable("it crashed") from None
        self._process.send_signal(signal.SIGSTOP)
        if error:
            raise Unavailable(error[:100])
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            self._command,
            env=self._variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )


def check_agreement(results: list[list[float]], expected: list[list[float]]) -> None:
    if list(map(len, results)) != list(map(len, expected)):
        raise Unavailable("its results have other sizes than Glueball's")
    for result, own in zip(results, expected):
        error = np.linalg.norm(np.subtract(result, own)) / (np.linalg.norm(own) or 1)
        if not error <= _TOLERANCE:
            raise Unavailable(f"its results differ from Glueball's by {error:.1e}")


def compare(
    workers: dict[str, Worker], start: tuple[Any, ...], rounds: int, round_seconds: float
) -> tuple[dict[str, float], list[str]]:
    """The seconds of each library's fastest round, and why any was left out."""
    expected = workers["glueball"].ask(*start)
    seconds, notes = {"glueball": np.inf}, []
    for name in [name for name in workers if name != "glueball"]:
        try:
            check_agreement(workers[name].ask(*start), expected)
            seconds[name] = np.inf
        except Unavailable as reason:
            notes.append(f"{name}: {reason}")
    for _ in range(rounds):
        for name, best in seconds.items():
            if not 10 * min(seconds.values()) < best < np.inf:  # far behind, and slow to time
                seconds[name] = min(best, workers[name].ask("time", round_seconds))
    return seconds, notes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench operators", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", help="only those whose names contain one of these")
    add("--table", action="store_true", help="sweep the operator table, beside MXNet alone")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, help="default: all")
    add("--baseline", type=Path, help="another built checkout of Glueball to compare with")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: all cores")
    add("--rounds", type=int, default=2, help="default: %(default)s")
    add("--round-seconds", type=float, default=0.01, help="default: %(default)s")
    return parser.parse_args()


def run(arguments: argparse.Namespace, workers: dict[str, Worker]) -> int:
    offered = workers["glueball"].ask("table_names") if arguments.table else [*ROWS, EMBEDDING]
    names = [name for name in offered if any(part in name for part in arguments.rows or [""])]
    if not names:
        sys.exit(f"No row matches. There are: {'; '.join(offered)}")
    print(f"{arguments.threads} threads. Milliseconds, and the speed-up over the faster peer")
    print(f"{'':<52}{''.join(f'{name:>10}' for name in workers)}")

    ratios: dict[str, float] = {}
    for name in names:
        try:
            start: tuple[Any, ...] = "start_everyday", name
            if arguments.table:
                start = "start_table", name, workers["glueball"].ask("enlarge", name)
                if not start[2]:
                    raise Unavailable("its settings fix its shapes")
            seconds, notes = compare(workers, start, arguments.rounds, arguments.round_seconds)
        except Unavailable as reason:
            print(f"{name:<52}left out: {reason}", flush=True)
            continue
        cells = [f"{seconds[key] * 1e3:10.3f}" if key in seconds else " " * 10 for key in workers]
        if peers := [seconds[peer] for peer in PEERS if peer in seconds]:
            ratios[name] = min(peers) / seconds["glueball"]
            cells.append(f"{ratios[name]:8.2f}x")
        print(f"{name:<52}{''.join(cells)}", *notes, sep="  ", flush=True)

    if ratios:
        lowest = ", ".join(f"{n} {ratios[n]:.2f}" for n in sorted(ratios, key=ratios.get)[:10])
        mean = statistics.geometric_mean(ratios.values())
        print(f"\nGeometric mean of {len(ratios)} rows: {mean:.2f}x. Lowest: {lowest}")
    return 0


def main() -> int:
    arguments = parse_arguments()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    baseline = arguments.baseline and arguments.baseline.resolve()
    workspace = Workspace(arguments.threads, Path(), baseline)
    peers = [peer for peer in arguments.peers if peer == "mxnet" or not arguments.table]
    with ExitStack() as cleanup:
        workers = {}
        for name in ["glueball", *(["baseline"] if baseline else []), *peers]:
            environment = "mxnet-tests" if arguments.table and name == "mxnet" else name
            worker = Worker(workspace.python(environment), name, workspace.variables(environment))
            workers[name] = cleanup.enter_context(closing(worker))
        return run(arguments, workers)


if __name__ == "__main__":
    sys.exit(main())
