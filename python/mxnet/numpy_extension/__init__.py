"""`mx.npx`: what deep learning needs beyond NumPy's functions, for `mx.np` arrays."""

from typing import TYPE_CHECKING

from .. import _api
from .._operators import populate
from ..context import Context, cpu, cpu_pinned, current_context, gpu, gpu_memory_info, num_gpus
from ..device import Device, current_device
from ..ndarray import to_dlpack_for_read, to_dlpack_for_write, waitall
from ..ndarray.files import load_numpy as load
from ..ndarray.files import save_numpy as save
from ..numpy.eager import from_dlpack
from ..util import (
    get_cuda_compute_capability,
    is_np_array,
    is_np_default_dtype,
    is_np_shape,
    reset_np,
    set_np,
    set_np_default_dtype,
    use_np,
)
from .control_flow import cond, foreach, while_loop
from .exchange import from_numpy, savez

if TYPE_CHECKING:
    from .._generated.numpy_extension import *  # noqa: F403

__getattr__ = populate(globals(), "npx")
if _api.REDEFINED:
    from ..numpy import second_generation as _second_generation

    _second_generation.redefine(globals(), "npx")
