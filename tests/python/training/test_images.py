import itertools
import random

import numpy as np
import pytest
from PIL import Image

import mxnet as mx
from mxnet import image, nd, recordio
from mxnet.gluon.data import vision
from seeds import SEED

PICTURES = np.random.default_rng(SEED).integers(0, 256, (5, 12, 16, 3), dtype=np.uint8)
BOX = [0.25, 0.5, 0.75, 1]


def write_records(folder, pictures, labels):
    with recordio.MXIndexedRecordIO(folder / "a.idx", folder / "a.rec", "w") as writer:
        for key, (picture, label) in enumerate(zip(pictures, labels)):
            writer.write_idx(
                key, recordio.pack_img((0, label, key, 0), picture[..., ::-1], 1, ".png")
            )
    return str(folder / "a.rec")


@pytest.fixture
def records(tmp_path):
    return write_records(tmp_path, PICTURES, range(5))


@pytest.fixture
def detections(tmp_path):
    """Black pictures with one white object."""
    picture = np.zeros((64, 64, 3), np.uint8)
    picture[32:, 16:48] = 255
    return write_records(tmp_path, [picture] * 16, [[2, 5, 3, *BOX]] * 16)


def test_files_folders_and_lists(tmp_path):
    for number, name in enumerate(["cat/b c.png", "ant/a.PNG"]):
        (tmp_path / name).parent.mkdir()
        Image.fromarray(PICTURES[number]).save(tmp_path / name)
    dataset = vision.ImageFolderDataset(str(tmp_path))
    assert (dataset.synsets, dataset[1][1]) == (["ant", "cat"], 1)
    np.testing.assert_array_equal(dataset[1][0].asnumpy(), PICTURES[0])
    grey = image.imread(tmp_path / "cat/b c.png", 0).asnumpy()
    np.testing.assert_allclose(grey[..., 0], PICTURES[0] @ [0.299, 0.587, 0.114], atol=1)

    def listed(text):
        (tmp_path / "a.lst").write_bytes(text.encode())
        return next(
            image.ImageIter(2, (3, 12, 16), path_imglist=tmp_path / "a.lst", path_root=tmp_path)
        )

    batch = listed("\ufeff 4\t7.0 \tcat/b c.png\t\r\n\r\n9\t8\t ant/a.PNG")
    np.testing.assert_array_equal(batch.data[0].asnumpy(), PICTURES[:2].transpose(0, 3, 1, 2))
    assert batch.label[0].asnumpy().tolist() == [7, 8]
    for text, message in (("0,1,ant/a.PNG", "line 1"), ("0\t1\ta.lst", r"a\.lst: cannot decode")):
        with pytest.raises(mx.MXNetError, match=message):
            listed(text)


@pytest.mark.parametrize(
    ("kind", "mode"), list(enumerate(["constant", "edge", "symmetric", "wrap", "reflect"]))
)
def test_borders(kind, mode):
    framed = image.copyMakeBorder(nd.array(PICTURES[0]), 1, 2, 40, 0, type=kind)
    np.testing.assert_array_equal(
        framed.asnumpy(), np.pad(PICTURES[0], [(1, 2), (40, 0), (0, 0)], mode)
    )


def test_rotation_and_crops():
    planes = PICTURES[:2, :, :12].transpose(0, 3, 1, 2)
    turned = image.imrotate(nd.array(planes), nd.array([90, 180])).asnumpy()
    np.testing.assert_allclose(
        turned, [np.rot90(planes[i], i + 1, (1, 2)) for i in range(2)], atol=1e-3
    )
    part, box = image.center_crop(nd.array(PICTURES[0]), (4, 6))
    assert box == (6, 3, 4, 6)
    np.testing.assert_array_equal(part.asnumpy(), PICTURES[0, 3:9, 6:10])
    assert image.resize_short(nd.array(PICTURES[0]), 6).shape == (6, 8, 3)


def test_colour_augmenters_leave_a_flat_grey_grey():
    random.seed(SEED)
    grey = nd.full((20, 30, 3), 100, dtype="uint8")
    augmenters = image.CreateAugmenter(
        (3, 8, 9), 16, True, True, True, 60, 2, 0, 0.5, 0.5, 0.5, 0, 1
    )
    np.testing.assert_allclose(
        image.SequentialAug(augmenters)(grey).asnumpy(), np.full((8, 9, 3), 20), atol=0.2
    )


