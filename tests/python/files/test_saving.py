"""Every way to save, under a kill and a full disk; and what a save keeps of the old file."""

import contextlib
import ctypes
import os
import resource
import signal
import threading
from functools import cached_property
from unittest import mock

import pytest

import mxnet as mx
from files.helpers import exit_code_of
from mxnet import gluon
from mxnet._files import saved_together
from mxnet.gluon.contrib import estimator


class Model:
    """One layer in each of the forms that can be saved. All files change with `width`."""

    def __init__(self, width):
        self.width = width
        self.data = mx.nd.ones((1, width))
        self.symbol = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=width, name="layer")

    @cached_property
    def block(self):
        block = gluon.nn.Dense(self.width, prefix="layer_")
        block.initialize()
        block.hybridize()
        block(self.data)
        return block

    def trainer(self, **settings):
        trainer = gluon.Trainer(self.block.collect_params(), "adam", **settings)
        with mx.autograd.record():
            result = self.block(self.data)
        result.backward()
        trainer.step(1)
        return trainer

    def trained(self, module):
        module.bind([("data", self.data.shape)])
        module.init_params()
        module.init_optimizer(optimizer="adam")
        module.forward(mx.io.DataBatch([self.data]), is_train=True)
        module.backward([self.data])
        module.update()
        return module

    def module(self):
        return self.trained(mx.mod.Module(self.symbol, label_names=None))

    def bucketing_module(self):
        return self.trained(mx.mod.BucketingModule(lambda _: (self.symbol, ["data"], None), 7))

    def store(self):
        store = mx.kv.create()
        store.init(0, self.data)
        store.set_optimizer(mx.optimizer.Adam())
        store.push(0, self.data)
        return store

    def end_an_epoch(self):
        fitting = estimator.Estimator(self.block, gluon.loss.L2Loss(), trainer=self.trainer())
        handler = estimator.CheckpointHandler(".")
        handler.train_begin(fitting)
        handler.epoch_end(fitting)

    def download(self):
        with mock.patch("mxnet.gluon._download._fetch", return_value=[b"x" * self.width]):
            gluon.utils.download("http://127.0.0.1/a", "a", True, retries=0)

    def dump_a_profile(self):
        mx.profiler.set_config(filename="a", continuous_dump=False)
        mx.profiler.set_state("run")
        self.data.sum()
        mx.profiler.dump()


