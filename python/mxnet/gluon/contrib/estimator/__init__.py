"""A ready-made training loop, extended by event handlers."""

from . import batch_processor, estimator, event_handler
from .batch_processor import BatchProcessor
from .estimator import Estimator
from .event_handler import *  # noqa: F403

__all__ = ["Estimator", "BatchProcessor", "batch_processor", "estimator", "event_handler"]
__all__ += event_handler.__all__
