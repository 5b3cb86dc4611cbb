"""Loaders that decode and augment pictures, with or without boxes."""

from .dataloader import *  # noqa: F403
from .transforms import *  # noqa: F403
