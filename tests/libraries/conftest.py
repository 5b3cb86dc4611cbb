"""The tests here use only MXNet's API, so that they run on Apache MXNet too."""

import random
import socket
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from results import assert_close


def pytest_addoption(parser):
    parser.addoption("--save-results", type=Path, help="write each test's results in this folder")
    parser.addoption("--expect-results", type=Path, help="compare with the results saved there")


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    np.random.seed(0)
    mx.random.seed(0)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """The projects download weights and data unless told not to."""
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"used {host}"))


@pytest.fixture
def as_on_mxnet(request):
    """Takes a test's results, a list of NumPy arrays, to compare with those of a run on MXNet."""

    def compare(results, check=assert_close, **settings):
        name = f"{request.path.stem}-{request.node.name}.npz"
        if folder := request.config.getoption("--save-results"):
            folder.mkdir(parents=True, exist_ok=True)
            np.savez(folder / name, *results)
        if folder := request.config.getoption("--expect-results"):
            with np.load(folder / name) as saved:
                check(results, list(saved.values()), **settings)

    return compare
