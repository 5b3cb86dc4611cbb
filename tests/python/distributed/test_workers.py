"""Real MPI jobs. Starting one is slow, so all the checks that can share a job do."""

import sys

import numpy as np
import pytest

import mxnet as mx
from distributed import models
from distributed.launching import RANKS, launch, run
from distributed.worker import checks_in
from mxnet import gluon

MODULES = ("checks_stores", "checks_training", "checks_nccl")
CHECKS = [name for module in MODULES for name in checks_in(module)]
LAST = RANKS - 1
CREATE = "import mxnet as mx; print('workers:', mx.kv.create('dist_sync').num_workers)"
WITHOUT_MPI = "import sys; sys.modules['mpi4py'] = None; "


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return launch("worker", tmp_path_factory.mktemp("job"), *MODULES, timeout=280)


@pytest.mark.parametrize("name", CHECKS)
def test_on_every_rank(job, name):
    assert f"passed {name}." in job[1], job[1]


def test_the_job_ends_cleanly(job):
    assert job[0] == 0
    assert job[1].endswith(f"passed {CHECKS[-1]}.\n")


@pytest.mark.parametrize(
    ("kind", "fault", "message"),
    [
        ("dist_sync", "raises", f"rank {LAST} raised ZeroDivisionError; ending the job"),
        (
            "dist_sync",
            "finishes",
            f"is taking a step with key 0 (net_conv0_bias), but rank {LAST} has",
        ),
        ("dist_sync", "finalizes", f"rank {LAST} has exited"),
        ("dist_sync", "is killed", "Killed"),
        ("dist_sync", "never joins", "FileNotFoundError"),
        ("dist_async", "gives up", f"rank {LAST} exited with 3; ending the job"),
        ("dist_async", "freezes", f"rank {LAST} has been silent for 3 s"),
    ],
)
def test_a_failing_rank_ends_the_job(kind, fault, message):
    settings = {"GLUEBALL_RANK_TIMEOUT": "3"} if fault == "freezes" else {}
    status, output = launch("failing", kind, fault, **settings)
    assert status != 0
    assert message in output


@pytest.mark.parametrize(
    ("script", "variables", "message"),
    [
        (CREATE, {}, "workers: 1"),
        (WITHOUT_MPI + CREATE, {}, "workers: 1"),
        (WITHOUT_MPI + CREATE, {"PMI_SIZE": "4"}, "pip install 'glueball[distributed]'"),
        (WITHOUT_MPI + CREATE, {"DMLC_NUM_WORKER": "4"}, "DMLC_NUM_WORKER=4, as MXNet's launch.py"),
        (CREATE, {"SLURM_STEP_NUM_TASKS": "4"}, "4 processes were launched (SLURM_STEP_NUM_TASKS)"),
    ],
)
def test_a_process_without_peers(script, variables, message):
    status, output = run([sys.executable, "-c", script], **variables)
    assert message in output
    assert (status == 0) == (not variables)


@pytest.mark.parametrize("kind", ["dist_sync", "dist_device_sync", "dist_async", "horovod", "nccl"])
def test_alone_it_is_one_worker(kind, monkeypatch):
    def trained(kvstore):
        net = models.network(0)
        models.train(net, gluon.Trainer(net.collect_params(), "sgd", models.SGD, kvstore), range(3))
        module = mx.mod.Module(models.symbol())
        return np.append(
            models.weights_of(net), models.fit(module, *models.examples(16), 8, kvstore)
        )

    monkeypatch.setenv("PMI_SIZE", "1")  # which keeps MPI out of this process
    store = mx.kv.create(kind)
    assert (store.type, store.rank, store.local_rank, store.num_workers) == (kind, 0, 0, 1)
    np.testing.assert_allclose(trained(kind), trained("local"), atol=1e-6)
