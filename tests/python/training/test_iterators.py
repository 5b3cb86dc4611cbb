import pickle
import random

import numpy as np
import pytest

import mxnet as mx
from mxnet import recordio
from seeds import SEED

MAGIC = bytes.fromhex("0a23d7ce")


def epochs(iterator, count=2):
    result = []
    for _ in range(count):
        result.append([(batch.label[0].asnumpy().tolist(), batch.pad) for batch in iterator])
        iterator.reset()
    return result


def numbers(count=5, **settings):
    return mx.io.NDArrayIter(np.zeros((count, 2)), np.arange(count), 3, **settings)


def test_last_batches():
    assert epochs(numbers()) == [[([0, 1, 2], 0), ([3, 4, 0], 1)]] * 2
    assert epochs(numbers(1)) == [[([0, 0, 0], 2)]] * 2
    assert epochs(numbers(last_batch_handle="discard")) == [[([0, 1, 2], 0)]] * 2
    assert epochs(numbers(last_batch_handle="roll_over"))[1] == [([3, 4, 0], 2), ([1, 2, 3], 0)]
    with pytest.raises(ValueError, match="must agree"):
        mx.io.NDArrayIter(np.zeros(5), np.zeros(4))
    with pytest.warns(UserWarning, match="only 4 examples"):
        assert len(list(mx.io.NDArrayIter(np.zeros(4), np.zeros(5)))) == 4


def test_examples_are_rolled_over_one_reset_only():
    batches = numbers(last_batch_handle="roll_over")
    epochs(batches, 1)
    batches.reset()
    assert epochs(batches, 1) == [[([0, 1, 2], 0)]]


@pytest.mark.parametrize("view", [lambda x: x, lambda x: np.asarray(x)[:]])
def test_a_memory_map_is_read_a_batch_at_a_time(tmp_path, view):
    mapped = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.int16, (5,))
    batches = mx.io.NDArrayIter(np.zeros(5), view(mapped), 3)
    mapped[:] = range(5)
    assert epochs(batches, 1) == [[([0, 1, 2], 0), ([3, 4, 0], 1)]]
    assert batches.provide_label[0].dtype == batches.next().label[0].dtype == np.float32


def test_buckets_come_in_the_order_of_python_s_shuffles():
    lengths = [2, 2, 3, 3, 4, 4, 4]
    random.seed(SEED)
    batches = mx.rnn.BucketSentenceIter([range(n) for n in lengths], 1)
    twin = random.Random(SEED)
    for _ in range(2):
        twin.shuffle(lengths)
        labels = [batch.label[0].asnumpy().tolist() for batch in batches]
        assert labels == [[[*range(1, n), -1]] for n in lengths]
        batches.reset()


def test_shuffling_keeps_examples_with_their_labels():
    np.random.seed(SEED)
    values = np.arange(12).reshape(2, 6)
    (batch,) = mx.io.NDArrayIter(values, -values, 6, shuffle=True, layout="TN")
    shuffled = batch.data[0].asnumpy()
    assert (shuffled != values).any()
    np.testing.assert_array_equal(np.sort(shuffled), values)
    np.testing.assert_array_equal(batch.label[0].asnumpy(), -shuffled)


def test_names_are_also_where_mxnet_defines_them():
    assert mx.io.io.DataDesc is mx.io.DataDesc
    assert pickle.loads(b"cmxnet.io.io\nImageRecordIter\n.") is mx.io.ImageRecordIter
    assert mx.image.detection.CastAug is mx.image.image.CastAug is mx.image.CastAug
    assert not hasattr(mx.io, "absent")


def test_wrappers():
    first, second = epochs(numbers(), 1)[0]
    assert epochs(mx.io.ResizeIter(numbers(), 3, reset_internal=False)) == [
        [first, second, first],
        [second, first, second],
    ]
    joined = mx.io.PrefetchingIter([numbers(), numbers()], [{"data": "a"}, {"data": "b"}])
    assert joined.provide_data == [("a", (3, 2)), ("b", (3, 2))]
    assert epochs(joined) == [[first, second]] * 2
    with pytest.raises(AssertionError, match="same number"):
        list(mx.io.PrefetchingIter([numbers(3), numbers(6)]))


@pytest.mark.parametrize("text", ["1,2\n3,4\n5,6", '\ufeff1, 2,\r\n\r\n \r\n"3",4 \r\n5,6e0\r\n'])
def test_csv_reads_alike_however_it_was_saved(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    assert epochs(mx.io.CSVIter(path, 2, path, 2, batch_size=2)) == [
        [([[1, 2], [3, 4]], 0), ([[5, 6], [1, 2]], 1)],
        [([[3, 4], [5, 6]], 0)],
    ]


@pytest.mark.parametrize(
    ("text", "line"),
    [("x,y\n1,2", 1), ("\n1;2", 2), ("1,2\n3\n", 2), ("1,2\n,4", 2), ("1,2\n,\n3,4", 2)],
)
def test_csv_names_the_line_that_it_cannot_read(tmp_path, text, line):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(mx.MXNetError, match=f"table.csv, line {line}:"):
        mx.io.CSVIter(tmp_path / "table.csv", 2, batch_size=1)


def test_records_may_hold_the_magic_number(tmp_path):
    payloads = [b"abcd" + MAGIC + b"e", b"", MAGIC * 2, b"a" + MAGIC]
    index, path = tmp_path / "a.idx", tmp_path / "a.rec"
    with recordio.MXIndexedRecordIO(index, path, "w") as writer:
        for key, payload in enumerate(payloads, 7):
            writer.write_idx(key, payload)
    assert path.read_bytes()[:24] == MAGIC + b"\4\0\0\x20abcd" + MAGIC + b"\1\0\0\x60e\0\0\0"
    index.write_bytes(b"\xef\xbb\xbf" + index.read_bytes().replace(b"\n", b" \r\n\r\n"))
    reader = pickle.loads(pickle.dumps(recordio.MXIndexedRecordIO(index, path, "r")))
    assert list(iter(reader.read, None)) == payloads
    assert reader.read_idx(9) == payloads[2]


@pytest.mark.parametrize("kept", [3, 10])
def test_a_cut_record_file_is_named(tmp_path, kept):
    path = tmp_path / "cut.rec"
    path.write_bytes((MAGIC + b"\4\0\0\0abcd")[:kept])
    with pytest.raises(mx.MXNetError, match=r"cut\.rec"):
        recordio.MXRecordIO(path, "r").read()
