"""Run a program that was written for older NumPy and Python.

It and its child processes get back names such as np.float, np.fromstring and collections.Mapping.
Options of this command go before the program. All that follows is the program's.
"""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from mxnet.base import MXNetError

from .. import old_names

EXAMPLES = """\
glueball legacy train.py --epochs 3
glueball legacy --gpus-as-cpus train.py --gpus 0,1
glueball legacy -m sockeye.translate --models model"""

PASSES_ARGUMENTS_ON = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--gpus-as-cpus] [--api VERSION] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.add_argument("--gpus-as-cpus", action="store_true", help="run gpu(i) on cpu(i)")
    parser.add_argument("--api", choices=("1.9", "2.0"), help="the API of MXNet that it expects")
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    parser.set_defaults(refuse=parser.error)


def run(arguments: argparse.Namespace) -> None:
    program = arguments.program[arguments.program[:1] == ["--"] :]
    if not program:
        arguments.refuse("expected a script, or -m and a module")
    if not arguments.is_module and not os.path.exists(program[0]):
        raise MXNetError(f"there is no script {program[0]}; a module needs -m before it")

    startup = str(Path(old_names.__file__).with_name("startup"))
    folders = filter(None, [startup, os.environ.get("PYTHONPATH")])
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
    if arguments.gpus_as_cpus:
        environment[old_names.GPUS_AS_CPUS] = "1"
    if arguments.api:
        environment["GLUEBALL_API"] = arguments.api
    # The program takes over the process, so that its signals and exit status are its own.
    command = [sys.executable, "-m" if arguments.is_module else "--", *program]
    os.execve(sys.executable, command, environment)
