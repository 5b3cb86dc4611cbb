"""What MXNet defines can be imported from the same place, unless `missing_names.txt` lists it."""

import importlib
import json
import subprocess
from fnmatch import fnmatchcase
from operator import attrgetter
from pathlib import Path

import pytest

import mxnet as mx

HERE = Path(__file__).parent
LINES = (HERE / "missing_names.txt").read_text().splitlines()
PATTERNS = [word for line in LINES for word in line.partition("#")[0].split()]


def missing_from(module_name, names):
    try:
        module = importlib.import_module(module_name)
    except ImportError:
        yield module_name
        return
    absent = set()
    for name in names:
        try:
            attrgetter(name)(module)
        except AttributeError:
            absent.add(name)
    # A missing class stands for its members.
    yield from (
        f"{module_name}:{n}" for n in absent if "." not in n or n.split(".")[0] not in absent
    )


@pytest.fixture(scope="module")
def missing(request, tmp_path_factory, verdicts):
    path = tmp_path_factory.mktemp("names") / "names.json"
    python = request.config.getoption("--mxnet-python")
    subprocess.run([python, "-W", "ignore", HERE / "names.py", path], check=True)
    theirs = json.loads(path.read_text())
    found = [name for pair in theirs["modules"].items() for name in missing_from(*pair)]
    # Gradients need no operators of their own here.
    operators = {name for name in theirs["operators"] if "backward" not in name}
    found += [f"operator:{n}" for n in operators - set(mx.operator.get_all_registered_operators())]
    verdicts["names were looked up"] = len(operators) + sum(map(len, theirs["modules"].values()))
    return sorted(found)


def test_only_the_listed_names_are_missing(missing):
    unlisted = [name for name in missing if not any(fnmatchcase(name, each) for each in PATTERNS)]
    assert not unlisted, "\n".join(unlisted)


def test_the_listed_names_are_missing(missing):
    present = [each for each in PATTERNS if not any(fnmatchcase(name, each) for name in missing)]
    assert not present, "\n".join(present)
