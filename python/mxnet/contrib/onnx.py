"""The older home of `mx.onnx.export_model`, and of MXNet's ONNX importer."""

from typing import Any, NoReturn

from ..base import MXNetNotImplementedError
from ..onnx import export_model

__all__ = ["export_model", "import_model", "import_to_gluon", "get_model_metadata"]


def import_model(model_file: Any, ctx: Any = None) -> NoReturn:
    """Not supported: Glueball only writes ONNX."""
    raise MXNetNotImplementedError(
        f"cannot import {model_file}: Glueball exports ONNX models, but does not read them. "
        "Run it in ONNX Runtime, or load the symbol and params files that it was made from"
    )


import_to_gluon = get_model_metadata = import_model
