import functools
import gzip
import itertools
import multiprocessing
import os
import random
import signal
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd
from mxnet.gluon import data
from mxnet.gluon.data.vision import transforms
from seeds import SEED

PICTURES = np.random.default_rng(SEED).integers(0, 256, (10, 6, 8, 3), dtype=np.uint8)
MODES = [{}, {"num_workers": 2}, {"num_workers": 2, "thread_pool": True}]
WORKERS = MODES[1:]


def computed(function, length=8):
    return data.SimpleDataset(range(length)).transform(function)


def same(first, second):
    return all(
        type(a) is type(b) and a.dtype == b.dtype and np.array_equal(a.asnumpy(), b.asnumpy())
        for a, b in zip(first, second, strict=True)
    )


@pytest.mark.parametrize("numpy_mode", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_whole_batches_equal_stacked_samples(mode, numpy_mode):
    with mx.np_shape(numpy_mode), mx.np_array(numpy_mode):
        pictures = (mx.np if numpy_mode else nd).array(PICTURES, dtype="uint8")
        steps = [
            transforms.Resize(5),
            transforms.CenterCrop(3),
            transforms.ToTensor(),
            transforms.Normalize(0.5, 2),
        ]
        dataset = (
            data.ArrayDataset(pictures, np.arange(10))
            .shard(1, 0)
            .transform_first(transforms.Compose(steps))
        )
        assert data.dataset.read_batch(dataset, np.arange(2)) is not None
        batches = list(data.DataLoader(dataset, 4, **mode))
        stacked = list(data.DataLoader(list(dataset), 4, **mode))
    assert [batch[0].shape for batch in batches] == [(4, 3, 3, 3), (4, 3, 3, 3), (2, 3, 3, 3)]
    assert isinstance(batches[0][1], mx.np.ndarray) == numpy_mode
    assert all(map(same, batches, stacked))


def test_subclasses_and_random_transforms_see_each_sample():
    class Negated(data.ArrayDataset):
        def __getitem__(self, idx):
            return -super().__getitem__(idx)

    assert next(iter(data.DataLoader(Negated(np.arange(3)), 3))).asnumpy().tolist() == [0, -1, -2]
    mx.random.seed(SEED)
    copies = data.SimpleDataset(nd.array([PICTURES[0]] * 32)).transform_first(
        transforms.RandomFlipLeftRight()
    )
    assert len(np.unique(next(iter(data.DataLoader(copies, 32))).asnumpy(), axis=0)) == 2


def test_samplers():
    def passes(last_batch):
        sampler = data.BatchSampler(data.SequentialSampler(3), 2, last_batch)
        return [(len(sampler), list(sampler)) for _ in range(2)]

    assert passes("keep") == [(2, [[0, 1], [2]])] * 2
    assert passes("discard") == [(1, [[0, 1]])] * 2
    assert passes("rollover") == [(1, [[0, 1]]), (2, [[2, 0], [1, 2]])]
    numbers = data.SimpleDataset(range(9))
    assert list(numbers.filter(lambda n: n % 2).take(3)) == [1, 3, 5]
    assert [list(numbers.shard(4, i)) for i in range(4)] == [[0, 1, 2], [3, 4], [5, 6], [7, 8]]


def test_workers_carry_batches_of_any_size_and_structure():
    def sample(n):
        return {"array": nd.full((1 + 30000 * (n % 3),), n, dtype="int8"), "text": "x" * 100000 * n}

    for n, (batch,) in enumerate(
        data.DataLoader(computed(sample), 1, batchify_fn=list, num_workers=2, prefetch=3)
    ):
        assert same([batch["array"]], [sample(n)["array"]])
        assert batch["text"] == sample(n)["text"]


@pytest.mark.parametrize("mode", WORKERS)
@pytest.mark.parametrize(("raised", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_error_in_a_worker_reaches_the_caller(mode, raised, seen):
    def sample(n):
        if n == 5:
            raise raised("five")
        return n

    with pytest.raises(seen):
        list(data.DataLoader(computed(sample), 2, **mode))


def test_a_dead_or_stuck_worker_is_an_error():
    dying = computed(lambda n: n if n < 4 else os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(RuntimeError, match="killed by signal 9"):
        list(data.DataLoader(dying, 2, num_workers=2))
    stuck = computed(lambda n: threading.Event().wait())
    with pytest.raises(multiprocessing.TimeoutError):
        list(data.DataLoader(stuck, 2, num_workers=1, timeout=0.05))


def listed(batches):
    return [x for batch in batches for x in batch.asnumpy().tolist()]


def counter():
    """Each sample is how many its worker had loaded before."""
    count = itertools.count()
    return computed(lambda _: next(count), 4)


def test_workers_keep_their_state_from_pass_to_pass():
    loader = data.DataLoader(counter(), 1, num_workers=2)
    assert [listed(loader) for _ in range(2)] == [[0, 0, 1, 1], [2, 2, 3, 3]]
    ahead = data.DataLoader(counter(), 1, num_workers=1, auto_reload=True)
    assert listed(ahead) + listed(ahead) == list(range(8))
    threads = computed(lambda _: threading.get_native_id())
    loader = data.DataLoader(threads, 8, num_workers=1, thread_pool=True)
    assert len(set(listed(loader) + listed(loader))) == 1


@pytest.mark.parametrize("mode", WORKERS)
def test_passes_may_overlap_or_be_abandoned(mode):
    loader = data.DataLoader(np.arange(40), 2, **mode)
    abandoned = iter(loader)
    assert next(abandoned).asnumpy().tolist() == [0, 1]
    assert [listed(side) for side in zip(*zip(loader, loader))] == [list(range(40))] * 2
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(listed, [loader] * 3)) == [list(range(40))] * 3
    assert listed(abandoned) == list(range(2, 40))


def test_abandoned_passes_leave_nothing_behind():
    before = set(multiprocessing.active_children()), len(os.listdir("/dev/fd"))
    loader = data.DataLoader(np.zeros((40, 1000)), 2, num_workers=2)
    for _ in range(30):
        next(zip(*[iter(loader)] * 2))
    files = [worker.mailbox._file.fileno() for worker in loader._workers.members]
    assert max(os.fstat(file).st_size for file in files) < 10 * 16384
    del loader
    assert set(multiprocessing.active_children()) <= before[0]
    assert len(os.listdir("/dev/fd")) <= before[1]


def test_a_deep_prefetch_takes_few_file_descriptors():
    before = len(os.listdir("/dev/fd"))
    loader = data.DataLoader(range(4000), 1, num_workers=1, prefetch=4000, batchify_fn=sum)
    batches = iter(loader)
    assert len(os.listdir("/dev/fd")) < before + 10
    assert list(batches) == list(range(4000))


def test_dead_workers_are_replaced_for_the_next_pass():
    loader = data.DataLoader(computed(lambda _: os.getpid(), 2), 1, num_workers=2)
    first = listed(loader)
    os.kill(first[0], signal.SIGKILL)
    os.waitid(os.P_PID, first[0], os.WEXITED | os.WNOWAIT)
    assert len(set(first + listed(loader))) == 4


def test_lasting_workers_follow_the_mode_and_the_batchify_function():
    stacking = functools.partial(np.array, dtype="int8")
    loader = data.DataLoader(range(2), 2, num_workers=1, batchify_fn=stacking)
    assert next(iter(loader)).dtype == np.int8
    stacking.keywords["dtype"] = "int16"
    assert next(iter(loader)).dtype == np.int16
    loader = data.DataLoader(range(2), 2, num_workers=1)
    assert type(next(iter(loader))) is nd.NDArray
    with mx.np_shape(), mx.np_array():
        assert type(next(iter(loader))) is mx.np.ndarray


def test_a_loader_can_be_built_from_the_queues():
    parts = data.dataloader
    keys, batches, found = parts.Queue(), parts.SimpleQueue(), {}
    for request in [(7, [2, 0]), (None, None)]:
        keys.put(request)
    parts.worker_loop_v1([5, 6, 7], keys, batches, parts.default_mp_batchify_fn)
    batches.put((None, None))
    parts.fetcher_loop_v1(batches, found)
    rebuild, arguments = parts.reduce_ndarray(found[7])
    assert rebuild(*arguments).asnumpy().tolist() == [7, 5]


def test_workers_draw_different_numbers_that_follow_from_the_seeds():
    def run():
        for seed in (random.seed, np.random.seed, mx.random.seed):
            seed(SEED + 1)
        noise = computed(
            lambda n: [random.random(), np.random.rand(), nd.random.uniform().asscalar()], 4
        )
        loader = data.DataLoader(noise, 1, num_workers=2)
        return np.concatenate([batch.asnumpy() for _ in range(2) for batch in loader])

    first = run()
    assert len(np.unique(first)) == first.size
    np.testing.assert_array_equal(run(), first)


def idx_file(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


def test_mnist_files_are_used_where_they_lie(tmp_path):
    images, labels = tmp_path / "t10k-images-idx3-ubyte.gz", tmp_path / "t10k-labels-idx1-ubyte"
    images.write_bytes(gzip.compress(idx_file(PICTURES[..., 0])))
    labels.write_bytes(idx_file(np.arange(10, dtype=np.uint8)))
    picture, label = data.vision.FashionMNIST(tmp_path, train=False)[3]
    np.testing.assert_array_equal(picture.asnumpy(), PICTURES[3, ..., :1])
    assert (label, label.dtype) == (3, np.int32)
    batches = list(mx.io.MNISTIter(images, labels, batch_size=4, shuffle=False, flat=True))
    np.testing.assert_array_equal(
        batches[-1].data[0].asnumpy() * 256, PICTURES[4:8, ..., 0].reshape(4, -1)
    )
    images.write_bytes(images.read_bytes()[:-20])
    with pytest.raises(mx.MXNetError, match=r"t10k-images.*damaged"):
        data.vision.MNIST(tmp_path, train=False)


def test_cifar_is_read_from_its_archive(tmp_path):
    records = np.random.default_rng(SEED).integers(0, 100, (2, 3074), dtype=np.uint8)
    records.tofile(tmp_path / "records")
    with tarfile.open(tmp_path / "cifar-100-binary.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "records", "cifar-100-binary/test.bin")
    picture, label = data.vision.CIFAR100(tmp_path, fine_label=True, train=False)[1]
    np.testing.assert_array_equal(picture.asnumpy().transpose(2, 0, 1).ravel(), records[1, 2:])
    assert label == records[1, 1]