def test_record_readers_agree(records, tmp_path):
    np.testing.assert_array_equal(vision.ImageRecordDataset(records)[2][0].asnumpy(), PICTURES[2])
    middles = PICTURES[[3, 4, 0], 2:10, 3:13].transpose(0, 3, 1, 2)
    for kind in (image.ImageIter, mx.io.ImageRecordIter):
        _, last = kind(batch_size=3, data_shape=(3, 8, 10), path_imgrec=records)
        assert (last.label[0].asnumpy().tolist(), last.pad) == ([3, 4, 0], 1)
        np.testing.assert_array_equal(last.data[0].asnumpy(), middles)
    (batch,) = mx.io.ImageRecordIter(
        path_imgrec=records,
        data_shape=(3, 12, 16),
        batch_size=5,
        mirror=True,
        std_g=2,
        mean_img=tmp_path / "mean",
    )
    expected = (PICTURES - PICTURES.mean(0))[:, :, ::-1] / [1, 2, 1]
    np.testing.assert_allclose(batch.data[0].asnumpy(), expected.transpose(0, 3, 1, 2), atol=1e-4)


def test_augmented_batches_depend_on_the_seed_and_not_on_threads(records):
    def run(**settings):
        iterator = mx.io.ImageRecordIter(
            path_imgrec=records,
            data_shape=(3, 8, 8),
            batch_size=1,
            shuffle=True,
            rand_mirror=True,
            random_resized_crop=True,
            min_random_area=0.3,
            max_rotate_angle=20,
            brightness=0.3,
            contrast=0.3,
            saturation=0.3,
            random_h=20,
            random_s=20,
            random_l=20,
            pca_noise=0.1,
            **settings,
        )
        return np.array([batch.data[0].asnumpy() for batch in iterator])

    np.testing.assert_array_equal(run(preprocess_threads=1), run(preprocess_threads=4))
    assert not np.array_equal(run(), run(seed_aug=1))


def test_reading_ahead_for_a_gpu_changes_no_batch(records, monkeypatch):
    def run():
        batches = mx.io.ImageRecordIter(path_imgrec=records, data_shape=(3, 8, 8), batch_size=2)
        epochs = []
        for count in (9, 9, 2, 1, 9):
            epochs.append([batch.index.tolist() for batch in itertools.islice(batches, count)])
            batches.reset()
        return epochs

    whole = [[0, 1], [2, 3], [4, 0]]
    assert run() == [whole, [[1, 2], [3, 4]], whole[:2], whole[:1], whole]
    expected = run()
    monkeypatch.setattr(mx._core, "is_gpu_in_use", lambda: True)
    assert run() == expected


def planes_of(records, shape, **settings):
    batches = mx.io.ImageRecordIter(path_imgrec=records, data_shape=shape, batch_size=5, **settings)
    return next(batches).data[0].asnumpy().transpose(0, 2, 3, 1)


@pytest.mark.parametrize("method", range(5))
@pytest.mark.parametrize("border", [0, 1])
def test_half_a_turn_is_about_opencv_s_centre(records, method, border):
    turned = np.pad(PICTURES[:, :0:-1, :0:-1], [(0, 0), (1, 0), (1, 0), (0, 0)], constant_values=9)
    settings = {"rotate_list": "180,180", "fill_value": 9, "inter_method": method, "pad": border}
    np.testing.assert_array_equal(planes_of(records, (3, 12, 14), **settings), turned[:, :, 1:-1])


