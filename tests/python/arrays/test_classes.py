import copy
import gc
import operator
import pickle
import struct
import subprocess
import sys
import threading
import weakref
from pathlib import Path

import numpy
import pytest

import mxnet as mx
from mxnet import nd, np

DTYPES = [
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
]
both_classes = pytest.mark.parametrize("make", [nd.array, np.array])


def values(array):
    return array.asnumpy().tolist()


def run_script(script):
    subprocess.run([sys.executable, "-c", script], cwd=Path(mx.__file__).parents[1], check=True)


def test_default_dtypes():
    doubles = numpy.ones(2)
    assert nd.array(doubles).dtype is numpy.float32
    assert nd.array(nd.ones(2, dtype="int32")).dtype is numpy.int32
    assert np.array(doubles).dtype == numpy.float64
    assert np.array([1, 2]).dtype == numpy.float32


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_survives_numpy_and_pickle(dtype):
    source = numpy.arange(6).reshape(2, 3).astype(dtype).T
    restored = pickle.loads(pickle.dumps(np.array(source, ctx=mx.cpu(1))))
    assert type(restored) is np.ndarray and restored.ctx == mx.cpu(1)
    numpy.testing.assert_array_equal(restored.asnumpy(), source, strict=True)


def test_bfloat16_and_foreign_byte_order():
    halves = pickle.loads(pickle.dumps(nd.array([1.5, -2], dtype="bfloat16")))
    assert values(halves.astype("float32")) == [1.5, -2]
    assert values(np.array(numpy.array([1, 258], ">i4"))) == [1, 258]


def test_the_pickles_of_mxnet_load():
    record = struct.pack("<Iiiqiii2f", 0xF993FAC9, 0, 1, 2, 1, 0, 0, 1.5, 2.5)
    array = nd.NDArray(None)
    array.__setstate__({"handle": bytearray(record)})
    assert values(array) == [1.5, 2.5]


def test_large_integers_stay_exact():
    x = nd.array([2**53 + 1], dtype="int64")
    assert int(x + 2) == 2**53 + 3
    assert np.array(numpy.array(2**64 - 1, "uint64")).item() == 2**64 - 1


def test_what_shares_memory_and_what_does_not():
    x = nd.zeros((2, 2))
    shared = [
        x.reshape(4),
        x.reshape(0, -1),
        x.detach(),
        x.as_np_ndarray(),
        x.flatten(inplace=True),
    ]
    copies = [x.T, x.copy(), x.astype("float32"), x.flatten(), nd.reshape(x, (4,)), copy.copy(x)]
    copies += [nd.array(x), x.as_np_ndarray().reshape(4), x.copyto(mx.cpu()), copy.deepcopy(x)]
    x += 1
    assert all(array.asnumpy().all() for array in shared)
    assert not any(array.asnumpy().any() for array in copies)
    assert x[:] is x.as_in_context(mx.cpu()) is x.astype("float32", copy=False) is x


@pytest.mark.parametrize(
    ("arguments", "keywords", "shape"),
    [
        ((6, -1), {}, (6, 4)),
        (((0, -3),), {}, (2, 12)),
        ((), {"shape": [-4, 1, 2, -2]}, (1, 2, 3, 4)),
        ((-1, 0), {"reverse": True}, (6, 4)),
    ],
)
def test_reshape_codes(arguments, keywords, shape):
    assert nd.zeros((2, 3, 4)).reshape(*arguments, **keywords).shape == shape


@both_classes
@pytest.mark.parametrize("shape", [(5,), (-1, 4), (-1, -1), (2**40, 2**40), (-7, 1)])
def test_a_bad_reshape_raises(make, shape):
    with pytest.raises(mx.MXNetError):
        make(numpy.zeros(6, "float32")).reshape(shape)


@both_classes
@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "mod", "pow", "lt", "ge", "eq"])
def test_operators_in_every_form(make, name):
    a, b = numpy.array([[1, 2], [3, 4]], "float32"), numpy.array([3, 2], "float32")
    apply = getattr(operator, name)
    cases = [(make(a), make(b), a, b), (make(a), 2, a, 2), (numpy.float32(3), make(a), 3, a)]
    for left, right, numpy_left, numpy_right in cases:
        result = apply(left, right)
        assert type(result) is type(make(a))
        numpy.testing.assert_allclose(result.asnumpy(), apply(numpy_left, numpy_right), rtol=1e-6)


