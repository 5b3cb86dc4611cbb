"""Contexts: the devices that arrays live on."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

from . import _core

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Scopes(threading.local):
    """This thread's default context, and those that `with` statements will restore."""

    def __init__(self) -> None:
        self.outer: list[Context] = []

    @property
    def value(self) -> Context:
        return _core.default_device()

    @value.setter
    def value(self, context: Context) -> None:
        _core.set_default_device(context)

    # In MXNet 2.0 it is a context variable.
    get = staticmethod(_core.default_device)
    set = staticmethod(_core.set_default_device)


class _ContextType(type):
    @property
    def default_ctx(cls) -> Context:
        """This thread's default context."""
        return _core.default_device()

    @default_ctx.setter
    def default_ctx(cls, context: Context) -> None:
        _core.set_default_device(context)


class Context(metaclass=_ContextType):
    """A device. In a `with` statement it is the default for the arrays that this thread makes.

    `device_type` is "cpu", "gpu", "cpu_pinned" or "cpu_shared", or another context to copy.
    """

    devtype2str: ClassVar = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar = {name: code for code, name in devtype2str.items()}
    _default_ctx: ClassVar = _Scopes()

    def __init__(self, device_type: str | Context, device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id = device_type.device_id
            device_type = device_type.device_type
        if device_type not in self.devstr2type:
            raise KeyError(f"expected one of {list(self.devstr2type)}, got {device_type!r}")
        self.device_typeid: int = self.devstr2type[device_type]
        self.device_id: int = device_id

    @property
    def device_type(self) -> str:
        """The kind of device, such as "cpu"."""
        return self.devtype2str[self.device_typeid]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Context)
            and self.device_typeid == other.device_typeid
            and self.device_id == other.device_id
        )

    def __hash__(self) -> int:
        return hash((self.device_typeid, self.device_id))

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __enter__(self) -> Context:
        outer = current_context()
        self._default_ctx.value = self
        self._default_ctx.outer.append(outer)
        return self

    def __exit__(self, *exception: object) -> None:
        self._default_ctx.value = self._default_ctx.outer.pop()

    def empty_cache(self) -> None:
        """Gives back the memory that is kept for reuse: freed arrays, and the arenas of plans."""
        _core.release_idle_memory(self)


def cpu(device_id: int = 0) -> Context:
    """A CPU context. All share the same cores and memory, but their arrays do not mix."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """A CPU context for arrays on their way to or from a GPU."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """A GPU context. Making an array on it raises `MXNetError` if there is no such GPU."""
    return Context("gpu", device_id)


def num_gpus() -> int:
    """How many GPUs can be used. `mxnet.runtime.gpu_status()` says why there are none."""
    return _core.gpu_count()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """The free and total bytes of a GPU."""
    facts = _core.gpu_facts(device_id)
    return facts["free_bytes"], facts["total_bytes"]


def current_context() -> Context:
    """Where this thread puts new arrays by default."""
    return _core.default_device()


def one_of(ctx: Any, device: Any) -> Any:
    """The argument that was given as `ctx`, or under MXNet 2.0's name for that."""
    if device is None:
        return ctx
    if ctx is not None:
        raise TypeError(f"expected ctx or device, which mean the same, got {ctx} and {device}")
    return device


def takes_device(function: _Function) -> _Function:
    """Lets a function whose calls need no speed take `device=` in place of `ctx=`."""

    @functools.wraps(function)
    def renaming(*args: Any, device: Any = None, **kwargs: Any) -> Any:
        if device is not None:
            kwargs["ctx"] = one_of(kwargs.get("ctx"), device)
        return function(*args, **kwargs)

    return cast(_Function, renaming)
