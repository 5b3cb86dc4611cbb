"""Formulas for dynamic sizes hold at every size, and not only near the example."""

import itertools

import numpy as np
import pytest

import mxnet as mx
from exporting.helpers import Exported, run_in_engine

S = mx.sym
DATA = S.var("data")
IMAGES = {"data": (1, 1, None, None)}


def check_all(model, shapes):
    """At those of the shapes that the engine takes, which must be most."""
    taken = 0
    for shape in shapes:
        try:
            run_in_engine(model.symbol, model.parameters, {"data": np.ones(shape, "float32")})
        except mx.MXNetError:
            continue
        model.check(data=shape)
        taken += 1
    assert taken > len(shapes) / 2


def rows(x, begin, end):
    return S.slice(x, begin=(begin,), end=(end,))


def with_its_size(x):
    """So that the formula is computed, and not only left to ONNX's own operator."""
    return S.Group([x, S.shape_array(x), S.mean(x), S.tile(x, reps=2)])


@pytest.mark.parametrize(
    ("bounds", "sizes"),
    [
        ((0, 100_000, 1), (3, 99_999, 100_000, 100_003)),
        ((-70_000, None, 1), (3, 69_999, 70_000, 70_001)),
        ((2, 50_000, 7), (3, 9, 10, 49_996, 49_997, 50_020)),
        ((40_000, None, -3), (1, 2, 39_999, 40_001, 40_005)),
        ((-2, -60_000, -1), (2, 59_999, 60_000, 60_007)),
    ],
)
def test_a_slice_has_limits_beyond_any_size_near_the_example(tmp_path, bounds, sizes):
    begin, end, step = bounds
    part = S.slice(DATA, begin=(begin,), end=(end,), step=(step,))
    model = Exported(tmp_path, with_its_size(part), {"data": (8,)}, dynamic=True)
    check_all(model, [(size,) for size in sizes])


def test_a_limit_on_one_axis_does_not_reach_another_of_the_same_name(tmp_path):
    net = with_its_size(S.slice(DATA, begin=(0, 0), end=(300, None)).transpose())
    model = Exported(tmp_path, net, {"data": (4, 4)}, {"data": ("side", "side")})
    check_all(model, [(1, 1), (299, 299), (305, 305)])


def test_every_slice_of_short_axes(tmp_path):
    ends = (None, -4, -1, 0, 2)
    with mx.np_shape():
        parts = [
            S.slice(DATA, begin=(begin,), end=(end,), step=(step,))
            for begin, end, step in itertools.product(ends, ends, (1, 2, -1, -3))
        ]
        net = S.Group([S.concat(*parts, dim=0), S.concat(*map(S.shape_array, parts), dim=0)])
        model = Exported(tmp_path, net, {"data": (5,)}, dynamic=True)
        check_all(model, [(size,) for size in range(2, 9)])


@pytest.mark.parametrize(
    "settings",
    [
        {"scale_height": 0.37, "scale_width": 0.7},
        {"scale_height": 1 / 3, "scale_width": 1.0001},
        {"scale_height": 1.5, "scale_width": 2, "mode": "odd_scale"},
        {"mode": "to_odd_down"},
        {"mode": "to_even_up"},
    ],
    ids=str,
)
def test_resizing_rounds_as_the_engine_does(tmp_path, settings):
    net = S.shape_array(S.contrib.BilinearResize2D(DATA, **settings))
    model = Exported(tmp_path, net, {"data": (1, 1, 9, 9)}, IMAGES)
    check_all(model, [(1, 1, n, n + 1) for n in range(3, 40)] + [(1, 1, 100, 10_001)])