@both_classes
@pytest.mark.parametrize("name", ["iadd", "isub", "imul", "itruediv", "imod"])
@pytest.mark.parametrize("size", [3, 3000])
def test_in_place_operators_write_through_aliases(make, name, size):
    start = numpy.arange(2 * size, dtype="float32").reshape(2, size) + 1
    for operand in (2, start[0] % 5 + 1, start % 7 + 1):
        x = make(start)
        flat = x.as_nd_ndarray().reshape(-1)
        assert (
            getattr(operator, name)(x, operand if numpy.isscalar(operand) else make(operand)) is x
        )
        expected = getattr(operator, name)(start.copy(), operand)
        numpy.testing.assert_allclose(flat.asnumpy(), expected.ravel(), rtol=1e-6)


def test_bad_operands_raise():
    x = nd.ones(2)
    with pytest.raises(ValueError, match="does not fit"):
        x += nd.ones((2, 2))
    with pytest.raises(TypeError, match="cannot mix"):
        x + numpy.ones(2)
    with pytest.raises(TypeError):
        x + "1"
    with pytest.raises(ValueError, match="ambiguous"):
        bool(x)
    assert values(x) == [1, 1]


def test_printing():
    assert repr(nd.array([[1, 2]])) == "\n[[1. 2.]]\n<NDArray 1x2 @cpu(0)>"
    assert repr(np.array([[1], [2]])) == "array([[1.],\n       [2.]])"
    assert repr(np.array(3, dtype="int64")) == "array(3, dtype=int64)"
    assert repr(np.zeros((0, 2))) == "array([], shape=(0, 2))"
    assert (str(np.array([1, 2])), f"{np.array(0.5):.2f}") == ("[1. 2.]", "0.50")


class Labelled(nd.NDArray):
    def __init__(self, array, label):
        super().__init__(array.handle)
        self.label = label


def test_subclasses_pickle_and_are_collected():
    x = Labelled(nd.array([1, 2]), "x")
    for clone in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert (type(clone), clone.label, values(clone + x)) == (Labelled, "x", [2, 4])
    x.cycle = x
    references = [weakref.ref(x), weakref.ref(np.ones(1))]
    del x
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_the_submodules_of_np_need_no_import():
    run_script("import mxnet as mx; mx.np.linalg.norm(mx.np.ones(2))")


def test_numpy_arrays_lack_the_classic_methods():
    assert hasattr(nd.ones(1), "relu") and not hasattr(np.ones(1), "relu")


def test_the_default_context_and_modes_belong_to_a_thread():
    seen = []

    def look():
        seen.append((nd.zeros(1).context, mx.is_np_shape(), mx.is_np_array()))

    with mx.cpu(2), mx.np_shape(), mx.np_array():
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()
        look()
    look()
    assert seen == [(mx.cpu(0), False, False), (mx.cpu(2), True, True), (mx.cpu(0), False, False)]


def test_use_np_covers_a_class():
    @mx.use_np
    class Probe:
        def __init__(self):
            self.modes = [mx.is_np_array()]

        @property
        def mode(self):
            return mx.is_np_shape()

    assert Probe().modes == [True] and Probe().mode and not mx.is_np_shape()


def test_a_gpu_is_refused_by_name():
    assert mx.context.num_gpus() == 0
    for use in (lambda: nd.zeros(1, mx.gpu()), lambda: nd.ones(1).as_in_context(mx.gpu())):
        with pytest.raises(mx.MXNetError, match=r"gpu\(0\)"):
            use()


def test_import_is_lazy_and_exit_survives_a_busy_daemon_thread():
    script = """
import sys, threading
import mxnet as mx
assert not {"mxnet.gluon", "mxnet.symbol", "mxnet.numpy"} & set(sys.modules)
started = threading.Event()
def work():
    x = mx.nd.array([[1.0] * 300] * 300)
    while True:
        mx.nd.dot(x, x)
        started.set()
threading.Thread(target=work, daemon=True).start()
started.wait()
"""
    run_script(script)


def test_an_array_stands_for_its_dtype():
    like = mx.nd.ones(1, dtype="float16")
    assert mx.nd.ones(2).astype(like, copy=False).dtype == mx.nd.zeros(2, dtype=like).dtype
    assert mx.np.ones(2).astype(like.as_np_ndarray()).dtype == np.float16
