"""Tables and records that are long, in many files, or spelled in the other usual ways."""

import copy
import gzip
import os
import resource
import signal
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxnet as mx
from mxnet import recordio


def labels_of(batches):
    kept = [batch.label[0].asnumpy()[: len(batch.label[0]) - batch.pad] for batch in batches]
    return np.concatenate(kept).tolist()


def write_records(path, numbers, keys=None):
    with recordio.MXIndexedRecordIO(path.with_suffix(".idx"), path, "w") as writer:
        for number, key in zip(numbers, keys or numbers):
            picture = np.full((2, 2), number, np.uint8)
            writer.write_idx(key, recordio.pack_img((0, number, key, 0), picture, 1, ".png"))


def write_shard(kind, path, numbers):
    if kind == "records":
        write_records(path, numbers)
        return path.with_suffix(".idx").unlink()
    path.write_text("\n".join(f"{n}" if kind == "csv" else f"{n} 0:1" for n in numbers))


def pictures(path, **settings):
    return mx.io.ImageRecordIter(path_imgrec=path, data_shape=(1, 2, 2), batch_size=2, **settings)


READERS = {
    "csv": lambda path: mx.io.CSVIter(path, 1, path, batch_size=2),
    "libsvm": lambda path: mx.io.LibSVMIter(path, 1, batch_size=2),
    "records": pictures,
}


@pytest.mark.parametrize(
    "form", ["{0}", "{0}/", "{0}/part0.x;{0}/part1.x;", r"{0}/part\d\.x", "file://{0}/*.x"]
)
@pytest.mark.parametrize("kind", READERS)
def test_a_path_may_name_several_files(tmp_path, kind, form):
    write_shard(kind, tmp_path / "part1.x", [3, 4])
    write_shard(kind, tmp_path / "part0.x", [0, 1, 2])
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / ".part0.x.crc").write_text("crc")
    assert labels_of(READERS[kind](form.format(tmp_path))) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("kind", READERS)
def test_a_name_that_exists_is_no_pattern_and_one_that_is_missing_is_named(tmp_path, kind):
    write_shard(kind, tmp_path / "a;(b).x", [7])
    assert labels_of(READERS[kind](tmp_path / "a;(b).x")) == [7]
    with pytest.raises(mx.MXNetError, match=r"c\.x: No such file"):
        READERS[kind](tmp_path / "c.x")


@pytest.mark.parametrize("kind", READERS)
def test_many_shards_take_few_file_descriptors(tmp_path, kind):
    for number in range(150):
        write_shard(kind, tmp_path / f"{number:03}.x", [number])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 80, limits[1]))
    try:
        assert labels_of(READERS[kind](tmp_path)) == list(range(150))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_shards_have_an_index_each_or_one_for_all(tmp_path):
    write_records(tmp_path / "a.rec", [0, 1])
    write_records(tmp_path / "b.rec", [2])
    shards = tmp_path / "*.rec"
    assert labels_of(pictures(shards, path_imgidx=tmp_path / "*.idx")) == [0, 1, 2]
    (tmp_path / "all").write_text(f"2\t{(tmp_path / 'a.rec').stat().st_size}\n0\t0\n")
    assert labels_of(pictures(shards, path_imgidx=tmp_path / "all")) == [0, 2]
    with pytest.raises(mx.MXNetError, match=r"no record of .*b\.rec"):
        pictures(shards, path_imgidx=tmp_path / "a.idx")


@pytest.mark.parametrize("kind", ["csv", "libsvm"])
def test_a_table_is_read_as_its_batches_are_asked_for(tmp_path, kind):
    write_shard(kind, tmp_path / "a", [*range(40_000), "x", 5, 6])
    batches = READERS[kind](tmp_path / "a")
    assert labels_of(next(batches) for _ in range(20_000)) == list(range(40_000))
    with pytest.raises(mx.MXNetError, match="line 40001"):
        next(batches)
    assert labels_of(batches) == [5, 6]


def test_line_ends_may_straddle_what_is_read_at_once(tmp_path):
    for shift in range(3):
        (tmp_path / "a").write_bytes(b" " * shift + b"1\r\n" * 30_000 + b"x")
        with pytest.raises(mx.MXNetError, match="line 30001"):
            list(mx.io.CSVIter(tmp_path / "a", 1, batch_size=10_000))


