"""`glueball legacy` puts this folder on PYTHONPATH, so that each Python runs this as it starts.

A child process may be another Python, which has no Glueball. So nothing is imported by that name.
"""

import importlib.machinery
import importlib.util
import os
import sys
from typing import Any

_FOLDER = os.path.dirname(os.path.abspath(__file__))


def _load(spec: Any) -> Any:
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _start() -> None:
    table = os.path.join(os.path.dirname(_FOLDER), "old_names.py")
    _load(importlib.util.spec_from_file_location("_glueball_old_names", table)).restore()

    others = [folder for folder in sys.path if os.path.abspath(folder) != _FOLDER]
    hidden = importlib.machinery.PathFinder.find_spec(__name__, others)
    if hidden is not None:
        _load(hidden)


if __name__ == "sitecustomize":
    _start()
