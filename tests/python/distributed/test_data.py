"""Each worker's part of the data, and files that are not on its machine."""

import os
import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

import mxnet as mx
from mxnet import gluon, nd, recordio

COUNT = 11
PICTURE = {"data_shape": (3, 4, 4), "batch_size": 2}


class RangedFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        if self.fs.failures:
            raise self.fs.failures.pop()
        assert self.fs.process == os.getpid()
        self.fs.fetched.append((start, end))
        return Path(self.path).read_bytes()[start:end]


class Bucket(AbstractFileSystem):
    """Serves local files in ranges, as an object store does."""

    protocol = "bucket"

    def __init__(self, **options):
        super().__init__(**options)
        self.process, self.fetched, self.failures = os.getpid(), [], []

    def info(self, path, **_):
        return {"name": path, "size": os.path.getsize(path), "type": "file"}

    def _open(self, path, mode, block_size, autocommit, **options):
        return RangedFile(self, path, mode, block_size or "default", **options)


fsspec.register_implementation("bucket", Bucket)


def write_records(stem, label_of):
    with recordio.MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w") as writer:
        for number in range(COUNT):
            picture = np.full((4, 4, 3), number, np.uint8)
            record = recordio.pack_img((0, label_of(number), number, 0), picture, img_fmt=".png")
            writer.write_idx(number, record)
    return stem


def plain(number):
    return number


def with_box(number):
    return [2, 5, number, 0.1, 0.1, 0.9, 0.9]


def numbers_in(batches):
    """Each picture's pixels hold its number."""
    pixels = [b.data[0].asnumpy()[: len(b.data[0]) - b.pad, 0, 0, 0] for b in batches]
    return np.concatenate(pixels).astype(int).tolist()


@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize(
    ("iterator", "label_of"),
    [
        (mx.io.ImageRecordIter, plain),
        (mx.io.ImageRecordUInt8Iter, plain),
        (mx.io.ImageRecordInt8Iter, plain),
        (mx.io.ImageDetRecordIter, with_box),
        (mx.image.ImageIter, plain),
        (mx.image.ImageDetIter, with_box),
    ],
)
def test_parts_hold_every_record_once(tmp_path, iterator, label_of, is_indexed):
    stem = write_records(tmp_path / "data", label_of)
    options = {"path_imgrec": f"{stem}.rec", "shuffle": True, "num_parts": 3, **PICTURE}
    options |= {"path_imgidx": f"{stem}.idx"} if is_indexed else {}
    parts = [sorted(numbers_in(iterator(part_index=part, **options))) for part in range(3)]
    assert parts == [[0, 1, 2], [3, 4, 5, 6], [7, 8, 9, 10]]
    with pytest.raises(mx.MXNetError, match="no part 3 among 3"):
        iterator(part_index=3, **options)


def test_a_model_loads_from_urls(tmp_path):
    net = gluon.nn.Dense(2, prefix="layer_")
    net.initialize()
    net.hybridize()
    expected = net(nd.ones((1, 3))).asnumpy()
    net.export(str(tmp_path / "net"))
    for file in tmp_path.iterdir():
        fsspec.filesystem("memory").pipe(f"/models/{file.name}", file.read_bytes())

    prefix = "memory://models/net"
    loaded = gluon.SymbolBlock.imports(f"{prefix}-symbol.json", "data", f"{prefix}-0000.params")
    np.testing.assert_array_equal(loaded(nd.ones((1, 3))).asnumpy(), expected)
    assert sorted(mx.model.load_checkpoint(prefix, 0)[1]) == ["layer_bias", "layer_weight"]
    with pytest.raises(mx.MXNetError, match=f"Cannot load '{prefix}-symbol.json'"):
        nd.load(f"{prefix}-symbol.json")
    with pytest.raises(mx.MXNetError, match=f"{prefix}: No such file"):
        nd.load(prefix)
    with pytest.raises(mx.MXNetError, match="only local paths"):
        nd.save(prefix, nd.ones(1))


def test_a_part_fetches_only_its_own_blocks_once(tmp_path, monkeypatch):
    monkeypatch.setattr("mxnet._remote._BLOCK_BYTES", 128)
    stem, system = write_records(tmp_path / "data", plain), fsspec.filesystem("bucket")
    system.fetched.clear()
    batches = mx.image.ImageIter(
        path_imgrec=f"bucket://{stem}.rec",
        path_imgidx=f"{stem}.idx",
        num_parts=3,
        part_index=2,
        shuffle=True,
        **PICTURE,
    )
    for _ in range(2):
        batches.reset()
        assert sorted(numbers_in(batches)) == [7, 8, 9, 10]
    assert sum(end - start for start, end in system.fetched) < os.path.getsize(f"{stem}.rec") / 2


def test_forked_workers_read_remote_records(tmp_path):
    records = gluon.data.vision.ImageRecordDataset(
        f"bucket://{write_records(tmp_path / 'data', plain)}.rec"
    )
    assert records[3][1] == 3
    batches = gluon.data.DataLoader(records, 4, num_workers=2)
    assert [int(label) for _, labels in batches for label in labels] == list(range(COUNT))


def test_a_file_of_unknown_size_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(Bucket, "size", lambda *_: None)
    stem = write_records(tmp_path / "data", plain)
    batches = mx.io.ImageRecordIter(path_imgrec=f"bucket://{stem}.rec", **PICTURE)
    assert numbers_in(batches) == list(range(COUNT))


def test_a_failed_fetch_can_be_tried_again(tmp_path):
    reader = recordio.MXRecordIO(f"bucket://{write_records(tmp_path / 'data', plain)}.rec", "r")
    fsspec.filesystem("bucket").failures.append(TimeoutError("too slow"))
    with pytest.raises(mx.MXNetError, match=r"data\.rec: TimeoutError: too slow"):
        reader.read()
    assert recordio.unpack(reader.read())[0].id == 0


def test_urls_that_cannot_be_read_say_why(monkeypatch):
    with pytest.raises(mx.MXNetError, match=r"nosuch://a\.rec: .*Protocol not known"):
        recordio.MXRecordIO("nosuch://a.rec", "r")
    with pytest.raises(mx.MXNetError, match="only local paths"):
        recordio.MXRecordIO("memory://a.rec", "w")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(mx.MXNetError, match=r"pip install 'glueball\[remote\]'"):
        nd.load("memory://a.params")
