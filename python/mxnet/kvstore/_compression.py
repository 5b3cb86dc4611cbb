"""2-bit gradient compression."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from .. import _core
from ..base import MXNetError
from ..ndarray import NDArray


class Compression:
    """Rounds gradients to `threshold`, 0 or `-threshold`, and adds what is lost to the next ones.

    With no threshold, gradients pass as they are.
    """

    def __init__(self) -> None:
        self.threshold: float | None = None
        self.residuals: dict[Hashable, NDArray] = {}
        self._proposed: dict[Hashable, NDArray] = {}

    def configure(self, settings: Mapping[str, Any]) -> None:
        kind, threshold = settings.get("type"), float(settings.get("threshold", 0.5))
        if kind not in ("2bit", "none") or not threshold > 0:
            raise MXNetError(f"expected the type '2bit' and a positive threshold, got {settings}")
        self.threshold = threshold if kind == "2bit" else None

    def propose(self, source: Hashable, gradient: NDArray) -> NDArray:
        """What to send. It may be proposed again, since only `commit` changes the residual."""
        if self.threshold is None:
            return gradient
        residual = self.residuals.get(source)
        residual = _core.zeros_like(gradient) if residual is None else residual
        sent, self._proposed[source] = _core.quantize(
            gradient, residual.as_in_context(gradient.context), self.threshold
        )
        return sent

    def commit(self, sources: Iterable[Hashable]) -> None:
        if self.threshold is not None:
            self.residuals.update((source, self._proposed.pop(source)) for source in sources)

    def apply(self, source: Hashable, gradient: NDArray) -> NDArray:
        sent = self.propose(source, gradient)
        self.commit([source])
        return sent
