import numpy
import pytest

import mxnet as mx
from mxnet import nd, np

S = numpy.s_
SHAPE = (3, 4, 5)
VALUES = numpy.arange(60, dtype="float32").reshape(SHAPE)
MASK = VALUES % 3 == 0

ALIASING_KEYS = [S[1], S[-1], S[1:3], S[1, 2], S[1, 1:3], S[None], S[...], S[2, None, 1, 1:4], ()]
COPYING_KEYS = [
    S[::2],
    S[::-1],
    S[:, 1],
    S[..., -2],
    S[1, ::-2, None],
    S[:, 1:3, 4:0:-2],
    S[2:1],
    S[-100:100:2],
    S[[2, 0]],
    S[:, [1, -1]],
    S[[0, 1], [3, 2]],
    S[[0, 1], :, [3, 2]],
    S[1, :, [3, 2]],
    S[:, 1, [3, 2]],
    S[[[0], [2]], ::-1, [1, 4]],
    S[None, [1], None, [2, 0]],
    S[1:, [[0, 1], [2, 3]], None],
    S[numpy.array([1], "int32"), ..., numpy.int64(2)],
    S[[]],
    S[MASK],
    S[MASK[:, :, 0]],
    S[:, MASK[0]],
    S[[True, False, True], 1:],
]
KEYS = ALIASING_KEYS + COPYING_KEYS
both_classes = pytest.mark.parametrize("make", [nd.array, np.array])


def same(array, expected):
    numpy.testing.assert_array_equal(
        array.asnumpy(), numpy.asarray(expected, array.dtype), strict=True
    )


@both_classes
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_reading_and_its_gradient_follow_numpy(make, key):
    x = make(VALUES)
    x.attach_grad()
    with mx.autograd.record():
        part = x[key]
    assert type(part) is type(x)
    same(part, VALUES[key])

    head = VALUES[key] + 1
    part.backward(make(head))
    expected = numpy.zeros_like(VALUES)
    numpy.add.at(expected, key, head)
    same(x.grad, expected)


@both_classes
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_assignment_follows_numpy(make, key):
    block = -VALUES[key]
    for value in (7, block, block[None], numpy.full(block.shape[-1:], 2.5)):
        x, expected = make(VALUES), VALUES.copy()
        x[key] = make(value) if value is block else value
        expected[key] = numpy.reshape(value, numpy.shape(value)[-block.ndim :])
        same(x, expected)


@both_classes
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_only_consecutive_elements_are_shared(make, key):
    x, expected = make(VALUES), VALUES.copy()
    x[key][...] = -1
    if any(key is aliasing for aliasing in ALIASING_KEYS):
        expected[key] = -1
    same(x, expected)


def test_one_element_has_a_shape_by_class_and_mode():
    assert nd.array(VALUES)[1, 2, 3].shape == nd.arange(3)[1].shape == (1,)
    assert np.array(VALUES)[1, 2, 3].shape == np.arange(3)[1].shape == ()
    with mx.np_shape():
        assert nd.arange(3)[1].shape == ()


def test_true_is_a_mask_only_for_numpy_arrays():
    same(nd.array(VALUES)[True], VALUES[1])
    same(np.array(VALUES)[True], VALUES[True])
    same(np.array(VALUES)[False, 1], VALUES[False, 1])


def test_arrays_of_floats_serve_as_positions():
    same(nd.array(VALUES)[nd.array([2, 0]), 1], VALUES[[2, 0], 1])


@both_classes
def test_overlapping_assignment_reads_the_old_values(make):
    x = make([0, 1, 2, 3, 4])
    x[1:] = x[:-1]
    same(x, [0, 0, 1, 2, 3])


@both_classes
@pytest.mark.parametrize(
    "key",
    [
        S[3],
        S[-4],
        S[0, 4],
        S[0, 0, 0, 0],
        S[..., ...],
        S[[0, 3]],
        S[[0, 1], [0, 1, 2]],
        1.5,
        "a",
        2**70,
        MASK[0],
    ],
    ids=str,
)
def test_a_bad_key_raises_and_changes_nothing(make, key):
    x = make(VALUES)
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 1
    same(x, VALUES)


def test_a_value_that_does_not_fit_names_both_shapes():
    with pytest.raises(ValueError, match=r"\(2,\).*\(4, 5\)"):
        nd.array(VALUES)[0] = [1, 2]


def test_iteration_gives_rows():
    assert [row.tolist() for row in np.array(VALUES)] == VALUES.tolist()
    with pytest.raises(TypeError):
        iter(np.array(1))
