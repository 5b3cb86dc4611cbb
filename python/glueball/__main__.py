"""Chooses the command, and turns whatever stops it into one line and an exit status.

Each command is a module, with a docstring that is its help, `EXAMPLES`, `add_arguments(parser)` and
`run(arguments)`. One that sets `PASSES_ARGUMENTS_ON` has its options before all else.
"""

from __future__ import annotations

import argparse
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from mxnet.base import printable

_COMMANDS = (
    "inspect", "run", "bench", "quantize", "onnx", "torch", "im2rec", "check", "legacy", "info",
)  # fmt: skip
_EXAMPLES = """\
glueball inspect resnet50-symbol.json
glueball run resnet50 cat.jpg --resize 256 --crop 224 --scale 1/255
glueball onnx resnet50 -o resnet50.onnx
glueball run --help"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def _help_of(description: str, examples: str) -> dict[str, Any]:
    indented = "".join(f"\n  {line}" for line in examples.splitlines())
    return {
        "description": description,
        "epilog": f"examples:{indented}",
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }


def _parse(argv: Sequence[str]) -> tuple[Any, argparse.Namespace]:
    summary = "Looks into, runs, times and converts MXNet models. Packs images. Runs old programs."
    parser = _Parser("glueball", **_help_of(summary, _EXAMPLES))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        command = importlib.import_module(f"glueball.commands.{name}")
        text = command.__doc__ or ""
        own = commands.add_parser(
            name, help=text.split("\n")[0], **_help_of(text, command.EXAMPLES)
        )
        command.add_arguments(own)
        if name in argv[:1]:
            if getattr(command, "PASSES_ARGUMENTS_ON", False):
                return command, own.parse_args(argv[1:])
            # Unlike the parser of all commands, this lets options stand between file names.
            return command, own.parse_intermixed_args(argv[1:])
    parser.parse_args(argv or ["--help"])
    parser.error("the command must come first")


def _one_line(message: Any) -> str:
    return printable(" ".join(str(message).split()))


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"glueball: warning: {_one_line(message)}", file=sys.stderr)


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return (
            f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else error.strerror
        )
    is_expected = isinstance(error, RuntimeError | ImportError | MemoryError | ValueError)
    return str(error) if is_expected and str(error) else f"{type(error).__name__}: {error}"


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names come from files
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command, arguments = _parse(sys.argv[1:] if argv is None else argv)
            command.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("glueball: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python flushes the stream once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(f"glueball: error: {_one_line(_explain(error))}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
