"""Pooling over one to three spatial axes.

Sizes are one number, or one for each axis; `strides` defaults to `pool_size`. `ceil_mode` keeps a
last window that hangs over the edge. `count_include_pad` counts padding in an average's divisor.
"""

from __future__ import annotations

from typing import Any, ClassVar

from ..block import HybridBlock
from ..block.front_ends import for_both_front_ends
from .windows import Extents, checked_layout, per_axis


class _Pooling(HybridBlock):
    _rank: ClassVar[int]
    _pool_type: ClassVar[str]

    def __init__(
        self,
        pool_size: Extents = 2,
        strides: Extents | None = None,
        padding: Extents = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs: dict[str, Any] = {
            "kernel": per_axis(pool_size, self._rank, "pool_size"),
            "stride": per_axis(pool_size if strides is None else strides, self._rank, "strides"),
            "pad": per_axis(padding, self._rank, "padding"),
            "global_pool": False,
            "pool_type": self._pool_type,
            "layout": checked_layout(layout, self._rank),
            "pooling_convention": "full" if ceil_mode else "valid",
        }

    def _alias(self) -> str:
        return "pool"

    def __repr__(self) -> str:
        ceil_mode = self._kwargs["pooling_convention"] == "full"
        return type(self).__name__ + (
            "(size={kernel}, stride={stride}, padding={pad}, ceil_mode={ceil_mode}, "
            "global_pool={global_pool}, pool_type={pool_type}, layout={layout})"
        ).format(ceil_mode=ceil_mode, **self._kwargs)

    @for_both_front_ends
    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)


class _AveragePooling(_Pooling):
    _pool_type = "avg"

    def __init__(
        self,
        pool_size: Extents = 2,
        strides: Extents | None = None,
        padding: Extents = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, layout, **kwargs)
        self._kwargs["count_include_pad"] = count_include_pad


class _GlobalPooling(_Pooling):
    def __init__(self, layout: str | None = None, **kwargs: Any) -> None:
        super().__init__(pool_size=1, ceil_mode=True, layout=layout, **kwargs)
        self._kwargs["global_pool"] = True


class MaxPool1D(_Pooling):
    """The maximum of each window of a sequence."""

    _rank, _pool_type = 1, "max"

    def __init__(
        self,
        pool_size: Extents = 2,
        strides: Extents | None = None,
        padding: Extents = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, layout, **kwargs)


class MaxPool2D(_Pooling):
    """The maximum of each window of an image."""

    _rank, _pool_type = 2, "max"

    def __init__(
        self,
        pool_size: Extents = 2,
        strides: Extents | None = None,
        padding: Extents = 0,
        layout: str = "NCHW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, layout, **kwargs)


class MaxPool3D(_Pooling):
    """The maximum of each window of a volume."""

    _rank, _pool_type = 3, "max"


class AvgPool1D(_AveragePooling):
    """The mean of each window of a sequence."""

    _rank = 1

    def __init__(
        self,
        pool_size: Extents = 2,
        strides: Extents | None = None,
        padding: Extents = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, layout, count_include_pad, **kwargs
        )


class AvgPool2D(_AveragePooling):
    """The mean of each window of an image."""

    _rank = 2


class AvgPool3D(_AveragePooling):
    """The mean of each window of a volume."""

    _rank = 3


class GlobalMaxPool1D(_GlobalPooling):
    """The maximum of each channel over a whole sequence."""

    _rank, _pool_type = 1, "max"


class GlobalMaxPool2D(_GlobalPooling):
    """The maximum of each channel over a whole image."""

    _rank, _pool_type = 2, "max"


class GlobalMaxPool3D(_GlobalPooling):
    """The maximum of each channel over a whole volume."""

    _rank, _pool_type = 3, "max"


class GlobalAvgPool1D(_GlobalPooling):
    """The mean of each channel over a whole sequence."""

    _rank, _pool_type = 1, "avg"


class GlobalAvgPool2D(_GlobalPooling):
    """The mean of each channel over a whole image."""

    _rank, _pool_type = 2, "avg"


class GlobalAvgPool3D(_GlobalPooling):
    """The mean of each channel over a whole volume."""

    _rank, _pool_type = 3, "avg"
