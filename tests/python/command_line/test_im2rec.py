import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from glueball.commands import im2rec
from mxnet import recordio
from mxnet.io.files import read_image_list

ORDER = [4, 0, 5, 8, 6, 1, 3, 7, 2]  # in which MXNet's tool lists nine images


@pytest.fixture(autouse=True)
def photos(pixels):
    for name in ("ant", "bee", "bee/queen"):
        os.makedirs(f"photos/{name}")
        for number in range(3):
            Image.fromarray(pixels + number).save(f"photos/{name}/{number}.PNG", "png")
    Path("photos/notes.txt").touch()


def records(prefix):
    with recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "r") as reader:
        return {key: recordio.unpack(reader.read_idx(key)) for key in reader.keys}


def test_lists_label_folders_and_shuffle_as_mxnet_does(glueball):
    os.symlink("..", "photos/bee/circle")
    out = glueball("im2rec all photos --list --recursive")
    assert out.split() == ["ant", "0", "bee", "1", "bee/queen", "2"]
    assert [key for key, _ in read_image_list("all.lst")] == ORDER
    glueball("im2rec ants photos/ant --list --no-shuffle --exts png")
    assert Path("ants.lst").read_text() == "".join(f"{i}\t0.000000\t{i}.PNG\n" for i in range(3))


@pytest.mark.parametrize(
    ("options", "counts"),
    [
        ("--train-ratio 0.5 --test-ratio 0.25", {"x_test": 2, "x_train": 4, "x_val": 3}),
        ("--train-ratio 0.5 --test-ratio 0.5", {"x_test": 4, "x_train": 5}),
        ("--chunks 2", {"x_0": 5, "x_1": 4}),
    ],
)
def test_every_image_is_in_one_split(glueball, options, counts):
    glueball(f"im2rec x photos --list --recursive {options}")
    glueball("im2rec x photos")
    assert {path.stem: len(records(path.stem)) for path in Path().glob("*.rec")} == counts
    assert sorted(key for name in counts for key in records(name)) == list(range(9))


def test_images_are_cropped_and_encoded_in_the_lists_order(glueball, pixels):
    glueball("im2rec x photos --list --recursive")
    glueball("im2rec x photos --center-crop --encoding .png --num-thread 3")
    assert list(records("x")) == ORDER
    for key, (header, encoded) in records("x").items():
        assert (header.label, header.id) == (key // 3, key)
        np.testing.assert_array_equal(Image.open(io.BytesIO(encoded)), pixels[:, 2:14] + key % 3)
    glueball("im2rec x photos --resize 6 --color 0")
    (report,) = glueball.json("inspect x.rec")
    assert (report["images"], report["width"], report["height"]) == ({"JPEG L": 9}, [8, 8], [6, 6])
    assert report["index"]["matches"] and report["labels"]["distinct"] == 3
    assert "9 records" in glueball("inspect .")


def test_files_and_labels_pass_through_and_bad_images_are_named(glueball):
    Path("x.lst").write_bytes(
        b"7\t1\t2.5\tant/0.PNG\r\n8\t0\t0\tnotes.txt\r\n9\t0\t0\tgone.png\r\n"
    )
    glueball("im2rec x photos --pass-through --pack-label")
    header, encoded = records("x")[7]
    assert header.label.tolist() == [1, 2.5] and encoded == Path("photos/ant/0.PNG").read_bytes()
    assert "1 image, 2 left out" in glueball("im2rec x photos")
    assert all(word in glueball.errors for word in ("--pack-label", "notes.txt", "gone.png"))
    assert records("x")[7][0].label == 1


def test_an_interrupt_leaves_the_old_files(glueball, monkeypatch):
    glueball("im2rec x photos --list --recursive")
    glueball("im2rec x photos")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}

    def encode(path, arguments):
        if path == Path("photos/ant/2.PNG"):
            raise KeyboardInterrupt
        return b"new"

    monkeypatch.setattr(im2rec, "_encode", encode)
    assert glueball.error("im2rec x photos", status=130) == "glueball: interrupted\n"
    assert {path: path.read_bytes() for path in Path().iterdir() if path.is_file()} == before


@pytest.mark.parametrize(
    ("listed", "line", "message"),
    [
        ("", "y photos", "--list writes one"),
        ("", "y photos --list", "--recursive looks in its subfolders"),
        ("", "y absent --list", "no folder absent"),
        ("", "absent/y photos/ant --list", "no folder absent"),
        ("", "y photos/ant --list --test-ratio 0.5", "more than 1"),
        ("0,1,ant/0.PNG", "x photos", "x.lst, line 1"),
        ("-1\t1\tant/0.PNG", "x photos", "negative"),
        ("0\t1\tant/0.PNG", "x .", "there is no ant/0.PNG"),
        ("0\t1\tant/0.PNG", "x photos --quality 101", "from 0 to 100"),
        ("0\t1\tx.rec", "x . --pass-through", "x.rec is an input"),
    ],
)
def test_errors(glueball, listed, line, message):
    Path("x.lst").write_text(listed)
    Path("x.rec").write_text("old")
    assert message in glueball.error(f"im2rec {line}")
    assert Path("x.rec").read_text() == "old" and not Path("x.idx").exists()