@pytest.mark.parametrize(
    ("convention", "pad"), [("valid", 0), ("valid", 2), ("full", 1), ("same", 0)]
)
def test_windows_are_counted_for_every_remainder(tmp_path, convention, pad):
    x = S.Convolution(DATA, kernel=(3,), stride=(5,), dilate=(2,), pad=(1,), num_filter=2)
    x = S.Pooling(x, kernel=(6,), stride=(4,), pad=(pad,), pooling_convention=convention)
    x = S.Deconvolution(x, kernel=(4,), stride=(3,), adj=(1,), num_filter=1)
    model = Exported(tmp_path, with_its_size(x), {"data": (1, 1, 70)}, {"data": (1, 1, None)})
    check_all(model, [(1, 1, size) for size in range(30, 110)])


SHAPED = {
    "sum of two sizes": lambda x: S.concat(x.max(axis=0), x.max(axis=1), dim=0),
    "product of sums": lambda x: S.concat(x, rows(x, 0, 1), dim=0).repeat(3, axis=1).reshape(-1),
    "merged and split": lambda x: S.stack(x, x, x).reshape((3, -3)).reshape((-4, 1, -1, -2)),
    "pieces": lambda x: S.split(S.tile(x, reps=(1, 7)), num_outputs=7, axis=1)[5],
    "diagonal": lambda x: S.diag(S.tile(x, reps=(4, 1)), k=-3),
    "rolled": lambda x: S.np.roll(x.as_np_ndarray(), (7, -5), (0, 1)).as_nd_ndarray(),
    "uneven pieces": lambda x: S.np.array_split(x.as_np_ndarray(), 3, 1)[0].as_nd_ndarray(),
    "assigned": lambda x: S._internal._slice_assign_scalar(x, 5, begin=(1, -9), end=(6, None)),
    "counted in threes": lambda x: S.contrib.arange_like(x, start=1, repeat=3),
    "first rows": lambda x: rows(x, -1, None).squeeze(axis=0) * rows(x, 0, 1).reshape(-1),
}


@pytest.mark.parametrize("name", SHAPED)
def test_sizes_that_operators_compute(tmp_path, name):
    with mx.np_shape():
        net = with_its_size(SHAPED[name](DATA))
        model = Exported(tmp_path, net, {"data": (4, 6)}, {"data": (None, None)})
        check_all(model, list(itertools.product((1, 2, 7, 13), (1, 3, 5, 20))))


def test_sizes_that_cancel_keep_their_names(tmp_path):
    x = S.Convolution(DATA, kernel=(3, 3), pad=(1, 1), num_filter=4)
    x = S.Pooling(S.depth_to_space(x, block_size=2), kernel=(2, 2), stride=(2, 2))
    net = S.concat(rows(x, 0, 1), rows(x, 1, None), dim=0)
    shape = ("batch", 1, "height", "width")
    with mx.np_shape():
        model = Exported(tmp_path, net, {"data": (2, 1, 8, 8)}, {"data": shape})
    assert model.session.get_outputs()[0].shape == list(shape)


def test_a_long_chain_of_limits_stays_small(tmp_path):
    x = DATA
    for limit in range(60):
        x = rows(rows(S.concat(x, S.ones((5,)), dim=0), 2, 900 - limit), None, -3)
    model = Exported(tmp_path, with_its_size(x), {"data": (8,)}, dynamic=True)
    assert len(model.graph.node) < 400
    check_all(model, [(1,), (830,), (1000,)])


def test_a_state_takes_a_size_that_a_later_node_shows(tmp_path):
    net = S.FullyConnected(S.zeros((0, 3)) + 1, num_hidden=3) * DATA.reshape((-1, 3))
    model = Exported(tmp_path, net, {"data": (2, 4, 3)}, {"data": (None, None, 3)})
    check_all(model, [(1, 1, 3), (5, 7, 3)])


def test_a_refusal_names_the_dimension_at_fault(tmp_path):
    net = S.contrib.AdaptiveAvgPooling2D(S.relu(DATA), output_size=3)
    with pytest.raises(NotImplementedError, match=r"AdaptiveAvgPooling2D .*give 'width' a fixed"):
        Exported(tmp_path, net, {"data": (2, 4, 7, 7)}, {"data": ("batch", "depth", 7, "width")})