SAVES = {
    "nd.save": lambda m: mx.nd.save("a", [m.data]),
    "npx.save": lambda m: mx.npx.save("a", m.data.as_np_ndarray()),
    "Symbol.save": lambda m: m.symbol.save("a"),
    "save_parameters": lambda m: m.block.save_parameters("a"),
    "export": lambda m: m.block.export("a"),
    "Block.save": lambda m: m.block.save("a"),
    "save_checkpoint": lambda m: mx.model.save_checkpoint("a", 0, m.symbol, {"w": m.data}, {}),
    "Module.save_checkpoint": lambda m: m.module().save_checkpoint("a", 0, True),
    "BucketingModule.save_checkpoint": lambda m: m.bucketing_module().save_checkpoint("a", 0),
    "Trainer.save_states": lambda m: m.trainer().save_states("a"),
    "Trainer on a store": lambda m: m.trainer(update_on_kvstore=True).save_states("a"),
    "KVStore.save_optimizer_states": lambda m: m.store().save_optimizer_states("a"),
    "CheckpointHandler": Model.end_an_epoch,
    "profiler.dump": Model.dump_a_profile,
    "download": Model.download,
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextlib.contextmanager
def room_for(size):
    """No file can grow beyond `size`, as if the disk were full."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def kill_this_process(_):
    os.kill(os.getpid(), signal.SIGKILL)


def allows_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except (AttributeError, OSError):
        return False
    return True


# The graph is the largest file of the narrow model, and the smallest of the wide one.
@pytest.mark.parametrize("width", [2, 32])
@pytest.mark.parametrize("name", SAVES)
def test_a_kill_or_a_full_disk_leaves_all_the_old_files(folder, capsys, name, width):
    save, model = SAVES[name], Model(width)
    assert exit_code_of(lambda: save(model)) == 0
    largest = max(map(len, contents(folder).values()))
    for path in folder.iterdir():
        path.write_bytes(b"old")
    old = contents(folder)

    def run_out_of_room():
        with pytest.raises((mx.MXNetError, OSError), match="too large"), room_for(largest * 3 // 4):
            save(model)

    def be_killed_inside_a_write():
        # Python's own handlers would run only after the write.
        ctypes.CDLL(None).signal(signal.SIGXFSZ, kill_this_process)
        with room_for(largest * 3 // 4):
            save(model)

    assert exit_code_of(run_out_of_room) == 0
    assert contents(folder) == old
    assert exit_code_of(be_killed_inside_a_write) == -signal.SIGKILL
    if not allows_nameless_files(folder):
        for litter in folder.glob(".saving-*"):
            litter.unlink()
    assert contents(folder) == old
    assert exit_code_of(lambda: save(model)) == 0
    assert contents(folder).keys() == old.keys() and b"old" not in contents(folder).values()


def test_files_saved_together_wait_for_the_outermost_scope_of_their_thread(folder):
    with saved_together():
        with saved_together():
            mx.nd.save("kept", [])
        with pytest.raises(KeyError), saved_together():
            mx.nd.save("dropped", [])
            raise KeyError
        other = threading.Thread(target=mx.nd.save, args=("other", []))
        other.start()
        other.join()
        assert [path.name for path in folder.glob("[a-z]*")] == ["other"]
    assert sorted(contents(folder)) == ["kept", "other"]


@pytest.mark.parametrize("name", ["nd.save", "Trainer.save_states", "download"])
def test_saving_keeps_links_and_permissions(folder, name):
    real = folder / "elsewhere" / "real"
    real.parent.mkdir()
    (real.parent / "link").symlink_to("real")
    (folder / "a").symlink_to("elsewhere/link")
    SAVES[name](Model(2))
    (folder / "plain").touch()
    assert real.stat().st_mode == (folder / "plain").stat().st_mode
    real.write_bytes(b"old")
    real.chmod(0o640)
    SAVES[name](Model(2))
    assert (folder / "a").is_symlink() and real.read_bytes() != b"old"
    assert real.stat().st_mode & 0o777 == 0o640


def test_a_read_only_file_is_not_replaced(folder):
    def save():
        if os.geteuid() == 0:
            os.setuid(65534)
        with pytest.raises(mx.MXNetError, match="Cannot save 'a': Permission denied"):
            mx.nd.save("a", [])

    folder.chmod(0o777)
    (folder / "a").touch(mode=0o444)
    assert exit_code_of(save) == 0
    assert contents(folder) == {"a": b""}


def test_a_pipe_is_written_in_place(folder):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    mx.nd.save("pipe", mx.nd.array([7]))
    assert mx.nd.load_frombuffer(os.read(reader, 1000))[0].asscalar() == 7
    os.close(reader)
    assert (folder / "pipe").is_fifo()


def test_states_fail_as_python_files_do(folder):
    trainer = Model(2).trainer()
    for call in (trainer.save_states, trainer.load_states):
        with pytest.raises(FileNotFoundError, match="absent/a"):
            call("absent/a")


@pytest.mark.parametrize("name", ["模型 é", os.fsdecode(b"not utf-8 \xe9")])
def test_any_file_name_will_do(folder, name):
    model = Model(2)
    model.module().save_checkpoint(name, 0, save_optimizer_states=True)
    symbol, weights, _ = mx.model.load_checkpoint(name, 0)
    assert symbol.name == "layer" and weights["layer_weight"].shape == (2, 2)
    assert sorted(contents(folder))[0] == f"{name}-0000.params"


@pytest.mark.parametrize("key_length", [1, 60], ids=["records fill up", "index fills up"])
def test_a_record_writer_on_a_full_disk_keeps_its_whole_records(folder, key_length):
    first, second, third = (letter * key_length for letter in "abc")
    with mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "w", key_type=str) as writer:
        writer.write_idx(first, b"1" * 20)
        with pytest.raises(mx.MXNetError, match="too large"), room_for(40 + key_length):
            writer.write_idx(second, b"2" * 20)
        writer.write_idx(third, b"3")
    reader = mx.recordio.MXIndexedRecordIO("a.idx", "a.rec", "r", key_type=str)
    assert list(iter(reader.read, None)) == [b"1" * 20, b"3"]
    assert reader.keys == [first, third] and reader.read_idx(third) == b"3"
