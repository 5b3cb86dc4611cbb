"""`glueball legacy` and `glueball check`."""

import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest


def write(name, code):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(dedent(code).lstrip())


def legacy(*arguments, status=0, **settings):
    command = [sys.executable, "-m", "glueball", "legacy", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    assert result.returncode == status, result.stderr
    return result.stdout


def test_legacy_restores_names(glueball):
    write(
        "tools/old.py",
        """
        import collections, inspect, sys, threading, time, warnings
        from collections import Mapping
        from xml.etree import ElementTree
        warnings.simplefilter("error")
        import numpy as np
        from numpy import *
        from PIL import Image
        import sibling

        assert np.float is float and np.int is int and np.object is object and NaN != NaN
        assert isinstance({}, Mapping) and isinstance([], collections.Iterable)
        x = np.fromstring(np.arange(4, dtype=np.uint8).tostring(), np.uint8)
        x.itemset(1, 9)
        assert x.tolist() == [0, 9, 2, 3] and x.ptp() == 9 and np.product(x[1:]) == 54
        assert float(np.ones((1, 1))) == int(x[2:3]) - 1 == 1 and "%.1f" % x[3:] == "3.0"
        assert np.lib.arraysetops.union1d([2], [1, 2]).tolist() == [1, 2]
        np.save("ragged", [x, x[:1]])
        assert [row.tolist() for row in np.load("ragged.npy", None, True)] == [[0, 9, 2, 3], [0]]
        assert np.fromstring("1 2", sep=" ").tolist() == [1, 2]
        assert np.in1d([[1, 2]], [2]).tolist() == [False, True] and np.asscalar(x[:1]) == 0
        assert np.asfarray([1]).dtype == float and Image.ANTIALIAS == Image.LANCZOS
        assert inspect.getargspec(lambda a, **b: 0).keywords == "b" and time.clock() > 0
        assert threading.main_thread().isAlive()
        assert [e.tag for e in ElementTree.fromstring("<a><b/></a>").getchildren()] == ["b"]
        print(__name__, sys.argv)
        sys.exit(3)
        """,
    )
    write("tools/sibling.py", "")
    arguments = ["tools/old.py", "--api", "x", "-m", "--gpus", "--", "-h", "a b"]
    assert legacy(*arguments, status=3) == f"__main__ {arguments}\n"


def test_legacy_reaches_modules_and_child_processes(glueball):
    write(
        "package/job.py",
        """
        import multiprocessing, subprocess, sys

        def report():
            import mxnet as mx, numpy as np
            print(np.float(1), mx.nd.ones(1, mx.gpu(1)).context, mx.__version__, sys.is_customized)

        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=report)
            child.start()
            child.join()
            subprocess.check_call([sys.executable, "-c", "import package.job as j; j.report()"])
            print(sys.argv[1:])
        """,
    )
    write("site/sitecustomize.py", "import sys; sys.is_customized = True")
    path = os.pathsep.join(filter(None, ["site", os.environ.get("PYTHONPATH")]))
    output = legacy("--gpus-as-cpus", "--api", "2.0", "-m", "package.job", "-x", PYTHONPATH=path)
    assert output.splitlines() == ["1.0 cpu(1) 2.0.0 True"] * 2 + ["['-x']"]


def test_without_legacy_nothing_changes(glueball):
    import numpy

    import mxnet as mx

    write("a.py", "import numpy as np; np.float")
    assert glueball.json("check a.py")["needs_legacy"]
    assert "float" not in vars(numpy) and mx.gpu(1).device_type == "gpu"


def test_legacy_needs_a_program(glueball):
    assert "expected a script" in glueball.error("legacy --gpus-as-cpus", status=2)
    assert "no script absent.py" in glueball.error("legacy absent.py")


def test_check_reports_what_a_project_needs(glueball):
    write(
        "project/train.py",
        """
        import mxnet as mx, numpy
        from collections import Mapping, OrderedDict
        from mxnet import image, nd as arrays
        from mxnet.gluon.nn import Dense, Imaginary
        open("ran", "w")

        class Net(mx.gluon.HybridBlock):
            def hybrid_forward(self, F, image):
                return F.relu(image.anything) + F.contrib.no_such_operator(arrays.zeros(1).T)

        try:
            import mxnet.optional
        except ImportError:
            mx.rtc.CudaModule(numpy.float, numpy.float32, mx.gpu(0))
        numpy.fromstring("1", sep=" ")
        numpy.fromstring(numpy.ones(1).tobytes())
        """,
    )
    write("project/two.py", "print 'two'")
    write("project/.hidden/a.py", "import mxnet.hidden")
    write("project/env/pyvenv.cfg", "")
    write("project/env/a.py", "import mxnet.installed")
    cell = {"cell_type": "code", "source": ["%matplotlib inline\n", "import mxnet.torch"]}
    write("project/notes/a.ipynb", json.dumps({"cells": [cell]}))

    report = glueball.json("check project")
    assert report["missing"] == {
        "mxnet.gluon.nn.Imaginary": ["train.py:4"],
        "mxnet.rtc": ["train.py:14"],
        "mxnet.symbol.contrib.no_such_operator": ["train.py:9"],
        "mxnet.torch": ["notes/a.ipynb:2"],
    }
    assert report["removed"] == {
        "collections.Mapping": ["train.py:2"],
        "numpy.float": ["train.py:14"],
        "numpy.fromstring": ["train.py:16"],
    }
    assert (report["files"], report["api"], report["gpus"]) == (3, "1.9", ["train.py:14"])
    assert list(report["unreadable"]) == ["two.py"] and not Path("ran").exists()
    assert "mxnet.rtc at train.py:14" in glueball("check project")


@pytest.mark.parametrize(
    ("code", "api", "command"),
    [
        ("mx.nd.ones(1)", "either", "python SCRIPT"),
        ("mx.mod.Module", "1.9", "python SCRIPT"),
        ("mx.gluon.metric.Accuracy()", "2.0", "glueball legacy --api 2.0 SCRIPT"),
        ("class A(mx.gluon.HybridBlock):\r\n def forward(): 0", "2.0", "--api 2.0"),
        ("class A(mx.gluon.HybridBlock):\r\n def forward(s): s.name_scope()", "1.9", "python"),
        ("mx.metric, mx.device", "both", "python SCRIPT"),
    ],
)
def test_check_tells_the_apis_apart(glueball, code, api, command):
    Path("a.py").write_bytes(f"\ufeffimport mxnet as mx  # é\r\n{code}\r\n".encode())
    report = glueball.json("check .")
    assert (report["api"], report["missing"], report["needs_legacy"]) == (api, {}, False)
    assert command in report["command"]


def test_check_survives_bad_input(glueball):
    assert "No such file" in glueball.error("check absent")
    assert "no Python scripts" in glueball.error("check .")
    Path("binary.py").write_bytes(b"\0\xff")
    write("deep.py", "x = " + "-" * 100_000 + "1")
    write("list.ipynb", "[]")
    assert len(glueball.json("check .")["unreadable"]) == 3
