"""The `glueball` command, and `use_api`. For all else, programs import `mxnet`."""

import os
import sys

__all__ = ["use_api"]


def use_api(version: str) -> None:
    """Chooses MXNet's API of "1.9" or of "2.0", here and in child processes. It must come first."""
    if version not in ("1.9", "2.0"):
        raise ValueError(f"use_api: expected '1.9' or '2.0', got {version!r}")
    chosen = getattr(sys.modules.get("mxnet._api"), "NAME", version)
    if chosen != version:
        raise RuntimeError(
            f"mxnet has the API of {chosen} already: call use_api before importing it"
        )
    os.environ["GLUEBALL_API"] = version
