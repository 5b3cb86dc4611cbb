"""Writes, as JSON, the public names that the installed `mxnet` defines in each of its modules.

A class's members are listed as "Class.member". The argument is the file to write.
"""

import importlib
import inspect
import json
import pkgutil
import sys
from collections import OrderedDict

import mxnet


def is_own(value):
    """Whether it is a function or class of the package, and not one that a module only uses."""
    return callable(value) and str(getattr(value, "__module__", "")).startswith("mxnet")


def names_in(module):
    exported = getattr(module, "__all__", ())
    is_package = hasattr(module, "__path__")
    for name, value in sorted(vars(module).items()):
        if name.startswith("_") or not is_own(value):
            continue
        is_passed_on = is_package and value.__module__.startswith(module.__name__)
        if value.__module__ != module.__name__ and name not in exported and not is_passed_on:
            continue
        yield name
        if inspect.isclass(value) and value.__module__ == module.__name__:
            inherited = set(dir(Exception) + dir(tuple) + dir(OrderedDict))
            yield from (f"{name}.{m}" for m in dir(value) if m[0] != "_" and m not in inherited)


def public_modules(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ())):
        # MXNet's wheel holds scripts too, which would run on import.
        if found.name.startswith(("_", "gen_", "libmxnet", "setup", "tools")):
            continue
        try:
            module = importlib.import_module(f"{package.__name__}.{found.name}")
        except ImportError:  # it needs another package
            continue
        yield from public_modules(module)


if __name__ == "__main__":
    listing = {module.__name__: list(names_in(module)) for module in public_modules(mxnet)}
    operators = mxnet.operator.get_all_registered_operators()
    with open(sys.argv[1], "w") as file:
        json.dump({"modules": listing, "operators": operators}, file)