def test_a_warp_between_pixels_blends_them(records):
    doubled = planes_of(records, (3, 24, 32), min_random_scale=2, max_random_scale=2)
    np.testing.assert_array_equal(doubled[:, ::2, ::2], PICTURES)
    right = np.pad(PICTURES[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)], constant_values=255)
    np.testing.assert_array_equal(doubled[:, ::2, 1::2], (PICTURES.astype(int) + right + 1) // 2)


@pytest.mark.parametrize("jitter", ["brightness", "contrast", "saturation"])
def test_jitters_move_pixels_along_a_line_from_their_anchor(tmp_path, jitter):
    pixels = PICTURES // 4 + 96
    found = planes_of(write_records(tmp_path, pixels, range(5)), (3, 12, 16), **{jitter: 0.5})
    grey = pixels @ np.array([[0.299], [0.587], [0.114]])
    anchors = {"brightness": 0, "contrast": grey.mean((1, 2), keepdims=True), "saturation": grey}
    before, after = pixels - anchors[jitter], found - anchors[jitter]
    gains = (after * before).sum((1, 2, 3)) / (1.0 * before * before).sum((1, 2, 3))
    np.testing.assert_allclose(after, before * gains.reshape(5, 1, 1, 1), atol=1)
    assert np.ptp(gains) > 0.1 and abs(gains - 1).max() < 0.51


def test_a_mean_picture_is_taken_away_before_mirroring(records, tmp_path):
    mean = PICTURES[0] / 2
    nd.save(tmp_path / "mean", [nd.array(mean.transpose(2, 0, 1))])
    found = planes_of(records, (3, 12, 16), mean_img=tmp_path / "mean", mirror=True)
    np.testing.assert_array_equal(found, (PICTURES - mean)[:, :, ::-1])
    signed = planes_of(records, (3, 12, 16), mean_r=99.5, dtype="int8")
    np.testing.assert_array_equal(signed, (PICTURES - [100, 0, 0]).clip(max=127))


@pytest.mark.parametrize(
    "settings",
    [
        {"pad": 2**31 - 1},
        {"resize": 2**31 - 1},
        {"resize": 2**40},
        {"max_aspect_ratio": float("nan")},
        {"min_random_scale": 0, "max_random_scale": 0},
        {"min_random_scale": 1e300, "max_random_scale": 1e300},
        {"min_crop_size": 5, "max_crop_size": 99},
        {"inter_method": 7},
        {"num_parts": 9},
    ],
)
def test_settings_that_cannot_work_are_refused(records, settings):
    with pytest.raises(mx.MXNetError):
        planes_of(records, (3, 8, 8), **settings)


def test_record_iterator_names_what_is_wrong(records):
    with pytest.raises(mx.MXNetError, match=r"a\.rec, record 0: label_width"):
        next(
            mx.io.ImageRecordIter(
                path_imgrec=records, data_shape=(3, 8, 8), batch_size=1, label_width=2
            )
        )
    with pytest.warns(UserWarning, match="no setting rand_miror"):
        mx.io.ImageRecordIter(
            path_imgrec=records, data_shape=(3, 8, 8), batch_size=1, rand_miror=True
        )


def assert_boxes_frame_the_white(pictures, objects):
    assert len(np.unique(objects, axis=0)) > 4
    for picture, row in zip(pictures, objects):
        rows, columns = np.nonzero(picture[0] > 190)
        found = [3, *np.divide([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], 64)]
        np.testing.assert_allclose(row, found, atol=0.04)


def test_detection_augmenters_move_boxes_with_the_picture(detections):
    random.seed(SEED)
    batch = next(
        image.ImageDetIter(
            16, (3, 64, 64), detections, rand_crop=0.7, rand_pad=0.7, rand_mirror=True
        )
    )
    assert_boxes_frame_the_white(batch.data[0].asnumpy(), batch.label[0].asnumpy()[:, 0])
    drawn = next(image.ImageDetIter(1, (3, 64, 64), detections).draw_next(color=(1, 2, 3)))
    assert drawn[32, 16].tolist() == [1, 2, 3]


def test_detection_records_move_boxes_with_the_picture(detections):
    (batch,) = mx.io.ImageDetRecordIter(
        path_imgrec=detections,
        data_shape=(3, 64, 64),
        batch_size=16,
        label_pad_width=8,
        rand_mirror_prob=0.5,
        rand_pad_prob=0.7,
        max_pad_scale=2,
        rand_crop_prob=0.7,
        min_crop_scales=0.5,
        min_crop_overlaps=0.1,
    )
    labels = batch.label[0].asnumpy()
    assert labels[0, [0, 1, 2, 3, 4, 5, 11]].tolist() == [3, 64, 64, 7, 2, 5, -1]
    assert_boxes_frame_the_white(batch.data[0].asnumpy(), labels[:, 6:11])


@pytest.mark.parametrize(("name", "axis"), [("left_right", 1), ("top_bottom", 0)])
def test_random_flips_happen_half_of_the_time(name, axis):
    mx.random.seed(SEED)
    pixels = np.arange(12.0).reshape(2, 2, 3)
    flip = getattr(mx.nd.image, f"random_flip_{name}")
    results = [flip(mx.nd.array(pixels)).asnumpy().tolist() for _ in range(200)]
    flipped = results.count(np.flip(pixels, axis).tolist())
    assert flipped + results.count(pixels.tolist()) == 200
    assert 70 < flipped < 130


def test_random_colour_changes_have_the_asked_spread():
    mx.random.seed(SEED)
    grey = mx.nd.full((2, 2, 3), 100)
    jitter, light = mx.nd.image.random_color_jitter, mx.nd.image.random_lighting
    levels = np.array([jitter(grey, 0.2, 0.5, 0.5, 0.1).asnumpy() for _ in range(200)])
    # Contrast, saturation and hue leave an even grey alone.
    assert np.ptp(levels, axis=(1, 2, 3)).max() < 0.01
    assert 80 <= levels.min() < 83 and 117 < levels.max() <= 120
    greens = [light(grey, 0.1)[0, 0, 1].asscalar() for _ in range(400)]
    assert np.std(greens) == pytest.approx(0.1 * 55.46 * 0.5808, rel=0.15)
