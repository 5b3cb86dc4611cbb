"""Scores Glueball on the unit tests of MXNet 1.9.1 or 2.0, which stay outside the repository.

Every test function counts unless MXNet itself disables it, or marks it as needing the network. It
passes if some case of it does and none fails. A crash, a time-out or a file that cannot be imported
is a failure. `failures-API.txt` gives the reason for each known one, and any other fails the run.
"""

import argparse
import ast
import os
import shutil
import subprocess
import sys
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

TAGS = {"1.9": "1.9.1", "2.0": "2.0.0.beta1"}
CORE = """
    autograd gluon gluon_rnn higher_order_grad infer_shape loss metric module ndarray numpy_ndarray
    numpy_op operator optimizer random symbol
""".split()  # noqa: SIM905
DISABLING = (
    "unittest.skip(",
    "pytest.mark.skip(",
    "pytest.mark.xfail(",
    "pytest.mark.remote_required",
)


def unpack(clone, tag, work):
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    git = ["git", "-C", clone]
    tests = ["--prefix=tests/python/", f"{tag}:tests/python", "common", "train", "unittest"]
    archive = subprocess.check_output([*git, "archive", *tests])
    subprocess.run(["tar", "-x", "-C", work], input=archive, check=True)
    folder = work / "tests/python/unittest"
    (folder / "assertions").mkdir()
    assertions = subprocess.check_output([*git, "show", f"{tag}:python/mxnet/test_utils.py"])
    (folder / "assertions/upstream_test_utils.py").write_bytes(assertions)
    return folder


def enabled_tests(scope):
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            yield from enabled_tests(node)
        elif isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):
            decorators = map(ast.unparse, node.decorator_list)
            if not any(text.startswith(DISABLING) for text in decorators):
                yield node.name


def run(api, cases, path):
    """Whether each test of a file passes, by its name without "test_"."""
    report = path.with_suffix(".xml")
    # A worker process runs the tests, and another takes over if it crashes.
    options = "-q --tb=short --disable-warnings -p surroundings -n 1 --max-worker-restart 100"
    options += f" --timeout 300 --timeout-method thread -c {os.devnull} --rootdir . --cases {cases}"
    with path.with_suffix(".log").open("w") as log:
        subprocess.run(
            [sys.executable, "-m", "pytest", *options.split(), "--junitxml", report, path.name],
            cwd=path.parent,
            env={**os.environ, "MXNET_MODULE_SEED": "1", "GLUEBALL_API": api},
            stdout=log,
            stderr=log,
        )
    outcomes = defaultdict(set)
    for case in ElementTree.parse(report).iter("testcase"):
        ends = {child.tag for child in case} & {"error", "failure", "skipped"}
        outcomes[case.get("name", "").partition("[")[0]] |= ends or {"passed"}
    return {
        name.removeprefix("test_"): outcomes[name] - {"skipped"} == {"passed"}
        for name in enabled_tests(ast.parse(path.read_text()))
    }


def known_failures(api):
    """The reason for each (file, test). A paragraph of the list is a reason and its tests."""
    reasons = {}
    for paragraph in Path(__file__).with_name(f"failures-{api}.txt").read_text().split("\n\n"):
        lines = paragraph.splitlines()
        reason = " ".join(line.removeprefix("# ") for line in lines if line.startswith("#"))
        for name, *tests in (line.split() for line in lines if not line.startswith("#")):
            reasons |= {(name.removesuffix(":"), test): reason for test in tests}
    return reasons


def report(name, passed, reasons):
    """Prints a file's score and failures. Returns how many of those the list lacks."""
    print(f"{name:32}{sum(passed.values()):4} of {len(passed)}")
    for test, has_passed in passed.items():
        reason = reasons.get((name, test))
        if reason or not has_passed:
            print(f"    {test}: {'PASSES NOW' if has_passed else reason or 'NOT LISTED'}")
    sys.stdout.flush()
    return sum(not passed[test] and (name, test) not in reasons for test in passed)


def main():
    parser = argparse.ArgumentParser(prog="./dev test upstream", description=__doc__)
    parser.add_argument("clone", help="a clone of Apache MXNet's repository")
    parser.add_argument("names", nargs="*", help="only these files: gluon is test_gluon.py")
    parser.add_argument("--api", choices=TAGS, default="1.9", help="whose tests (default: 1.9)")
    parser.add_argument("--cases", type=int, default=20, help="the most of a function; 0 is all")
    parser.add_argument("--work", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    warnings.simplefilter("ignore", SyntaxWarning)  # of old escapes in the tests' strings
    folder = unpack(arguments.clone, TAGS[arguments.api], arguments.work.resolve())
    present = sorted(path.stem.removeprefix("test_") for path in folder.glob("test_*.py"))
    if unknown := set(arguments.names) - set(present):
        parser.error(f"expected names among {', '.join(present)}, got {', '.join(unknown)}")

    names, reasons = arguments.names or present, known_failures(arguments.api)
    results, unlisted = {}, 0
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        paths = (folder / f"test_{name}.py" for name in names)
        runs = pool.map(partial(run, arguments.api, arguments.cases), paths)
        for name, passed in zip(names, runs):
            results[name] = list(passed.values())
            unlisted += report(name, passed, reasons)
    for label, files in (("Core files", CORE), ("All files", names)):
        outcomes = [outcome for name in files for outcome in results.get(name, [])]
        print(f"{label}: {sum(outcomes)} of {len(outcomes)}")
    print(f"The logs are in {folder}")
    if unlisted:
        sys.exit(f"{unlisted} failures are not in failures-{arguments.api}.txt")


if __name__ == "__main__":
    main()
