"""Times ResNet-18's training step on one and two ranks, each on one core, beside PyTorch's DDP.

Every rank has a batch of its own, so two ranks that lose nothing are twice as fast as one.
A machine's speed drifts, so one job takes turns at each mode, and a speed-up is the median over
its rounds.
"""

from __future__ import annotations

import argparse
import atexit
import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from cases import CASES_BY_NAME, Case
from measure import check_agreement
from workspace import Workspace

CASE = CASES_BY_NAME["train/resnet18"]
WARM_UP_STEPS = 3
LEAST_SPEED_UP = 1.8
MACHINES = 64
BACKWARD_SHARE = 2 / 3  # of the arithmetic: two products for each of the forward pass


FRAMEWORKS = {"glueball": "Glueball", "torch": "PyTorch DDP with Gloo"}
ALONE, TOGETHER, APART = MODES = ("1 rank", "2 ranks", "2 ranks that exchange nothing")
Rounds = dict[str, np.ndarray]  # for each mode, the mean seconds of a step in each round
# A workload of one rank's own, one that the ranks share, and a barrier.
Started = tuple[Any, Any, Callable[[], Any]]


def start_glueball(case: Case, rank: int, model: Path, scratch: Path) -> Started:
    import mxnet as mx
    from peers.mxnet_peer import training

    store = mx.kv.create("dist_sync")
    return training(case, "hybrid", model), training(case, "hybrid", model, store), store._barrier


def start_torch(case: Case, rank: int, model: Path, scratch: Path) -> Started:
    from torch import distributed

    from peers.torch_peer import training

    own = training(case, "channels_last", model)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", (scratch / "meeting").as_uri(), world_size=2, rank=rank)
    atexit.register(distributed.destroy_process_group)
    return own, training(case, "channels_last", model), distributed.barrier


def run_rank(case: Case, framework: str, model: str, scratch: str, rounds: int, steps: int) -> None:
    rank = int(os.environ["PMI_RANK"])
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    start = start_glueball if framework == "glueball" else start_torch
    own, shared, barrier = start(case, rank, Path(model), Path(scratch))
    losses = [[float(w.to_numpy(w.run())) for _ in range(WARM_UP_STEPS)] for w in (own, shared)]
    seconds: dict[str, list[float]] = {mode: [] for mode in MODES}
    barrier()
    for mode in MODES * rounds:
        began = time.perf_counter()
        for _ in range(0 if mode == ALONE and rank > 0 else steps):
            (shared if mode == TOGETHER else own).run()
        barrier()
        seconds[mode].append((time.perf_counter() - began) / steps)
    if rank == 0:
        Path(scratch, "result.json").write_text(json.dumps([seconds, losses]))


def time_job(workspace: Workspace, framework: str, options: list[str]) -> tuple[Rounds, np.ndarray]:
    """Also returns the first losses of each workload."""
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", "2"]
    with tempfile.TemporaryDirectory() as scratch:
        script = [workspace.python(framework), __file__, *options]
        command = [*launcher, *script, "--rank", framework, workspace.model(CASE), scratch]
        subprocess.run(command, env=workspace.variables(framework), check=True)
        seconds, losses = json.loads(Path(scratch, "result.json").read_text())
    return {mode: np.array(times) for mode, times in seconds.items()}, np.array(losses)


def gradient_bytes(model: Path) -> int:
    with np.load(model / "weights.npz") as weights:
        return sum(weights[name].nbytes for name in weights if name.startswith("arg:"))


def print_estimate(compute: float, exchange: float, size: int) -> None:
    sent = 2 * size * (MACHINES - 1) / MACHINES
    print(
        f"\nEstimate for {MACHINES} machines, from {compute * 1e3:.0f} ms of compute, "
        f"{exchange * 1e3:.0f} ms of copying and adding, and {size / 1e6:.1f} MB of gradients "
        f"({sent / 1e6:.0f} MB each way) in a step\n"
    )
    print("| Network | On the wire | Speed-up with no overlap | With all of backward overlapped |")
    print("|---|---|---|---|")
    for gigabits in (1, 10, 25, 100):
        wire = sent * 8 / (gigabits * 1e9)
        least, most = (
            MACHINES * compute / (compute + exchange + max(wire - hidden, 0))
            for hidden in (0, BACKWARD_SHARE * compute)
        )
        print(f"| {gigabits} Gbit/s | {wire * 1e3:.0f} ms | {least:.0f}x | {most:.0f}x |")


def report(results: dict[str, Rounds], batch_size: int, size: int) -> None:
    print("| Framework | Mode | Step | Images a second | Speed-up | Its quartiles |")
    print("|---|---|---|---|---|---|")
    for framework, rounds in results.items():
        for mode, times in rounds.items():
            ranks, step = 1 if mode == ALONE else 2, np.median(times)
            low, middle, high = np.percentile(ranks * rounds[ALONE] / times, [25, 50, 75])
            print(
                f"| {FRAMEWORKS[framework]} | {mode} | {step * 1e3:.0f} ms | "
                f"{ranks * batch_size / step:.0f} | {middle:.2f}x | {low:.2f} to {high:.2f} |"
            )
    ours = results["glueball"]
    print(f"\nThe aim for Glueball's 2 ranks is {LEAST_SPEED_UP}x.")
    if "torch" in results:
        lead = np.median(results["torch"][TOGETHER]) / np.median(ours[TOGETHER])
        print(f"They are {lead:.2f}x as fast as PyTorch's (aim 1).")
    exchange = np.median(ours[TOGETHER] - ours[APART])
    print_estimate(float(np.median(ours[ALONE])), max(float(exchange), 0), size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15, help="turns at each mode")
    parser.add_argument("--steps", type=int, default=2, help="steps in a turn")
    parser.add_argument("--batch-size", type=int, default=CASE.shape[0], help="of each rank")
    parser.add_argument("--no-peer", action="store_true", help="leave PyTorch out")
    parser.add_argument("--rank", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank:
        case = dataclasses.replace(CASE, shape=(arguments.batch_size, *CASE.shape[1:]))
        run_rank(case, *arguments.rank, arguments.rounds, arguments.steps)
        return
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("This needs two cores.")

    workspace = Workspace(threads=1, published_models=Path(), baseline=None)
    results, losses = {}, []
    for framework in ["glueball"] if arguments.no_peer else FRAMEWORKS:
        results[framework], first_losses = time_job(workspace, framework, sys.argv[1:])
        losses += list(first_losses)
    for each in losses:  # the ranks' batches are equal, so the mean gradient is that of one
        check_agreement(CASE, each, losses[0])
    report(results, arguments.batch_size, gradient_bytes(workspace.model(CASE)))
    if "torch" in results:
        print(f"\ntorch {workspace.version('torch')}")


if __name__ == "__main__":
    main()
