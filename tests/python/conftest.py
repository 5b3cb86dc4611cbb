import random

import numpy as np
import pytest

import mxnet as mx
from seeds import SEED


def pytest_report_header():
    return f"GLUEBALL_TEST_SEED={SEED}"


@pytest.fixture(autouse=True)
def seeded():
    """No test depends on what others have drawn from the global generators."""
    for seed in (random.seed, np.random.seed, mx.random.seed):
        seed(SEED)
