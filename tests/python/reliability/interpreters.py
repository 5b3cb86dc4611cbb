"""Runs a function in an interpreter of its own. The function imports all that it uses."""

import contextlib
import inspect
import os
import signal
import subprocess
import sys
import textwrap

PATIENCE = 120  # seconds before a process counts as hung


@contextlib.contextmanager
def started(function, *arguments):
    """Gives the process, which leads a group of its own as if a shell had started it."""
    source = f"{textwrap.dedent(inspect.getsource(function))}\n{function.__name__}(*{arguments!r})"
    settings = {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OMP_NUM_THREADS": "2",
        "OPENBLAS_NUM_THREADS": "2",
    }
    with subprocess.Popen(
        [sys.executable, "-u", "-W", "ignore::DeprecationWarning", "-c", source],
        env=os.environ | settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def run(function, *arguments):
    """Returns what it prints, once it and all its children have ended without complaint."""
    with started(function, *arguments) as process:
        output, errors = process.communicate(timeout=PATIENCE)
    assert (process.returncode, errors) == (0, "")
    return output
