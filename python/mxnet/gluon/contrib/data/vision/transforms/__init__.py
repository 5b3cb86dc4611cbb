"""Transforms of a picture together with its annotations."""

from .bbox import *  # noqa: F403
