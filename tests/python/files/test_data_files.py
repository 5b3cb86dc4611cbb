"""Records, tables, lists and pictures: as users save them, damaged, and foreign."""

import gzip
import io
import os
import random
import struct

import numpy as np
import pytest
from PIL import Image

import mxnet as mx
from files.helpers import LFS_POINTER, mutated
from mxnet import recordio
from mxnet.gluon.data import vision
from seeds import SEED

MAGIC = struct.pack("<I", 0xCED7230A)
ROWS, COLUMNS = np.mgrid[:8, :8]
RGB = np.dstack([COLUMNS * 30, ROWS * 30, 255 - ROWS * 9]).astype("uint8")
ALPHA = (COLUMNS * 9).astype("uint8")


def encoded(picture, kind="PNG", **settings):
    file = io.BytesIO()
    picture.save(file, kind, **settings)
    return file.getvalue()


def write_records(folder, *payloads):
    with recordio.MXIndexedRecordIO(folder / "a.idx", folder / "a.rec", "w") as writer:
        for key, payload in enumerate(payloads):
            writer.write_idx(key, payload)


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "données 数据"
    folder.mkdir()
    return folder


def read_csv(path):
    return next(mx.io.CSVIter(path, 2, batch_size=2)).data[0].asnumpy().tolist()


def read_libsvm(path):
    batch = next(mx.io.LibSVMIter(path, 3, batch_size=2))
    return [x.asnumpy().tolist() for x in batch.data + batch.label]


def read_list(path):
    for name in {"a b.png", "é.png"} - set(os.listdir(path.parent)):
        (path.parent / name).write_bytes(encoded(Image.new("L", (1, 1), len(name))))
    batch = next(mx.image.ImageIter(2, (1, 1, 1), 1, None, path, path.parent, aug_list=[]))
    return [x.asnumpy().ravel().tolist() for x in batch.data + batch.label]


def read_index(path):
    if not (path.parent / "a.rec").exists():
        write_records(path.parent, b"one", b"two")
    reader = recordio.MXIndexedRecordIO(path, path.parent / "a.rec", "r")
    return {key: reader.read_idx(key) for key in reader.keys}


