"""Helpers for testing code that uses MXNet's API."""

from ..util import use_np
from .comparison import *  # noqa: F403
from .consistency import *  # noqa: F403
from .data import *  # noqa: F403
from .fixtures import *  # noqa: F403
from .graphs import *  # noqa: F403
from .inputs import *  # noqa: F403
from .statistics import *  # noqa: F403
