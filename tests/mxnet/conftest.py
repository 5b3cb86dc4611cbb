from collections import Counter

import pytest

from oracle import Oracle
from seeds import SEED

VERDICTS = pytest.StashKey[Counter]()


def pytest_addoption(parser):
    parser.addoption("--mxnet-python", help="an interpreter that has Apache MXNet 1.9.1")


def pytest_configure(config):
    config.stash[VERDICTS] = Counter()


@pytest.fixture(scope="session")
def oracle(request):
    names = [item.callspec.params["name"] for item in request.session.items if has_case(item)]
    started = Oracle(request.config.getoption("--mxnet-python"), names)
    yield started
    started.close()


def has_case(item):
    return item.originalname == "test_outcome"


@pytest.fixture(scope="session")
def verdicts(request):
    return request.config.stash[VERDICTS]


def pytest_terminal_summary(terminalreporter, config):
    terminalreporter.write_line(f"GLUEBALL_TEST_SEED={SEED}")
    for verdict, count in config.stash[VERDICTS].most_common():
        terminalreporter.write_line(f"{count:7,} {verdict}")
