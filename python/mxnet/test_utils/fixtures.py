"""Contexts and environments for tests."""

import contextlib
import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from ..context import Context, current_context, num_gpus
from ..util import setenv


def default_context() -> Context:
    """The context that tests run on."""
    return current_context()


def set_default_context(ctx: Context) -> None:
    """Makes a context this thread's default."""
    Context._default_ctx.value = ctx


default_device = default_context
set_default_device = set_default_context


def default_dtype() -> type:
    """The dtype that tests use."""
    return numpy.float32


def list_gpus() -> range:
    """The ids of the GPUs."""
    return range(num_gpus())


@contextlib.contextmanager
def environment(*args: Any) -> Iterator[None]:
    """A scope or decorator that sets variables: (name, value), or a dict. None removes one."""
    variables = dict([args]) if len(args) == 2 else dict(*args)
    before = {name: os.environ.get(name) for name in variables}
    try:
        for name, value in variables.items():
            setenv(name, value)
        yield
    finally:
        for name, value in before.items():
            setenv(name, value)


@contextlib.contextmanager
def discard_stderr() -> Iterator[None]:
    """A scope in which nothing reaches the standard error, from Python or from native code."""
    sys.stderr.flush()
    with open(os.dup(2), "w") as original, open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            with contextlib.redirect_stderr(nowhere):
                yield
        finally:
            os.dup2(original.fileno(), 2)


def is_cd_run() -> bool:
    """Whether the variable `CD_JOB` marks a release job."""
    return os.getenv("CD_JOB") == "1"


def is_aarch64_run() -> bool:
    """Whether the processor is a 64-bit Arm."""
    return platform.machine() == "aarch64"


def has_tvm_ops() -> bool:
    """Whether any operator comes from TVM, which none does."""
    return False


def is_op_runnable() -> bool:
    """Whether the operators that needed TVM on MXNet's GPUs can run, as they always can."""
    return True


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates a test to pass if any of `n` tries does."""
    if n < 1:
        raise ValueError(f"expected at least one try, got {n}")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def try_until_passed(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return try_until_passed

    return decorate