def test_a_table_may_come_from_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, b"1 0:1\n2 0:1\n")
    os.close(writing)
    assert labels_of(READERS["libsvm"](f"/dev/fd/{reading}")) == [1, 2]
    os.close(reading)


@pytest.mark.parametrize("kind", READERS)
def test_epochs_go_on_from_the_padding_until_a_second_reset(tmp_path, kind):
    write_shard(kind, tmp_path / "a.x", [0, 1, 2])
    batches, epochs = READERS[kind](tmp_path / "a.x"), []
    for resets in (1, 1, 2, 1):
        epochs.append(labels_of(batches))
        for _ in range(resets):
            batches.reset()
    assert epochs == [[0, 1, 2], [1, 2], [0, 1, 2], [0, 1, 2]]
    assert labels_of(copy.deepcopy(batches)) == [0, 1, 2]

    write_shard(kind, tmp_path / "a.x", [9])
    batches = READERS[kind](tmp_path / "a.x")
    assert [(labels_of(batches), batches.reset())[0] for _ in range(3)] == [[9]] * 3


def test_threads_that_share_an_iterator_get_each_batch_once(tmp_path):
    write_shard("csv", tmp_path / "a", range(2000))
    handle = READERS["csv"](tmp_path / "a").handle
    with ThreadPoolExecutor(4) as pool:
        shares = pool.map(lambda _: [batch[3] for batch in iter(handle.next, None)], range(4))
    assert sorted(np.concatenate([rows for share in shares for rows in share])) == [*range(2000)]


def test_integers_may_be_spelled_as_reals_and_keep_their_digits(tmp_path):
    def read(text, dtype):
        (tmp_path / "a").write_text(text)
        return next(mx.io.CSVIter(tmp_path / "a", 3, batch_size=1, dtype=dtype)).data[0].asnumpy()

    assert read("+1.0,-2.5e+01,9007199254740993.00", "int64").tolist() == [[1, -25, 2**53 + 1]]
    assert read("1e999,-1e-999,-inf", "float64").tolist() == [[np.inf, 0, -np.inf]]
    for text, dtype in [("1,2,1.5", "int32"), ("1,2,256", "uint8"), ("1,2,nan", "int64")]:
        with pytest.raises(mx.MXNetError, match=f"line 1: expected 3 {dtype}"):
            read(text, dtype)


@pytest.mark.parametrize(
    ("end", "cause"),
    [("NA", "got 'NA'"), (",", "cell 99 is empty"), ("", "got 98"), ("1,1,", "got 100")],
)
def test_the_fault_in_a_wide_row_is_shown(tmp_path, end, cause):
    (tmp_path / "a").write_text("1," * 98 + end)
    with pytest.raises(mx.MXNetError, match=f"line 1: .*{cause}"):
        mx.io.CSVIter(tmp_path / "a", 99, batch_size=1)


def test_a_signal_stops_a_long_scan(tmp_path):
    def stop(*_):
        raise TimeoutError

    write_records(tmp_path / "a.rec", [0])
    (tmp_path / "a.idx").write_text("0\t0\n" * 100_000)
    handler = signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
    try:
        with pytest.raises(TimeoutError):
            settings = {"path_imgidx": tmp_path / "a.idx", "resize": 2000}
            pictures(tmp_path / "a.rec", mean_img=tmp_path / "mean", **settings)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert not (tmp_path / "mean").exists()


def test_labels_may_outnumber_the_data_but_not_fall_short(tmp_path):
    write_shard("csv", tmp_path / "short", [1, 2])
    write_shard("csv", tmp_path / "long", [5, 6, 7])
    assert labels_of(mx.io.CSVIter(tmp_path / "short", 1, tmp_path / "long", batch_size=2)) == [
        5,
        6,
    ]
    with pytest.raises(mx.MXNetError, match=r"long, line 3: .*short has too few rows"):
        mx.io.CSVIter(tmp_path / "long", 1, tmp_path / "short", batch_size=2)