# The reader, the separator, a clean file, and what it holds.
TEXTS = {
    "csv": (read_csv, ",", "1,2.5\n-3,4\n", [[1, 2.5], [-3, 4]]),
    "libsvm": (read_libsvm, " ", "1 0:2 2:3\n0 1:4\n", [[[2, 0, 3], [0, 4, 0]], [1, 0]]),
    "lst": (read_list, "\t", "0\t1.5\ta b.png\n1\t2\té.png\n", [[7, 5], [1.5, 2]]),
    "idx": (read_index, "\t", "5\t12\n7\t0\n", {5: b"two", 7: b"one"}),
}
FORMS = {
    "clean": lambda text, _: text,
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "cr": lambda text, _: text.replace("\n", "\r"),
    "bom": lambda text, _: "\ufeff" + text,
    "blank lines": lambda text, _: "\n" + text.replace("\n", "\n \t\n\n"),
    "no last newline": lambda text, _: text.rstrip(),
    "padded cells": lambda text, between: text.replace(between, f"  {between} "),
    "padded lines": lambda text, between: " " + text.replace("\n", f"{between} \n  "),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", TEXTS)
def test_text_reads_alike_however_it_was_saved(folder, kind, form):
    read, separator, text, expected = TEXTS[kind]
    (folder / "text").write_bytes(FORMS[form](text, separator).encode())
    assert read(folder / "text") == expected


@pytest.mark.parametrize("kind", TEXTS)
def test_text_that_cannot_be_read_is_named_with_its_cause(folder, kind):
    read, separator, text, _ = TEXTS[kind]
    for contents, cause in [
        (f"\nkey{separator}value\n{text}".encode(), "line 2: .*no header.*key"),
        (text.replace(separator, ";").encode(), "line 1: expected .*;"),
        (text.encode("utf-16"), "UTF-16"),
        (gzip.compress(text.encode()), "gzip"),
        (LFS_POINTER, "Git LFS"),
    ]:
        (folder / "text").write_bytes(contents)
        with pytest.raises(mx.MXNetError, match=f"数据/text.*{cause}"):
            read(folder / "text")


def count_refusals(path, whole, read, count, **settings):
    """Any error but an MXNetError that names a file fails the test."""
    rng, refusals = random.Random(SEED), 0
    for _ in range(count):
        path.write_bytes(mutated(whole, rng, **settings))
        try:
            read(path)
        except mx.MXNetError as error:
            assert str(path.parent) in str(error) or "label_width" in str(error)
            refusals += 1
    return refusals


@pytest.mark.filterwarnings("ignore:.*lists none")
@pytest.mark.parametrize("kind", TEXTS)
def test_damaged_text_is_read_or_refused(folder, kind):
    read, _, text, _ = TEXTS[kind]
    alphabet = b"0999999e.-+:,;#\"'\t \r\n\0\xc3\xa9naif_"
    assert 50 < count_refusals(folder / "text", text.encode(), read, 200, alphabet=alphabet) < 200


def test_damaged_records_are_read_or_refused(folder):
    def read(path):
        list(iter(recordio.MXRecordIO(path, "r").read, None))
        list(vision.ImageRecordDataset(path))

    picture = encoded(Image.new("L", (1, 1)))
    magic = struct.unpack("<f", MAGIC)[0]  # as a label, it cuts the record in pieces
    write_records(folder, *(recordio.pack((0, y, 0, 0), picture) for y in (1, [magic, magic])))
    assert 200 < count_refusals(folder / "a.rec", (folder / "a.rec").read_bytes(), read, 400) < 400


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_damaged_pictures_are_read_or_refused(folder, kind):
    whole = turned_jpeg(6, has_jfif=False) if kind == "JPEG" else encoded(Image.fromarray(RGB))
    assert 50 < count_refusals(folder / "a", whole, mx.image.imread, 300) < 300


@pytest.mark.parametrize(
    "contents, cause",
    [
        (LFS_POINTER, "Git LFS"),
        (bytes(99), "zeros"),
        (b"0\t1\ta.jpg\n", "not a RecordIO file"),
        (MAGIC + struct.pack("<I", 2**29 - 1), "cut short"),
    ],
)
def test_a_foreign_record_file_is_named_at_once(folder, contents, cause):
    (folder / "a.rec").write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=rf"a\.rec.*{cause}"):
        mx.io.ImageRecordIter(path_imgrec=folder / "a.rec", data_shape=(3, 8, 8), batch_size=1)


@pytest.mark.parametrize("offset", [4, 12, 2**63 - 1])
def test_an_index_of_other_records_is_named(folder, offset):
    write_records(folder, b"one")
    (folder / "a.idx").write_text(f"0\t{offset}\n")
    with pytest.raises(mx.MXNetError, match=r"a\.rec.*does not belong with its index"):
        mx.gluon.data.RecordFileDataset(folder / "a.rec")[0]


def test_an_empty_index_is_not_silently_an_empty_data_set(folder):
    write_records(folder, b"one")
    (folder / "a.idx").write_text("")
    with pytest.warns(UserWarning, match=r"a\.idx lists none"):
        assert len(mx.gluon.data.RecordFileDataset(folder / "a.rec")) == 0


def test_a_record_file_may_grow_while_it_is_read(folder):
    with recordio.MXRecordIO(folder / "a.rec", "w") as writer:
        reader = recordio.MXRecordIO(folder / "a.rec", "r")
        for payload in (b"one", b"two"):
            assert reader.read() is None
            writer.write(payload)
            assert reader.read() == payload


def decoded_each_way(folder, contents, flag=1):
    """By the readers that are built on `imdecode`, and by those that are not."""
    (folder / "class").mkdir()
    (folder / "class" / "a.png").write_bytes(contents)
    direct = [
        mx.image.imdecode(contents, flag),
        mx.image.imread(folder / "class" / "a.png", flag),
        vision.ImageFolderDataset(folder, flag)[0][0],
    ]
    record = recordio.pack((0, 0, 0, 0), contents)
    write_records(folder, record)
    direct.append(vision.ImageRecordDataset(folder / "a.rec", flag)[0][0])
    batches = mx.io.ImageRecordIter(
        path_imgrec=folder / "a.rec", data_shape=(3 if flag else 1, 8, 8), batch_size=1
    )
    others = [
        next(batches).data[0].asnumpy()[0].transpose(1, 2, 0),
        np.atleast_3d(recordio.unpack_img(record, flag)[1])[..., ::-1],
    ]
    return [x.asnumpy() for x in direct], others


