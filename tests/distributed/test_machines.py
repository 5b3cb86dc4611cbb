"""Jobs whose ranks talk over TCP."""

import re
import sys
import threading
import time

import pytest

from distributed.launching import ROOT, launch, run

DATA = "/usr/share/datasets/fashion-mnist"


@pytest.mark.parametrize("kind", ["dist_sync", "dist_async"])
def test_the_example_trains(machines, mpiexec, tmp_path, kind):
    example = [sys.executable, ROOT / "examples/fashion_mnist.py", "--data", DATA]
    options = ["--epochs", 1, "--output", tmp_path, "--kvstore", kind]
    status, output = run([*mpiexec, *example, *options], timeout=280)
    print(output)
    assert status == 0
    assert float(re.search(r"symbol.json: test accuracy ([\d.]+)%", output)[1]) > 85
    steps, bytes_of_weights = 60000 // 2 // 64, 4 * 200_000
    assert all(machine.bytes_received() > steps * bytes_of_weights / 2 for machine in machines)


def test_training_matches_one_process(mpiexec, tmp_path):
    status, output = launch("worker", tmp_path, "checks_training", launcher=mpiexec, timeout=280)
    assert status == 0, output


def test_a_cut_cable_ends_the_job(machines, mpiexec):
    def unplug_once_training():
        while machines[1].bytes_received() < 1 << 20:
            time.sleep(0.2)
        machines[1].unplug()

    threading.Thread(target=unplug_once_training, daemon=True).start()
    status, output = launch("failing", "dist_sync", "goes on", launcher=mpiexec)
    assert status != 0
    assert "has been silent for 20 s" in output
    deadline = time.monotonic() + 30
    while machines[1].runs_python():
        assert time.monotonic() < deadline, "the rank that was cut off is still running"
        time.sleep(0.2)


def test_training_under_slurm(srun, tmp_path):
    status, output = launch("worker", tmp_path, "checks_training", launcher=[*srun, "--mpi=pmi2"])
    assert status == 0, output


@pytest.mark.parametrize(
    ("option", "fault", "message"),
    [
        ("--mpi=none", "goes on", "2 processes were launched (SLURM_STEP_NUM_TASKS)"),
        ("--mpi=pmi2", "raises", "rank 1 raised ZeroDivisionError"),
        ("--mpi=pmi2", "is killed", "task 1: Killed"),
    ],
)
def test_failures_under_slurm(srun, option, fault, message):
    status, output = launch("failing", "dist_sync", fault, launcher=[*srun, option])
    assert status != 0
    assert message in output
