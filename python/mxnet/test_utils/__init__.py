"""Helpers for testing code that uses MXNet's API."""

from ..util import use_np
from .comparison import (
    almost_equal,
    almost_equal_ignore_nan,
    assert_allclose,
    assert_almost_equal,
    assert_almost_equal_ignore_nan,
    assert_exception,
    default_atols,
    default_rtols,
    get_atol,
    get_rtol,
    same,
    same_array,
)
from .data import (
    DummyIter,
    download,
    get_bz2_data,
    get_cifar10,
    get_mnist,
    get_mnist_iterator,
    get_mnist_ubyte,
    get_zip_data,
)
from .fixtures import (
    default_context,
    default_dtype,
    environment,
    list_gpus,
    np_reduce,
    rand_ndarray,
    rand_shape_2d,
    rand_shape_3d,
    rand_shape_nd,
    rand_sparse_ndarray,
    random_arrays,
    retry,
    set_default_context,
)
from .graphs import (
    check_numeric_gradient,
    check_symbolic_backward,
    check_symbolic_forward,
    simple_forward,
)
