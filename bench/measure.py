"""Times the contenders of one case side by side."""

from __future__ import annotations

import json
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cases import Case
from workspace import Unavailable, Workspace

_GPU_TOLERANCE = 5e-2  # TF32 keeps 11 bits, and bfloat16 keeps 8


@dataclass
class Timing:
    rounds: list[float] = field(default_factory=list)  # the median seconds of each
    facts: dict[str, float] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)

    @property
    def spread(self) -> float:
        """Half the range of the middle rounds, relative to the median."""
        low, high = np.percentile(self.rounds, [25, 75])
        return float(high - low) / 2 / self.seconds


@dataclass
class Result:
    case: Case
    flops: int = 0
    fma_peak: float = 0
    timings: dict[str, Timing] = field(default_factory=dict)
    errors: dict[str, float] = field(default_factory=dict)  # from the first contender's output
    failures: dict[str, str] = field(default_factory=dict)


class Worker:
    """A contender's process. It is stopped between its rounds, so no idle thread of it spins."""

    def __init__(self, workspace: Workspace, case: Case, name: str) -> None:
        environment = case.contender(name).environment
        folder = workspace.model(case, as_onnx=environment in ("onnxruntime", "openvino"))
        if case.kind == "int8":
            workspace.quantize(case, case.contender(name), folder)
        self._log = workspace.root / f"{name}.log"
        output = workspace.root / "output.npy"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [workspace.python(environment), "-m", "worker", case.name, name, folder, output],
                env=workspace.variables(environment),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                preexec_fn=os.setpgrp,  # so that signals reach a loader's workers too
            )
        self.first_reply = self._read_reply()
        self.output = np.load(output)

    def time_round(self, seconds: float) -> dict[str, Any]:
        os.killpg(self._process.pid, signal.SIGCONT)
        print(seconds, file=self._process.stdin, flush=True)
        return self._read_reply()

    def close(self) -> None:
        if self._process.returncode is None:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()

    def _read_reply(self) -> dict[str, Any]:
        line = self._process.stdout.readline()
        if not line:
            self.close()
            raise Unavailable(self._log.read_text().strip().rpartition("\n")[2] or "it crashed")
        os.killpg(self._process.pid, signal.SIGSTOP)
        return json.loads(line)


@contextmanager
def _busy_core() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
        try:
            yield
        finally:
            spinner.kill()


def check_agreement(case: Case, output: np.ndarray, reference: np.ndarray) -> float:
    """The relative L2 error, if the case allows it."""
    if output.shape != reference.shape:
        raise Unavailable(f"it gave {output.size} values, and Glueball {reference.size}")
    error, size = np.linalg.norm(output - reference), np.linalg.norm(reference)
    tolerance = _GPU_TOLERANCE if case.on_gpu else case.tolerance
    if not error <= tolerance * size:
        raise Unavailable(f"its output differs from Glueball's by {error / size:.1e}")
    return float(error / size) if size else 0.0


def measure(
    workspace: Workspace, case: Case, names: list[str], rounds: int, round_seconds: float
) -> Result:
    """`names` starts with the contender whose output the others must match."""
    result = Result(case)
    if case.has_model:
        passes = 3 if case.is_training else 1
        result.flops = passes * int((workspace.model(case) / "flops").read_text())

    with ExitStack() as cleanup:
        workers: dict[str, Worker] = {}
        for name in names:
            try:
                worker = Worker(workspace, case, name)
                cleanup.callback(worker.close)
                reference = workers.get(names[0], worker).output
                result.errors[name] = check_agreement(case, worker.output, reference)
                workers[name] = worker
            except Unavailable as reason:
                if not workers:
                    raise
                result.failures[name] = str(reason)

        if case.with_busy_core:
            cleanup.enter_context(_busy_core())
        for _ in range(rounds):
            for name, worker in workers.items():
                if case.kind == "first_result":  # only a new process is cold
                    fresh = Worker(workspace, case, name)
                    fresh.close()
                    reply = fresh.first_reply
                else:
                    reply = worker.time_round(round_seconds)
                timing = result.timings.setdefault(name, Timing())
                timing.rounds.append(reply.pop("seconds"))
                timing.facts = reply
    return result
