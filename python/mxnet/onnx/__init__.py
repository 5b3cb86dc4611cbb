"""Export to ONNX and import from it. The `onnx` package is imported only when a call needs it."""

from .export import export_model
from .imports import get_model_metadata, import_model, import_to_gluon

__all__ = ["export_model", "get_model_metadata", "import_model", "import_to_gluon"]
