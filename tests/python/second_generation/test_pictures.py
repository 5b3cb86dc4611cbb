"""The transforms and loaders of pictures that MXNet 2.0 added."""

import random

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import mxnet as mx
from mxnet import nd
from mxnet.gluon.contrib.data import vision
from mxnet.gluon.data.vision import ImageListDataset, transforms


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)
    mx.random.seed(0)


def numbered(rows, columns):
    return nd.arange(rows * columns).reshape(rows, columns, 1)


@pytest.mark.parametrize("is_hybridized", [False, True])
def test_a_random_crop_reaches_every_place(is_hybridized):
    crop = transforms.RandomCrop((2, 1), pad=(0, 0, 1, 0), pad_value=-1)
    crop.hybridize(is_hybridized)
    seen = {tuple(crop(numbered(2, 2)).asnumpy().ravel()) for _ in range(40)}
    assert seen == {(-1, 0), (0, 1), (-1, 2), (2, 3)}


def test_crops_enlarge_what_is_too_small():
    assert nd.image.random_crop(numbered(2, 3), width=8, height=4).shape == (4, 8, 1)
    whole = nd.image.random_resized_crop(numbered(4, 4), 4, 4, area=(1, 1), ratio=(1, 1))
    assert_array_equal(whole.asnumpy(), numbered(4, 4).asnumpy())
    with pytest.raises(mx.MXNetError, match="xrange"):
        nd.image.random_crop(numbered(2, 2), (0, 2), width=1, height=1)


def test_hybrid_transforms_choose_anew_and_pass_labels_on():
    chain = transforms.HybridCompose(
        [transforms.RandomGray(), transforms.HybridRandomApply(transforms.Normalize(0, 0.5))]
    )
    picture, seen = nd.array([[[0, 0, 100]]], dtype="uint8"), set()
    for _ in range(40):
        changed, label = chain(picture, nd.array([7]))
        seen.add(round(changed[0, 0, 2].asscalar()))
    assert seen == {100, 200, 11, 23} and label.asscalar() == 7


@pytest.mark.parametrize(
    "transform",
    [
        vision.ImageBboxRandomFlipLeftRight(1),
        vision.ImageBboxCrop((2, 1, 6, 7)),
        vision.ImageBboxRandomCropWithConstraints(1),
        vision.ImageBboxRandomExpand(1),
        vision.ImageBboxResize(24, 30, interp=0),
    ],
)
def test_a_box_stays_on_its_object(transform):
    picture = nd.zeros((10, 12, 3), dtype="uint8")
    picture[2:6, 3:10] = 1
    for _ in range(5):
        changed, boxes = transform(picture, nd.array([[3, 2, 10, 6, 8]]))
        rows, columns = numpy.nonzero(changed.asnumpy()[..., 0])
        expected = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 8]
        assert_array_equal(boxes.asnumpy(), [expected])


def test_loaders(tmp_path):
    Image.new("RGB", (8, 4), (255, 0, 51)).save(tmp_path / "a.png")
    (tmp_path / "list.lst").write_text("0\t3\ta.png\r\n1\t4\ta.png\r\n")
    assert ImageListDataset(tmp_path, "list.lst")[1][1].asscalar() == 4
    ((pictures, labels),) = vision.ImageDataLoader(
        2, (3, 2, 4), None, "list.lst", tmp_path, dtype="int32", rand_crop=True, mean=(1, 0, 0)
    )
    assert_allclose(pictures.asnumpy()[0, :, 0, 0], [0, 0, 0.2], 1e-6)
    assert (pictures.shape, labels.dtype) == ((2, 3, 2, 4), numpy.int32)

    box = [9, 0, 0.25, 0.5, 1]
    listed = [[2, 5, *box, "a.png"], [2, 5, *box, *box, "a.png"]]
    ((_, boxes),) = vision.ImageBboxDataLoader(2, (3, 8, 4), path_root=tmp_path, imglist=listed)
    assert boxes.asnumpy()[0].tolist() == [[0, 2, 2, 8, 9], [-1] * 5]
    with pytest.raises(ValueError, match="whole objects"):
        list(vision.ImageBboxDataLoader(1, (3, 2, 2), None, None, tmp_path, imglist=[[1, "a.png"]]))
