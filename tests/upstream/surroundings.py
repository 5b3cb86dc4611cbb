"""A pytest plug-in that gives MXNet's tests the world that they were written for."""

import importlib
import os
import socket
import sys

import numpy

import mxnet  # first, so that Glueball's import cannot lean on the names below

_REMOVED_FROM_NUMPY = {
    **{kind.__name__: kind for kind in (int, float, object, str)},
    "float_": numpy.float64,
    "NaN": numpy.nan,
    "Inf": numpy.inf,
    "NINF": -numpy.inf,
    "PZERO": 0.0,
    "NZERO": -0.0,
    "alltrue": numpy.all,
    "asscalar": lambda array: array.item(),
    "product": numpy.prod,
    "round_": numpy.round,
}


def _refuse_to_look_up(host, *args, **kwargs):
    raise OSError(f"the score must not depend on the network, but a test asked for {host}")


def pytest_sessionstart():
    vars(numpy).update(_REMOVED_FROM_NUMPY)
    socket.getaddrinfo = _refuse_to_look_up
    # MXNet's own assertions judge the results, and not ours.
    mxnet.__path__.append(os.path.abspath("assertions"))
    assertions = importlib.import_module("mxnet.upstream_test_utils")
    mxnet.test_utils = sys.modules["mxnet.test_utils"] = assertions
