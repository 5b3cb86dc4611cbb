"""`fork`, workers that outlive or fail their parent, Ctrl-C, and other libraries in the process."""

import multiprocessing
import os
import signal

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon

from .interpreters import PATIENCE, run, started


def in_child(work):
    """What `work` returns in a forked child, or the error that it raises there."""

    def report():
        try:
            results.put(work())
        except Exception as error:
            results.put(error)

    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=report)
    child.start()
    try:
        return results.get(timeout=PATIENCE)
    finally:
        child.kill()
        child.join()


def test_a_child_works_whatever_other_threads_were_doing_at_the_fork(tmp_path):
    def program(folder):
        import os
        import threading

        import mxnet as mx

        def first_call():
            net = mx.gluon.nn.Dense(8)
            net.initialize()
            net.hybridize()
            with mx.autograd.record():
                y = net(x)
            y.backward()

        def save_and_load():
            path = f"{folder}/{os.getpid()}.params"
            mx.nd.save(path, [x[:9]])
            mx.nd.load(path)

        def repeat(work):
            while not done.is_set():
                work()

        x = mx.nd.random.normal(shape=(200, 200))
        shared = mx.gluon.nn.Dense(200, in_units=200)
        shared.initialize()
        shared.hybridize()
        works = [
            first_call,
            save_and_load,
            lambda: shared(x),
            lambda: mx.nd.random.normal(shape=(300, 300)),
            lambda: mx.nd.linalg.inverse(x),
            lambda: mx.profiler.dumps(reset=True),
        ]
        mx.profiler.set_config(profile_all=True, aggregate_stats=True, continuous_dump=False)
        mx.profiler.set_state("run")
        done = threading.Event()
        for work in works:
            threading.Thread(target=repeat, args=(work,)).start()
        statuses = set()
        for _ in range(12):
            if (child := os.fork()) == 0:
                for work in works:
                    work()
                os._exit(0)
            statuses.add(os.waitpid(child, 0)[1])
        done.set()
        print(statuses)

    assert run(program, str(tmp_path)) == "{0}\n"


def test_a_child_finishes_an_import_that_another_thread_had_begun():
    def program():
        import os
        import sys
        import threading

        import mxnet as mx

        def stall(event, arguments):
            if (
                event == "import"
                and arguments[0] == "mxnet.metric.regression"
                and not begun.is_set()
            ):
                begun.set()
                forked.wait()

        begun, forked = threading.Event(), threading.Event()
        sys.addaudithook(stall)
        threading.Thread(target=lambda: mx.metric).start()
        begun.wait()
        if os.fork() == 0:
            print(mx.metric.create("mse").name, mx.metric.create("acc").name)
        forked.set()

    assert run(program) == "mse accuracy\n"


def test_iterators_made_before_a_fork_work_in_the_child_or_say_why_not(tmp_path):
    def labels(batches):
        return [batch.label[0].asscalar() for batch in batches]

    path = str(tmp_path / "pictures.rec")
    records = mx.recordio.MXRecordIO(path, "w")
    for label in range(9):
        header = mx.recordio.IRHeader(0, label, label, 0)
        records.write(mx.recordio.pack_img(header, np.zeros((2, 2, 3), np.uint8)))
    records.close()
    pictures = mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 2, 2), batch_size=1)
    assert in_child(lambda: labels(pictures)) == labels(pictures) == list(range(9))

    ahead = mx.io.PrefetchingIter(mx.io.NDArrayIter(np.zeros(3), np.arange(3)))
    assert "reset()" in str(in_child(ahead.next))
    assert in_child(lambda: ahead.reset() or labels(ahead)) == labels(ahead) == [0, 1, 2]

    loader = gluon.data.DataLoader(np.arange(3), 1, num_workers=1, auto_reload=True)
    begun = iter(loader)
    assert "another process" in str(in_child(begun.next))
    assert in_child(lambda: len(list(loader))) == len(list(loader)) == len(list(begun)) == 3


def test_a_dead_worker_is_noticed_though_its_own_child_holds_its_pipe():
    waiting, release = os.pipe()

    def die(_):
        if os.fork() == 0:
            os.close(release)
            os.read(waiting, 1)
        os._exit(3)

    loader = gluon.data.DataLoader(gluon.data.SimpleDataset([0]).transform(die), 1, num_workers=1)
    try:
        with pytest.raises(RuntimeError, match="exited with code 3"):
            list(loader)
    finally:
        os.close(waiting)
        os.close(release)


