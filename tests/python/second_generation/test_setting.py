"""The choice of API, which holds for a whole process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import glueball
import mxnet as mx


def python(*arguments, api):
    environment = os.environ | {"GLUEBALL_API": api}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_the_api_of_2_0():
    checks = Path(__file__).with_name("with_api_2_0.py")
    run = python("-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", checks, api="2.0")
    assert run.returncode == 0, run.stdout + run.stderr


def test_use_api_comes_before_the_import():
    program = "import glueball; glueball.use_api('2.0'); import mxnet; print(mxnet.__version__)"
    assert python("-c", program, api="1.9").stdout == "2.0.0\n"
    with pytest.raises(RuntimeError, match="before importing"):
        glueball.use_api("2.0")
    assert "must be 1.9 or 2.0" in python("-c", "import mxnet", api="3").stderr


def test_a_program_for_2_0_is_told_of_the_setting():
    block = mx.gluon.HybridBlock()
    block.weight = mx.gluon.Parameter("weight", shape=2)
    block.initialize()
    for call in (block.weight.data, lambda: block.export("unwritten")):
        with pytest.raises(RuntimeError, match=r"GLUEBALL_API=2\.0"):
            call()
