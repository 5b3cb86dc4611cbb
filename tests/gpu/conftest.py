"""These tests compare gpu(0) with the CPU. They run on a real GPU, and on the simulated one."""

import os
import sys
import zlib
from pathlib import Path

import pytest

import mxnet as mx
from seeds import SEED

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tests" / "gpu"), str(ROOT / "bench")]
# TF32 keeps only 11 bits, which would hide real errors.
os.environ["MXNET_CUDA_ALLOW_TENSOR_CORE"] = "0"
# The CPU then draws the numbers that a GPU draws.
os.environ["GLUEBALL_CPU_RANDOM"] = "philox"


def pytest_addoption(parser):
    parser.addoption(
        "--one-in", type=int, default=1, help="run one in so many of the sampled tests"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "sampled: one of many, of which --one-in takes a share")
    config.addinivalue_line("markers", "heavy: too much work for the simulated GPU")
    config.addinivalue_line("markers", "dry: reads no values, so the simulated GPU may skip work")
    config.addinivalue_line("filterwarnings", "error:.*has no GPU kernel")


def pytest_report_header():
    return f"GLUEBALL_TEST_SEED={SEED}; {mx._core.gpu_status()}"


def pytest_collection_modifyitems(config, items):
    step = config.getoption("one_in")
    items[:] = [
        item
        for item in items
        if not item.get_closest_marker("sampled")
        or (zlib.crc32(item.name.encode()) + SEED) % step == 0
    ]


@pytest.fixture(scope="session", autouse=True)
def gpu():
    if mx.context.num_gpus() == 0:
        pytest.exit(f"These tests need a GPU: {mx._core.gpu_status()}", 1)
