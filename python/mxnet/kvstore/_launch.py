"""Finds out whether this process is one of several, and refuses a launch that has gone wrong."""

from __future__ import annotations

import functools
import os
from typing import TYPE_CHECKING

from ..base import MXNetError

if TYPE_CHECKING:
    from ._mpi.job import Job

# Slurm's comes last, since mpiexec inside an allocation starts its own helpers with srun.
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_DMLC_VARIABLES = ("DMLC_ROLE", "DMLC_NUM_WORKER", "DMLC_NUM_SERVER", "DMLC_PS_ROOT_URI")
_INSTALL = "pip install 'glueball[distributed]', and mpich too unless the cluster has an MPI"


def _world_size() -> int:
    """The number of processes that MPI sees, if that is as many as were launched."""
    variable = next((name for name in _SIZE_VARIABLES if name in os.environ), None)
    launched = int(os.environ[variable]) if variable else None
    if launched == 1:
        return 1
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:  # the second means that it found no MPI library
        if launched is None:
            return 1
        raise MXNetError(
            f"{launched} processes were launched ({variable}), but MPI cannot be loaded: "
            f"{error}. Run {_INSTALL}"
        ) from error
    if not MPI.Is_initialized():
        MPI.Init_thread()
    size = MPI.COMM_WORLD.size
    if launched not in (None, size):
        raise MXNetError(
            f"{launched} processes were launched ({variable}), but mpi4py's "
            f"{MPI.get_vendor()[0]} sees {size}. Use the mpiexec of that library, or give srun "
            "the --mpi option that it needs, such as pmi2 for MPICH or pmix for Open MPI"
        )
    return size


def _check_dmlc_variables(size: int) -> None:
    found = [name for name in _DMLC_VARIABLES if name in os.environ]
    fits = (
        size > 1
        and os.environ.get("DMLC_ROLE", "worker") == "worker"
        and os.environ.get("DMLC_NUM_WORKER", str(size)) == str(size)
    )
    if found and not fits:
        settings = ", ".join(f"{name}={os.environ[name]}" for name in found)
        raise MXNetError(
            f"the environment has {settings}, as MXNet's launch.py sets them, but Glueball trains "
            f"on MPI, which has started {size} here, and needs no servers or scheduler. Unset the "
            "DMLC_* variables, and start the workers with `mpiexec -n WORKERS python SCRIPT`"
        )


@functools.cache
def current_job() -> Job | None:
    """Joins the other workers, if there are any."""
    size = _world_size()
    _check_dmlc_variables(size)
    if size == 1:
        return None
    from ._mpi.job import Job

    return Job()
