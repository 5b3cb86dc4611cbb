"""What this build can do, under the names that MXNet gives its features."""

from __future__ import annotations

from importlib.util import find_spec
from typing import NamedTuple

from . import _core
from .base import MXNetError

__all__ = ["Feature", "Features", "feature_list", "gpu_status"]


class Feature(NamedTuple):
    """A feature's name, and whether this build has it."""

    name: str
    enabled: bool

    def __repr__(self) -> str:
        return f"{'✔' if self.enabled else '✖'} {self.name}"


def feature_list() -> list[Feature]:
    """Every feature."""
    features = _core.features() | {"DIST_KVSTORE": find_spec("mpi4py") is not None}
    return [Feature(*feature) for feature in features.items()]


def gpu_status() -> str:
    """One line that names the GPUs and their libraries, or says why none can be used."""
    return _core.gpu_status()


class Features(dict[str, Feature]):
    """The features by name. There is one instance."""

    _instance: Features | None = None

    def __new__(cls) -> Features:
        if cls._instance is None:
            cls._instance = super().__new__(cls)
            cls._instance.update((feature.name, feature) for feature in feature_list())
        return cls._instance

    def __repr__(self) -> str:
        return repr(list(self.values()))

    def is_enabled(self, feature_name: str) -> bool:
        """Whether this build has the feature, whose name may be in any case."""
        if feature_name.upper() not in self:
            raise MXNetError(f"expected a feature among {list(self)}, got {feature_name!r}")
        return self[feature_name.upper()].enabled
