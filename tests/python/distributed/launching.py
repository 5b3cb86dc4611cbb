"""Runs a module of this package as an MPI job."""

import os
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
MPIEXEC = Path(sys.executable).with_name("mpiexec")
RANKS = int(os.environ.get("GLUEBALL_TEST_RANKS", 2))


def run(command, timeout=60, **variables):
    """Returns the exit status, and all that was printed."""
    environment = {
        **os.environ,
        "PYTHONPATH": f"{ROOT / 'python'}{os.pathsep}{ROOT / 'tests/python'}",
        "OPENBLAS_NUM_THREADS": "1",
        **variables,
    }
    environment.pop("OMP_NUM_THREADS", None)
    with subprocess.Popen(
        list(map(str, command)),
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGTERM)  # which a launcher passes on
            raise AssertionError(f"the job hangs:\n{process.communicate()[0]}") from None
    return process.returncode, output


def launch(module, *arguments, launcher=(MPIEXEC, "-n", RANKS), **options):
    return run([*launcher, sys.executable, "-m", f"distributed.{module}", *arguments], **options)
