"""Apache MXNet in a process of its own. It reads the names of cases, and writes their outcomes."""

import contextlib
import gc
import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import mxnet as mx
from outcomes import Refusal, all_comparisons, outcome_of

SECONDS_FOR_A_CASE = 30
CASES_IN_A_FORK = 50


class Oracle:
    """Starts on all the given cases, so that MXNet works while Glueball does."""

    def __init__(self, python, names):
        settings = {
            "PYTHONPATH": str(Path(__file__).parents[1] / "python"),
            "PYTHONWARNINGS": "ignore",
            "MXNET_ENGINE_TYPE": "NaiveEngine",  # errors come at the call
            "MXNET_STORAGE_FALLBACK_LOG_VERBOSE": "0",
            "MALLOC_PERTURB_": "165",  # memory that MXNet leaves unwritten is the same in each run
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._outcomes = {}
        with tempfile.TemporaryFile() as requests:
            pickle.dump(names, requests)
            requests.seek(0)
            self._process = subprocess.Popen(
                [python, __file__],
                stdin=requests,
                stdout=subprocess.PIPE,
                env=os.environ | settings,
            )

    def outcome(self, name):
        while name not in self._outcomes:
            self._outcomes.update(pickle.load(self._process.stdout))
        return self._outcomes.pop(name)

    def close(self):
        self._process.kill()
        self._process.communicate()


def in_a_fork(cases):
    """The outcomes of the cases, up to one that ends the process."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            with open(writer, "wb") as pipe:
                for case in cases:
                    signal.alarm(SECONDS_FOR_A_CASE)
                    pipe.write(pickle.dumps(outcome_of(case)))
                    pipe.flush()
        finally:
            os._exit(0)
    os.close(writer)
    outcomes = []
    with open(reader, "rb") as pipe, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            outcomes.append(pickle.load(pipe))
    os.waitpid(child, 0)
    return outcomes


def serve():
    """MXNet aborts, hangs or spoils its heap on some cases, so they run in forks, a few in each."""
    assert hasattr(mx.base, "_LIB"), f"expected Apache MXNet, got {mx.__file__}"
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cases = all_comparisons()
    gc.freeze()  # or each fork's collector would copy every page
    names = pickle.load(sys.stdin.buffer)
    while names:
        # Only a case that ends a fresh process is to blame for it.
        outcomes = in_a_fork([cases[name] for name in names[:CASES_IN_A_FORK]])
        outcomes = outcomes or [Refusal("the process ended")]
        pickle.dump(dict(zip(names, outcomes)), sys.stdout.buffer)
        sys.stdout.buffer.flush()
        del names[: len(outcomes)]


if __name__ == "__main__":
    serve()
