"""Keeps `fork` safe while other threads are in the package's Python code."""

import importlib
import os
import sys
import threading

# What the package imports on first use, which may be on any thread.
_LOADED_ON_DEMAND = ("mxnet.", "PIL")


def fork_safe_lock() -> "threading.RLock":
    """A lock for the life of the process. `fork` waits for it, so no child finds it held."""
    lock = threading.RLock()
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )
    return lock


def _forget_unfinished_imports() -> None:
    """Lets a child start afresh the imports that it would otherwise wait for for ever.

    Nothing else works: Python resets only its global import lock in a child, has no public way to
    the modules' own, and offers no hook by which `fork` could wait for a user's `import` to end.
    """
    locks = getattr(importlib._bootstrap, "_module_locks", {})
    for name, reference in list(locks.items()):
        owner = getattr(reference(), "owner", None)
        if owner == threading.get_ident() or not name.startswith(_LOADED_ON_DEMAND):
            continue
        locks.pop(name, None)
        if getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False):
            for loaded in list(sys.modules):
                if f"{loaded}.".startswith(f"{name}."):
                    del sys.modules[loaded]


os.register_at_fork(after_in_child=_forget_unfinished_imports)
