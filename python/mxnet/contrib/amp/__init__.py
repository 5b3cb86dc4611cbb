"""Mixed precision."""

from . import amp, loss_scaler
from .amp import *  # noqa: F403