def palette_picture():
    picture = Image.frombytes("P", (8, 8), bytes(range(64)))
    picture.putpalette(RGB.tobytes())
    return picture


GREY = RGB[..., :1].repeat(3, axis=2)
INKS = Image.frombytes("CMYK", (8, 8), np.dstack([255 - RGB, ALPHA]).tobytes())
# Alpha is dropped and not blended, and 16 bits lose their lower 8.
PICTURES = {
    "grey": (encoded(Image.fromarray(GREY[..., 0])), GREY),
    "grey and alpha": (encoded(Image.fromarray(np.dstack([GREY[..., 0], ALPHA]))), GREY),
    "16 bits": (encoded(Image.fromarray(GREY[..., 0].astype("uint16") * 256 + 200)), GREY),
    "1 bit": (encoded(Image.fromarray(GREY[..., 0] > 99)), (GREY > 99) * 255),
    "alpha": (encoded(Image.fromarray(np.dstack([RGB, ALPHA]))), RGB),
    "palette": (encoded(palette_picture(), transparency=3), RGB),
    "cmyk": (encoded(INKS, "JPEG", quality=100), RGB * (1 - ALPHA[..., None] / 255)),
}


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize("kind", PICTURES)
def test_pictures_of_every_kind_decode_to_colour_or_grey(folder, kind, flag):
    contents, colour = PICTURES[kind]
    expected = colour if flag else colour @ np.array([[0.299], [0.587], [0.114]])
    direct, others = decoded_each_way(folder, contents, flag)
    for pixels in direct + others:
        assert pixels.shape == expected.shape
        np.testing.assert_allclose(pixels, expected, atol=2 if kind == "cmyk" else 0.51)


def turned_jpeg(orientation, has_jfif):
    exif = Image.Exif()
    exif[0x0112] = orientation
    contents = encoded(Image.fromarray(RGB), "JPEG", quality=100, subsampling=0, exif=exif)
    return contents if has_jfif else contents[:2] + contents[contents.index(b"\xff\xe1") :]


UPRIGHT = [RGB, RGB[:, ::-1], RGB[::-1, ::-1], RGB[::-1]]
UPRIGHT += [RGB.swapaxes(0, 1), np.rot90(RGB, -1), RGB[::-1, ::-1].swapaxes(0, 1), np.rot90(RGB)]


@pytest.mark.parametrize("has_jfif", [False, True])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_a_jpeg_where_mxnet_turns_it(folder, orientation, has_jfif):
    direct, others = decoded_each_way(folder, turned_jpeg(orientation, has_jfif))
    for pixels in direct:
        np.testing.assert_allclose(pixels, RGB if has_jfif else UPRIGHT[orientation - 1], atol=4)
    for pixels in others:
        np.testing.assert_allclose(pixels, UPRIGHT[orientation - 1], atol=4)


def test_a_jpeg_without_its_end_decodes_with_a_warning():
    noise = np.random.default_rng(SEED).integers(0, 256, (32, 8), "uint8")
    whole = encoded(Image.fromarray(noise), "JPEG")
    with pytest.warns(UserWarning, match="cut short"):
        pixels = mx.image.imdecode(whole[:-40]).asnumpy()
    np.testing.assert_array_equal(pixels[:8], mx.image.imdecode(whole).asnumpy()[:8])


@pytest.mark.parametrize(
    "contents, cause",
    [
        (LFS_POINTER, "Git LFS"),
        (b"<html>", "web page"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 1 1\n", "no known format"),
        (PICTURES["alpha"][0][:-30], "truncated"),
    ],
)
def test_a_foreign_picture_is_named_with_its_cause(folder, contents, cause):
    (folder / "a.jpg").write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=rf"a\.jpg.*{cause}"):
        mx.image.imread(folder / "a.jpg")