def test_workers_end_with_a_killed_parent_and_hold_no_named_memory():
    def program():
        import threading

        import mxnet as mx

        def sample(number):
            return mx.nd.ones(100_000) if number < 2 else threading.Event().wait()

        dataset = mx.gluon.data.SimpleDataset(range(9)).transform(sample)
        for _ in mx.gluon.data.DataLoader(dataset, 1, num_workers=2):
            with open("/proc/self/maps") as maps:
                print([line for line in maps if "/dev/shm" in line])

    with started(program) as process:
        assert process.stdout.readline() == "[]\n"
        process.kill()
        process.communicate(timeout=PATIENCE)  # which returns once no worker holds the pipes


@pytest.mark.parametrize("loop", ["gluon", "module", "waiting"])
def test_ctrl_c_ends_training_and_its_workers(loop):
    def program(loop):
        import signal
        import threading

        import numpy as np

        import mxnet as mx

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        data = np.ones((4000, 300), "float32")
        if loop == "module":
            graph = mx.sym.SoftmaxOutput(
                mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=300), name="softmax"
            )
            batches = mx.io.PrefetchingIter(mx.io.NDArrayIter(data, data[:, 0], 40))
            mx.mod.Module(graph).fit(batches, num_epoch=10**9, batch_end_callback=print)
        net = mx.gluon.nn.Dense(300)
        net.initialize()
        net.hybridize()
        trainer = mx.gluon.Trainer(net.collect_params(), "sgd")
        dataset = mx.gluon.data.SimpleDataset(range(10**6)).transform(
            lambda n: threading.Event().wait() if loop == "waiting" and n >= 40 else data[0]
        )
        for x in mx.gluon.data.DataLoader(dataset, 40, num_workers=2, timeout=10**6):
            with mx.autograd.record():
                y = net(x)
            y.backward()
            trainer.step(40)
            print()

    with started(program, loop) as process:
        assert process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        errors = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == -signal.SIGINT
    assert errors.splitlines().count("KeyboardInterrupt") == 1


def test_ctrl_c_in_python_that_the_engine_has_called_stays_what_it_is():
    class Interrupted(mx.autograd.Function):
        def forward(self, x):
            return x

        def backward(self, gradient):
            raise KeyboardInterrupt

    def interrupt(*_):
        raise KeyboardInterrupt

    x = mx.nd.ones(2)
    x.attach_grad()
    with mx.autograd.record():
        y = Interrupted()(x)
    with pytest.raises(KeyboardInterrupt):
        y.backward()
    executor = mx.sym.relu(mx.sym.var("x")).bind(mx.cpu(), [x])
    executor.set_monitor_callback(interrupt)
    with pytest.raises(KeyboardInterrupt):
        executor.forward()


def test_scipy_and_the_engine_leave_each_other_alone_in_either_order():
    def program(order):
        import ctypes
        import importlib

        import numpy as np

        def blas_threads():
            with open("/proc/self/maps") as maps:
                paths = {line.split()[-1] for line in maps if "libopenblas" in line}
            getters = [
                getattr(ctypes.CDLL(path), "openblas_get_num_threads", None)
                for path in sorted(paths)
            ]
            return [getter() for getter in getters if getter]

        modules = {name: importlib.import_module(name) for name in order}
        nd, linalg = modules["mxnet"].nd, modules["scipy.linalg"]
        values = np.cos(np.arange(300 * 300, dtype="float32") ** 2).reshape(300, 300)
        threads, before = blas_threads(), linalg.inv(values)
        x = nd.array(values)
        results = [nd.dot(x, x), nd.linalg.inverse(x), nd.full(x.shape, 1e-38) / 8 * x]
        assert blas_threads() == threads
        assert np.array_equal(linalg.inv(values), before)
        assert np.float32(1e-38) / np.float32(8) > 0, "denormals are flushed"
        print([float(abs(each.asnumpy()).sum(dtype="float64")) for each in results])

    assert run(program, ["scipy.linalg", "mxnet"]) == run(program, ["mxnet", "scipy.linalg"])


def test_a_child_cannot_write_to_its_parent_s_records(tmp_path):
    paths = tmp_path / "a.idx", tmp_path / "a.rec"
    with mx.recordio.MXIndexedRecordIO(*paths, "w") as writer:
        writer.write_idx(0, b"first")
        assert "another process" in str(in_child(lambda: writer.write_idx(1, b"child")))
        in_child(writer.close)
        writer.write_idx(2, b"last")
    reader = mx.recordio.MXIndexedRecordIO(*paths, "r")
    assert {key: reader.read_idx(key) for key in reader.keys} == {0: b"first", 2: b"last"}
