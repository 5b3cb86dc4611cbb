"""Reading and augmenting pictures, and iterators over them."""

from .. import io, recordio
from .. import ndarray as nd
from . import augmenters, detection, functions, image
from . import detection as det
from .augmenters import *  # noqa: F403
from .detection import *  # noqa: F403
from .functions import *  # noqa: F403
from .image import ImageIter

__all__ = ["ImageIter", "det", "detection", "image"]
__all__ += augmenters.__all__
__all__ += detection.__all__
__all__ += functions.__all__
