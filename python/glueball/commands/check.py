"""Read a project without running it, and say what it needs.

The report has the names of MXNet that Glueball lacks, the API that the project is written for, and
whether it needs `glueball legacy`. Names that are only put together at run time are not seen.
"""

from __future__ import annotations

import argparse
import functools
import importlib
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import mxnet as mx

from .. import old_names, options
from ..output import counted, print_fields, print_json, some
from ..sources import Use, parse, source_files, uses_in

EXAMPLES = """\
glueball check project
glueball check train.py --json"""

# What only one of the two APIs has.
_SIGNS = {
    "1.9": (
        *("def hybrid_forward", ".name_scope", ".simple_bind", "mxnet.mod", "mxnet.module"),
        *("mxnet.model.FeedForward", "mxnet.metric", "mxnet.rnn", "mxnet.mon", "mxnet.monitor"),
        *("mxnet.contrib.amp", "mxnet.gluon.ParameterDict", "mxnet.gluon.contrib.nn"),
        *("mxnet.gluon.contrib.rnn", "mxnet.gluon.contrib.cnn"),
    ),
    "2.0": (
        *(".to_device", ".reset_device", ".share_parameters", "mxnet.device", "mxnet.Device"),
        *("mxnet.current_device", "mxnet.amp", "mxnet.gluon.metric", "mxnet.gluon.probability"),
        *("mxnet.gluon.data.batchify", "mxnet.npx.current_device", "mxnet.npx.savez"),
    ),
}
# Programs for 1.9 have such blocks too, but not only those.
_TRACED_FORWARD = "def HybridBlock.forward"
_GPUS = ("mxnet.gpu", "mxnet.context.gpu", "mxnet.device.gpu", "mxnet.npx.gpu")

Places = dict[str, list[str]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a project's folder, or one script or notebook")
    options.add_json(parser)


def _member(module: ModuleType, name: str) -> Any:
    try:
        return getattr(module, name)
    except AttributeError:
        return importlib.import_module(f"{module.__name__}.{name}")


@functools.cache
def _missing_part(name: str) -> str | None:
    """The start of the name that Glueball lacks. Members of classes are not followed."""
    parts = name.split(".")
    found: Any = mx
    for count, part in enumerate(parts[1:], 2):
        if not isinstance(found, ModuleType):
            break
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                found = _member(found, part)
        except ImportError as error:
            is_ours = (error.name or "mxnet").partition(".")[0] == "mxnet"
            return ".".join(parts[:count]) if is_ours else None  # or else an optional package
    return None


def _starts(name: str, start: str) -> bool:
    return name == start or name.startswith(f"{start}.")


def _is_gone(module: str, path: str) -> bool:
    try:
        return old_names.is_missing(importlib.import_module(module), path)
    except ImportError:  # the release that would be installed lacks it
        return True


@functools.cache
def _removed_part(name: str) -> str | None:
    for module, paths in old_names.REMOVED.items():
        for path in paths:
            # `x.ptp` may be a method of anything.
            is_method = "." in path and path.endswith(name) and name[0] == "." and name != ".ptp"
            if is_method or _starts(name, f"{module}.{path}"):
                shown = name if is_method else f"{module}.{path}"
                return shown if _is_gone(module, path) else None
    return None


def _reads_bytes(use: Use) -> bool:
    if use.name != "numpy.fromstring" or use.call is None:
        return False
    return len(use.call.args) < 4 and all(given.arg != "sep" for given in use.call.keywords)


def _findings(use: Use, imports_mxnet: bool) -> Iterator[tuple[str, str]]:
    """Each is a part of the report, and a name to list there."""
    if use.is_guarded:
        return
    if removed := use.name if _reads_bytes(use) else _removed_part(use.name):
        yield "removed", removed
    if not imports_mxnet:
        return
    if _starts(use.name, "mxnet") and (missing := _missing_part(use.name)):
        yield "missing", missing
    if use.name in _GPUS and use.call is not None:
        yield "gpus", use.name
    if use.name == _TRACED_FORWARD:
        yield "traced", use.name
    for api, signs in _SIGNS.items():
        yield from ((api, sign) for sign in signs if _starts(use.name, sign))


def _api_of(signs: dict[str, Places]) -> str:
    found = [api for api, places in signs.items() if places]
    return "both" if len(found) == 2 else found[0] if found else "either"


def _survey(root: Path) -> dict[str, Any]:
    parts: dict[str, Places] = defaultdict(lambda: defaultdict(list))
    unreadable, file_count, user_count = {}, 0, 0
    for path in source_files(root):
        shown = str(path.relative_to(root)) if path != root else path.name
        file_count += 1
        try:
            uses = sorted(uses_in(parse(path)), key=lambda use: use.line)
        except SyntaxError as error:
            unreadable[shown] = f"line {error.lineno}: {error.msg}"
            continue
        except (OSError, ValueError, RecursionError, MemoryError) as error:
            unreadable[shown] = str(error) or "it is nested too deeply"
            continue
        imports_mxnet = any(_starts(use.name, "mxnet") for use in uses)
        user_count += imports_mxnet
        found = ((*finding, use.line) for use in uses for finding in _findings(use, imports_mxnet))
        for part, name, line in dict.fromkeys(found):
            parts[part][name].append(f"{shown}:{line}")

    signs = {api: parts[api] for api in _SIGNS}
    if not signs["1.9"]:
        signs["2.0"].update(parts["traced"])
    return {
        "files": file_count,
        "files_using_mxnet": user_count,
        "unreadable": unreadable,
        "missing": dict(sorted(parts["missing"].items())),
        "api": _api_of(signs),
        "api_signs": signs,
        "needs_legacy": bool(parts["removed"]),
        "removed": dict(sorted(parts["removed"].items())),
        "gpus": [place for places in parts["gpus"].values() for place in places],
    }


def _listed(places: Places) -> list[str]:
    return [f"{name} at {some(where, 2)}" for name, where in places.items()]


def _api_text(report: dict[str, Any]) -> list[str]:
    signs = report["api_signs"].items()
    lines = [f"{api}, since it has {some(places, 3)}" for api, places in signs if places]
    return lines or ["1.9 or 2.0: nothing tells them apart"]


def _command_for(report: dict[str, Any]) -> str:
    flags = ["--api 2.0"] * (report["api"] == "2.0")
    flags += ["--gpus-as-cpus"] * (bool(report["gpus"]) and mx.context.num_gpus() == 0)
    is_plain = not flags and not report["needs_legacy"]
    return " ".join(["python" if is_plain else "glueball legacy", *flags, "SCRIPT"])


def run(arguments: argparse.Namespace) -> None:
    report = _survey(arguments.folder)
    if report["files"] == 0:
        raise mx.MXNetError(f"{arguments.folder} holds no Python scripts or notebooks")
    report["command"] = _command_for(report)
    if arguments.json:
        return print_json(report)
    print_fields(
        {
            "Read": f"{counted(report['files'], 'file')}, {report['files_using_mxnet']} with MXNet",
            "Unreadable": [f"{name}: {reason}" for name, reason in report["unreadable"].items()],
            "Written for": _api_text(report),
            "Glueball lacks": _listed(report["missing"]) or "nothing that it names",
            "Needs legacy": _listed(report["removed"]) or "no",
            "Names a GPU": [f"at {some(report['gpus'], 2)}"] if report["gpus"] else [],
            "Run it with": report["command"],
        }
    )
