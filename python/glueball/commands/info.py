"""Show what this installation can use.

Quote it in reports of bugs and of speeds. OMP_NUM_THREADS sets the number of threads.
"""

from __future__ import annotations

import argparse
import platform
from importlib import metadata

import mxnet as mx
from mxnet import _core

from .. import options
from ..output import print_fields, print_json

EXAMPLES = """\
glueball info
OMP_NUM_THREADS=4 glueball info --json"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)


def _version_of(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def run(arguments: argparse.Namespace) -> None:
    features = mx.runtime.Features()
    report = {
        "glueball": _version_of("glueball"),
        "mxnet_api": mx.__version__,
        "location": mx.__path__[0],
        "libmxnet": mx.base.library_path(),
        "python": platform.python_version(),
        "numpy": _version_of("numpy"),
        "system": f"{platform.system()} {platform.machine()}",
        "simd": _core.simd_target(),
        "threads": _core.thread_count(),
        "lapack": features.is_enabled("LAPACK"),
        "profiler": features.is_enabled("PROFILER"),
        "gpus": mx.context.num_gpus(),
        "cuda": mx.runtime.gpu_status(),
        "onnx": _version_of("onnx"),
    }
    if arguments.json:
        return print_json(report)
    print_fields(
        {
            "Glueball": f"{report['glueball'] or 'a source tree'}, in {report['location']}",
            "MXNet API": report["mxnet_api"],
            "C API": report["libmxnet"],
            "Python": f"{report['python']} with NumPy {report['numpy']}, on {report['system']}",
            "SIMD": report["simd"],
            "Threads": report["threads"],
            "LAPACK": "yes" if report["lapack"] else "not in this build",
            "Profiler": "yes" if report["profiler"] else "not in this build",
            "CUDA": report["cuda"],
            "ONNX": report["onnx"] or "not installed: pip install 'glueball[onnx]'",
        }
    )
