"""Times ResNet-18's training step on one and two ranks, each on one core, beside PyTorch's DDP.

Every rank has a batch of its own, so two ranks that lose nothing are twice as fast as one.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cases import CASES_BY_NAME
from measure import check_agreement
from workspace import Workspace

CASE = CASES_BY_NAME["train/resnet18"]
WARM_UP_STEPS = 3
LEAST_SPEED_UP = 1.8
MACHINES = 64
BACKWARD_SHARE = 2 / 3  # of the arithmetic: two products for each of the forward pass


class Setup(NamedTuple):
    environment: str
    ranks: int
    is_joined: bool


SETUPS = {
    "Glueball, 1 rank": Setup("glueball", 1, False),
    "Glueball, 2 ranks": Setup("glueball", 2, True),
    "Glueball, 2 ranks that exchange nothing": Setup("glueball", 2, False),
    "PyTorch, 1 rank": Setup("torch", 1, False),
    "PyTorch DDP with Gloo, 2 ranks": Setup("torch", 2, True),
}


def workload_for(setup: Setup, rank: int, model: Path, scratch: Path) -> Any:
    if setup.environment == "glueball":
        import mxnet as mx
        from peers import mxnet_peer

        store = mx.kv.create("dist_sync") if setup.is_joined else None
        return mxnet_peer.training(CASE, "hybrid", model, store)

    import torch

    from peers import torch_peer

    if setup.is_joined:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        meeting = (scratch / "meeting").as_uri()
        torch.distributed.init_process_group("gloo", meeting, world_size=setup.ranks, rank=rank)
    return torch_peer.training(CASE, "channels_last", model)


def run_rank(name: str, model: str, scratch: str, steps: str) -> None:
    rank = int(os.environ["PMI_RANK"])
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    workload = workload_for(SETUPS[name], rank, Path(model), Path(scratch))
    losses = [float(workload.to_numpy(workload.run())) for _ in range(WARM_UP_STEPS)]
    start = time.perf_counter()
    for _ in range(int(steps)):
        workload.run()
    seconds = (time.perf_counter() - start) / int(steps)
    Path(scratch, f"{rank}.json").write_text(json.dumps({"seconds": seconds, "losses": losses}))


def time_job(workspace: Workspace, name: str, steps: int) -> tuple[float, np.ndarray]:
    """The slowest rank's mean seconds for a step, and the first losses."""
    setup = SETUPS[name]
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", str(setup.ranks)]
    with tempfile.TemporaryDirectory() as scratch:
        rank = [workspace.python(setup.environment), __file__, "--rank"]
        command = [*launcher, *rank, name, workspace.model(CASE), scratch, str(steps)]
        subprocess.run(command, env=workspace.variables(setup.environment), check=True)
        replies = [json.loads(file.read_text()) for file in Path(scratch).glob("*.json")]
    return max(reply["seconds"] for reply in replies), np.array(replies[0]["losses"])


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


def report(rounds: dict[str, list[float]], size: int) -> None:
    one, two, apart, torch_one, torch_two = medians = [*map(statistics.median, rounds.values())]
    print("| Set-up | Step | Range of rounds | Images a second |\n|---|---|---|---|")
    for (name, times), seconds in zip(rounds.items(), medians):
        rate = SETUPS[name].ranks * CASE.shape[0] / seconds
        spread = f"{min(times) * 1e3:.0f} to {max(times) * 1e3:.0f} ms"
        print(f"| {name} | {seconds * 1e3:.0f} ms | {spread} | {rate:.0f} |")
    print(
        f"\n2 ranks against 1: Glueball {2 * one / two:.2f}x (aim {LEAST_SPEED_UP}; this machine "
        f"allows {2 * one / apart:.2f}x), PyTorch {2 * torch_one / torch_two:.2f}x"
    )
    print(f"Glueball against PyTorch, on 2 ranks: {torch_two / two:.2f}x (aim 1)")
    print_estimate(one, max(two - apart, 0), size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="times that each job is started")
    parser.add_argument("--steps", type=int, default=10, help="steps timed in each round")
    parser.add_argument("--rank", nargs=4, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.rank:
        run_rank(*arguments.rank)
        return
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("This needs two cores.")

    workspace = Workspace(threads=1, published_models=Path(), baseline=None)
    rounds: dict[str, list[float]] = {name: [] for name in SETUPS}
    reference = None
    for _ in range(arguments.rounds):
        for name, times in rounds.items():
            seconds, losses = time_job(workspace, name, arguments.steps)
            # The ranks' batches are equal, so that every set-up must give the same losses.
            reference = losses if reference is None else reference
            check_agreement(CASE, losses, reference)
            times.append(seconds)
    report(rounds, gradient_bytes(workspace.model(CASE)))
    print(f"\ntorch {workspace.version('torch')}")


if __name__ == "__main__":
    main()
