"""Conversion of networks to 8-bit integers, which Glueball does not have."""

from typing import Any, NoReturn

from ..base import MXNetNotImplementedError


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    """Raises, since there are no int8 layers."""
    raise MXNetNotImplementedError(
        "Glueball cannot quantize a network, as it has no int8 layers: run the float32 model"
    )


quantize_net = quantize_net_v2 = quantize_model = quantize_model_mkldnn = _refuse
quantize_graph = calib_graph = _refuse
