"""Pictures that are deep, large or slightly damaged, and crops that are decoded in part."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import mxnet as mx
from mxnet import recordio
from seeds import SEED

HEADER = (0, 0, 0, 0)
NOISE = np.random.default_rng(SEED).integers(0, 256, (67, 83, 3), np.uint8)
DEEP = NOISE.astype(np.uint16) * 251


def encoded(pixels, kind, **settings):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **settings)
    return file.getvalue()


def batches_of(folder, contents, shape, count=1, **settings):
    with recordio.MXRecordIO(folder / "a.rec", "w") as writer:
        writer.write(recordio.pack(HEADER, contents))
    return mx.io.ImageRecordUInt8Iter(
        path_imgrec=folder / "a.rec", data_shape=shape, batch_size=count, **settings
    )


@pytest.mark.parametrize(
    ("pixels", "extension"),
    [
        (DEEP, ".png"),
        (np.dstack([DEEP, DEEP[..., 0]]), ".png"),
        *((DEEP[..., 0], extension) for extension in (".png", ".tif", ".pgm", ".jp2")),
        (DEEP[..., 0] * np.int32(-9), ".tif"),
        (DEEP[..., 0] / np.float32(7), ".tif"),
        (NOISE, ".bmp"),
        (NOISE, ".tif"),
        (NOISE, ".ppm"),
        (NOISE, ".jp2"),
    ],
)
def test_a_packed_picture_keeps_its_depth(pixels, extension):
    _, unpacked = recordio.unpack_img(recordio.pack_img(HEADER, pixels, 1, extension))
    np.testing.assert_array_equal(unpacked, pixels, strict=True)


def test_opencv_s_flags_choose_depth_and_colour():
    record = recordio.pack_img(HEADER, DEEP[..., 0], 1, ".png")
    found = [recordio.unpack_img(record, flag)[1] for flag in range(7)]
    assert [(x.ndim, x.itemsize) for x in found] == [
        *[(2, 1), (3, 1), (2, 2), (3, 2)],
        *[(2, 1), (3, 1), (2, 2)],
    ]
    np.testing.assert_array_equal(found[0], DEEP[..., 0] >> 8)


@pytest.mark.parametrize(
    ("pixels", "extension"),
    [
        (DEEP, ".jpg"),
        (DEEP, ".tif"),
        (NOISE / 255, ".png"),
        (NOISE - 9.0, ".jpg"),
        (NOISE / 2, ".tif"),
    ],
)
def test_pixels_that_a_format_would_spoil_are_refused(pixels, extension):
    with pytest.raises(mx.MXNetError, match="cannot hold"):
        recordio.pack_img(HEADER, pixels, 1, extension)


def test_levels_in_another_dtype_are_rounded_to_bytes():
    record = recordio.pack_img(HEADER, NOISE + 0.25, 1, ".png")
    np.testing.assert_array_equal(recordio.unpack_img(record)[1], NOISE, strict=True)


def test_deep_pictures_are_not_made_bytes_in_silence():
    classes = NOISE[..., 0].astype(np.int32)
    pixels = mx.image.imdecode(encoded(classes, "TIFF"), 0).asnumpy()
    np.testing.assert_array_equal(pixels[..., 0], classes)
    for deep in (classes + 256, classes / np.float32(255)):
        with pytest.raises(mx.MXNetError, match="bytes cannot hold"):
            mx.image.imdecode(encoded(deep, "TIFF"))
    with pytest.raises(mx.MXNetError, match="more than 8 bits"):
        recordio.unpack_img(recordio.pack(HEADER, b"P6 1 1 65535\n" + bytes(range(6))))


def chunk(kind, body, damage=0):
    crc = zlib.crc32(kind + body) ^ damage
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", crc)


@pytest.mark.parametrize(
    "extra",
    [
        chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(9_000_000))),
        chunk(b"tEXt", b"a\0" + bytes(9_000_000)),
        chunk(b"tEXt", b"a\0b", damage=1),
        chunk(b"iCCP", b"a\0\7b") + chunk(b"gAMA", b"\0\0\0\1") + chunk(b"tRNS", b"x"),
    ],
    ids=["packed text", "long text", "checksum", "nonsense"],
)
def test_optional_chunks_do_not_stop_a_png(extra):
    plain = encoded(NOISE, "PNG")
    for contents in (plain[:33] + extra + plain[33:], plain[:-12] + extra):
        np.testing.assert_array_equal(mx.image.imdecode(contents).asnumpy(), NOISE)


def test_an_interlaced_png():
    starts_and_steps = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)]
    starts_and_steps += [(2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    passes = [NOISE[y::down, x::across] for y, x, down, across in starts_and_steps]
    rows = b"".join(b"\0" + row.tobytes() for part in passes for row in part)
    contents = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">2I5B", 83, 67, 8, 2, 0, 0, 1))
    contents += chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    np.testing.assert_array_equal(mx.image.imdecode(contents).asnumpy(), NOISE)


def test_a_damaged_jpeg_is_decoded_with_a_warning(tmp_path):
    plain = encoded(NOISE, "JPEG")
    damaged = plain[:-400] + b"\xff\x62" + plain[-398:]
    with pytest.warns(UserWarning, match="JPEG that is damaged"):
        pixels = mx.image.imdecode(damaged).asnumpy()
    np.testing.assert_array_equal(pixels[:32], mx.image.imdecode(plain).asnumpy()[:32])
    with pytest.warns(UserWarning, match=r"a\.rec, record 0 is a JPEG that is damaged"):
        next(batches_of(tmp_path, damaged, (3, 67, 83)))


@pytest.mark.parametrize(("side", "cause"), [(30_000, "cannot hold"), (60_000, "1073741824")])
def test_a_size_that_cannot_be_true_is_refused_at_once(side, cause):
    jpeg = encoded(NOISE, "JPEG").replace(struct.pack(">2H", 67, 83), struct.pack(">H", side) * 2)
    png = encoded(NOISE, "PNG")
    png = png[:8] + chunk(b"IHDR", struct.pack(">I", side) * 2 + png[24:29]) + png[33:]
    for contents in (jpeg, png):
        with pytest.raises(mx.MXNetError, match=cause):
            mx.image.imdecode(contents)


@pytest.mark.parametrize("kind", ["BMP", "TIFF"])
def test_pillow_s_limit_is_not_ours(tmp_path, kind, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    batch = next(batches_of(tmp_path, encoded(NOISE, kind), (3, 67, 83), 4))
    np.testing.assert_array_equal(batch.data[0].asnumpy()[3], NOISE.transpose(2, 0, 1))
    assert Image.MAX_IMAGE_PIXELS == 100


@pytest.mark.parametrize("settings", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 18, 17), (1, 33, 40)])
def test_a_crop_of_a_jpeg_has_the_pixels_of_the_whole(tmp_path, shape, subsampling, settings):
    jpeg = encoded(NOISE, "JPEG", subsampling=subsampling, **settings)
    whole = mx.image.imdecode(jpeg, int(shape[0] == 3)).asnumpy()
    # The same draws choose the same places in a lossless copy.
    crops = [
        next(batches_of(tmp_path, contents, shape, 200, rand_crop=True)).data[0].asnumpy()
        for contents in (jpeg, encoded(whole.squeeze(), "PNG"))
    ]
    np.testing.assert_array_equal(*crops)
    assert len(np.unique(crops[0], axis=0)) > 150
