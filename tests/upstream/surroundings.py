"""A pytest plug-in that gives MXNet's tests the world that they were written for."""

import functools
import importlib
import os
import random
import socket
import sys
from collections import defaultdict

import numpy
import pytest
import scipy.stats

import mxnet


def _refuse_to_look_up(host, *args, **kwargs):
    raise OSError(f"the score must not depend on the network, but a test asked for {host}")


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, default=0)


def pytest_sessionstart():
    socket.getaddrinfo = _refuse_to_look_up
    # Since 1.7, SciPy refuses expected counts whose sum is off by rounding, as the tests' are.
    scipy.stats.chisquare = functools.partial(scipy.stats.chisquare, sum_check=False)
    # MXNet's own assertions judge the results, and not ours.
    mxnet.__path__.append(os.path.abspath("assertions"))
    assertions = importlib.import_module("mxnet.upstream_test_utils")
    mxnet.test_utils = sys.modules["mxnet.test_utils"] = assertions


def pytest_collection_modifyitems(config, items):
    """Keeps the same few cases of each function every time."""
    most = config.getoption("cases")
    by_function = defaultdict(list)
    for item in items:
        by_function[item.originalname].append(item)
    left_out = set()
    for cases in by_function.values():
        if 0 < most < len(cases):
            left_out |= set(cases) - set(random.Random(0).sample(cases, most))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def seeded(request):
    """The tests of 2.0 leave seeding to a fixture. Those of 1.9.1 seed themselves again."""
    mark = request.node.get_closest_marker("seed")
    for module in (random, numpy.random, mxnet.random):
        module.seed(mark.args[0] if mark else 1)
