"""safetensors files. tests/pytorch exchanges them with the format's own library."""

import json
import struct

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import nn

VALUES = np.arange(6, dtype="float32").reshape(2, 3)
CODES = {
    "bool": "BOOL", "uint8": "U8", "int8": "I8", "float16": "F16", "float32": "F32",
    "int32": "I32", "float64": "F64", "int64": "I64",
}  # fmt: skip


def file_of(header, elements=b"", length=0):
    text = (header if isinstance(header, bytes) else json.dumps(header).encode()).ljust(length)
    return struct.pack("<Q", len(text)) + text + elements


def entry(**changes):
    return {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]} | changes


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def test_what_is_written_is_row_major_and_aligned(path):
    arrays = {dtype: mx.nd.array(VALUES, dtype=dtype).T for dtype in CODES}
    mx.nd.save(path, arrays)
    contents = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    header, loaded = json.loads(contents[8:start]), mx.nd.load(path)
    assert header.keys() == loaded.keys() == arrays.keys()
    for dtype, described in header.items():
        begin, end = (start + offset for offset in described["data_offsets"])
        assert (described["dtype"], described["shape"]) == (CODES[dtype], [3, 2])
        assert begin % np.dtype(dtype).itemsize == 0
        assert contents[begin:end] == VALUES.T.astype(dtype).tobytes()
        np.testing.assert_array_equal(loaded[dtype].asnumpy(), VALUES.T.astype(dtype), strict=True)


def test_scalars_empty_arrays_and_odd_names_survive(path):
    with mx.np_shape():
        mx.nd.save(path, {'a "é"\n': mx.nd.full((), 7), "": mx.nd.zeros((0, 3))})
        loaded = mx.nd.load(path)
        assert (loaded['a "é"\n'].asnumpy().tolist(), loaded[""].shape) == (7, (0, 3))


@pytest.mark.parametrize("length", [0, 0x112, 0x4B50], ids=["plain", "MXNet's magic", "zip's"])
def test_it_is_known_by_its_contents(length):
    header = {"__metadata__": {"format": "pt"}, "w": entry()}
    loaded = mx.nd.load_frombuffer(file_of(header, VALUES.tobytes(), length))
    assert list(loaded) == ["w"]
    np.testing.assert_array_equal(loaded["w"].asnumpy(), VALUES)


def test_a_block_saves_and_loads_its_parameters(path):
    saved, loaded = nn.Dense(2, in_units=3), nn.Dense(2)
    saved.initialize()
    saved.save_parameters(path)
    assert path.read_bytes()[8:9] == b"{"
    loaded.load_parameters(path)
    np.testing.assert_array_equal(loaded.weight.data().asnumpy(), saved.weight.data().asnumpy())


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (file_of({"w": entry()}, bytes(23)), "cut short"),
        (file_of({"w": entry()})[:20], "cut short"),
        (file_of({"w": entry()}, bytes(25)), "1 bytes follow"),
        (struct.pack("<Q", 1 << 31) + b"{}", "limit is 100000000"),
        (file_of(b'{"w": '), "not a JSON object"),
        (file_of(b'{"\xff": 1}'), "not a JSON object"),
        (file_of(b'{"w":' + b"[" * 100_000 + b"]" * 100_000 + b"}"), "no dtype"),
        (file_of({"w": entry(dtype="F8_E4M3")}), "F8_E4M3, which is not supported"),
        (file_of({"w": entry(shape=[-2, -3])}, bytes(24)), "whole numbers"),
        (file_of({"w": entry(shape=[1 << 63])}, bytes(24)), "whole numbers"),
        (file_of({"w": entry(shape=[1] * 1025)}), "limit is 1024"),
        (file_of({"w": entry(shape=[1 << 62, 4], data_offsets=[0, 0])}), ""),
        (file_of({"w": entry(shape=[1 << 40], data_offsets=[0, 1 << 42])}), "cut short"),
        (file_of({"w": entry(data_offsets=[0, 20])}, bytes(20)), "takes 24 bytes"),
        (file_of({"v": entry(), "w": entry()}, bytes(24)), "'w' starts at offset 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_refused(path, contents, cause):
    path.write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=rf"model\.safetensors.*{cause}"):
        mx.nd.load(path)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda x: [x], "needs a name"),
        (lambda x: {"w": x.tostype("csr")}, "only dense"),
        (lambda x: {"__metadata__": x}, "keeps the name"),
    ],
)
def test_what_the_format_cannot_hold_leaves_the_old_file(path, make, cause):
    path.write_bytes(b"old")
    with pytest.raises(mx.MXNetError, match=cause):
        mx.nd.save(path, make(mx.nd.array(VALUES)))
    assert path.read_bytes() == b"old"