def test_libsvm_spellings(tmp_path):
    (tmp_path / "a").write_text("1:0.5 qid:3 2:1 0.0:2 2:3\n-1\n")
    (batch,) = mx.io.LibSVMIter(tmp_path / "a", 3, batch_size=2)
    assert batch.data[0].asnumpy().tolist() == [[2, 0, 4], [0, 0, 0]]
    assert labels_of([batch]) == [1, -1]
    (tmp_path / "b").write_text("0,2 1:5\n1 0:6\n")
    (batch,) = mx.io.LibSVMIter(tmp_path / "b", 2, tmp_path / "a", 3, batch_size=2)
    assert batch.data[0].asnumpy().tolist() == [[0, 5], [6, 0]]


def test_libsvm_parts_are_even_and_hold_every_row_once(tmp_path):
    (tmp_path / "a").write_text("".join(f"# note\n{n} {'0:1 ' * n * n}\n" for n in range(7)))
    parts = [mx.io.LibSVMIter(tmp_path / "a", 1, None, 1, 3, i, batch_size=2) for i in range(3)]
    assert [labels_of(part) for part in parts] == [[0, 1], [2, 3], [4, 5, 6]]


@pytest.mark.parametrize("line", ["{0}\t{1}\t7\ta.png", "{0} {1} a b.png", "{0}.0\t{1}"])
def test_a_list_relabels_records_with_its_first_labels(tmp_path, line):
    write_records(tmp_path / "a.rec", [0, 1])
    (tmp_path / "a.lst").write_text("\n".join(line.format(i, 10 + i) for i in (1, 0, 1)))
    assert labels_of(pictures(tmp_path / "a.rec", path_imglist=tmp_path / "a.lst")) == [10, 11]
    (tmp_path / "a.lst").write_text("\n".join(line.format(0, i) for i in (1, 2)))
    with pytest.raises(mx.MXNetError, match="id 0 two different labels"):
        pictures(tmp_path / "a.rec", path_imglist=tmp_path / "a.lst")


def test_entries_whose_keys_repeat_are_all_read(tmp_path):
    records, index = tmp_path / "a.rec", tmp_path / "a.idx"
    write_records(records, [0, 1, 2, 3], keys=[5, 6, 5, 5])
    assert labels_of(pictures(records, path_imgidx=index)) == [0, 1, 2, 3]
    assert labels_of(mx.image.ImageIter(2, (1, 2, 2), 1, records, None, None, index)) == [*range(4)]
    assert [label for _, label in mx.gluon.data.vision.ImageRecordDataset(records)] == [*range(4)]

    picture = recordio.unpack(mx.gluon.data.RecordFileDataset(records)[0])[1]
    for name in ("7", "1 b"):
        (tmp_path / name).write_bytes(picture)
    (tmp_path / "a.lst").write_text("0\t1\t7\n0\t2\t1 b\n0 3 7\n")
    listed = mx.image.ImageIter(2, (1, 2, 2), 1, None, tmp_path / "a.lst", tmp_path)
    assert labels_of(listed) == [1, 2, 3]


def test_a_key_that_the_index_would_lose_is_refused(tmp_path):
    with recordio.MXIndexedRecordIO(tmp_path / "i", tmp_path / "r", "w", key_type=str) as writer:
        with pytest.raises(mx.MXNetError, match="line break"):
            writer.write_idx("a\nb", b"x")
        assert writer.tell() == 0


def test_mnist_files(tmp_path):
    images = struct.pack(">4I", 0x803, 5, 1, 2) + bytes(range(0, 160, 16))
    (tmp_path / "x").write_bytes(gzip.compress(images[:20]) + gzip.compress(images[20:]))
    (tmp_path / "y").write_bytes(struct.pack(">2I", 0x801, 5) + bytes(range(5)))
    files = tmp_path / "x", tmp_path / "y"
    first, _ = mx.io.MNISTIter(*files, 2, shuffle=False)
    assert first.data[0].asnumpy().tolist() == [[[[0, 1 / 16]]], [[[2 / 16, 3 / 16]]]]
    (batch,) = mx.io.MNISTIter(*files, 3, flat=True, seed=1, num_parts=2, part_index=1)
    assert sorted(labels_of([batch])) == [2, 3, 4]
    assert (batch.data[0][:, 0] * 8).asnumpy().tolist() == labels_of([batch])
    for contents in (images[:-1], images + b"x", gzip.compress(images)[:-6], b"text"):
        (tmp_path / "x").write_bytes(contents)
        with pytest.raises(mx.MXNetError, match="/x: it "):
            mx.io.MNISTIter(*files)
