"""Scores Glueball on MXNet 1.9.1's own unit tests, which stay outside the repository.

Every test function counts unless MXNet itself disables it. A skip, a crash, a time-out or a file
that cannot be imported is a failure.
"""

import argparse
import ast
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

TAG = "1.9.1"
CORE = """
    autograd gluon gluon_rnn higher_order_grad infer_shape loss metric module ndarray numpy_ndarray
    numpy_op operator optimizer random symbol
""".split()  # noqa: SIM905


def unpack(clone, work):
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    git = ["git", "-C", clone]
    tests = ["--prefix=tests/python/", f"{TAG}:tests/python", "common", "train", "unittest"]
    archive = subprocess.check_output([*git, "archive", *tests])
    subprocess.run(["tar", "-x", "-C", work], input=archive, check=True)
    folder = work / "tests/python/unittest"
    (folder / "assertions").mkdir()
    assertions = subprocess.check_output([*git, "show", f"{TAG}:python/mxnet/test_utils.py"])
    (folder / "assertions/upstream_test_utils.py").write_bytes(assertions)
    return folder


def enabled_tests(scope):
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            yield from enabled_tests(node)
        elif isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):
            decorators = map(ast.unparse, node.decorator_list)
            if not any(text.startswith("unittest.skip(") for text in decorators):
                yield node.name


def run(path):
    """Whether each test of a file passes."""
    passed = dict.fromkeys(enabled_tests(ast.parse(path.read_text())), False)
    report = path.with_suffix(".xml")
    # A worker process runs the tests, and another takes over if it crashes.
    options = "-q --tb=short --disable-warnings -p surroundings -n 1 --max-worker-restart 100"
    options += f" --timeout 300 --timeout-method thread -c {os.devnull} --rootdir ."
    with path.with_suffix(".log").open("w") as log:
        subprocess.run(
            [sys.executable, "-m", "pytest", *options.split(), "--junitxml", report, path.name],
            cwd=path.parent,
            env={**os.environ, "MXNET_MODULE_SEED": "1"},
            stdout=log,
            stderr=log,
        )
    for case in ElementTree.parse(report).iter("testcase"):
        if case.get("name") in passed:
            passed[case.get("name")] = not {e.tag for e in case} & {"error", "failure", "skipped"}
    return passed


def main():
    parser = argparse.ArgumentParser(prog="./dev test upstream", description=__doc__)
    parser.add_argument("clone", help="a clone of Apache MXNet's repository")
    parser.add_argument("names", nargs="*", help="only these files: gluon is test_gluon.py")
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", SyntaxWarning)  # of old escapes in the tests' strings
    folder = unpack(arguments.clone, arguments.work.resolve())
    present = sorted(path.stem.removeprefix("test_") for path in folder.glob("test_*.py"))
    if unknown := set(arguments.names) - set(present):
        parser.error(f"expected names among {', '.join(present)}, got {', '.join(unknown)}")

    names, results = arguments.names or present, {}
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        paths = (folder / f"test_{name}.py" for name in names)
        for name, passed in zip(names, pool.map(run, paths)):
            results[name] = list(passed.values())
            print(f"{name:32}{sum(passed.values()):4} of {len(passed)}", flush=True)
            for test in passed:
                if not passed[test]:
                    print(f"    {test}")
    for label, files in (("Core files", CORE), ("All files", names)):
        outcomes = [outcome for name in files for outcome in results.get(name, [])]
        print(f"{label}: {sum(outcomes)} of {len(outcomes)}")
    print(f"The logs are in {folder}")


if __name__ == "__main__":
    main()
