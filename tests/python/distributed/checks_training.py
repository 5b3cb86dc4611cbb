"""Trainers and Modules on every rank of a job, against one process with the whole batch."""

import contextlib
import os
import time
from unittest import mock

import numpy as np
import pytest

import mxnet as mx
from distributed import models
from distributed.models import (
    BATCH,
    SGD,
    assert_trained_alike,
    backward,
    batch,
    network,
    on_every_rank,
    train,
    weights_of,
)
from mxnet import autograd, gluon, nd
from mxnet.contrib import amp
from seeds import SEED

STEPS = range(6)


def compare(loop, rank, size, kvstore="dist_sync", hybridize=True, **options):
    """`loop(net, trainer, ranks)` does the work of some ranks. Each starts from its own seed."""

    def run(seed, ranks, kvstore):
        net = network(seed, hybridize)
        trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, kvstore, **options)
        loop(net, trainer, ranks)
        return weights_of(net)

    expected = run(0, range(size), None)
    with small_buckets():
        assert_trained_alike(run(rank, [rank], kvstore), expected)


def small_buckets():
    return mock.patch("mxnet.kvstore._mpi.sums.BUCKET_BYTES", 80)


def joined(step, ranks, size):
    parts = [batch(step, rank, size) for rank in ranks]
    return [nd.concat(*column, dim=0) for column in zip(*parts)]


@contextlib.contextmanager
def counting_sums():
    from mxnet.kvstore._mpi.sums import Channel

    with mock.patch.object(Channel, "start", autospec=True, side_effect=Channel.start) as start:
        yield start


def check_trainers_match_one_process(rank, size):
    def loop(net, trainer, ranks):
        for step in STEPS:
            backward(net, *joined(step, ranks, size))
            trainer.step(BATCH)

    for kind in ("dist_sync", "dist_device_sync", "horovod", "nccl"):
        compare(loop, rank, size, kind)
    compare(loop, rank, size, hybridize=False)
    compare(loop, rank, size, mx.kv.create("dist_sync"), update_on_kvstore=False)


def check_buckets_leave_while_backward_runs(rank, size):
    for hybridize in (False, True):
        net = network(rank, hybridize)
        trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, "dist_sync")
        with small_buckets():
            train(net, trainer, range(2), rank, size)
        first, is_unfinished = net[0].weight.data(), []
        with counting_sums() as start:
            send = start.side_effect

            def note_and_send(*arguments, send=send, first=first, notes=is_unfinished):
                notes.append(not first._fresh_grad)
                return send(*arguments)

            start.side_effect = note_and_send
            backward(net, *batch(2, rank, size))
            sent = start.call_count
            trainer.step(BATCH)
        assert sent == start.call_count >= 3
        assert is_unfinished[:2] == [True, True]


def check_gradients_may_change_before_the_step(rank, size):
    """Each step treats them otherwise than the last, so what is sent early is often wrong."""

    def change(step, of_rank, gradients):
        if step == 3:
            gluon.utils.clip_global_norm(gradients, 0.5)
        elif step == 6 and of_rank == 1:
            gradients[2].reshape(-1)[3] = 5
        elif step == 9:
            np.from_dlpack(gradients[0])
            gradients[0] *= 2

    def loop(net, trainer, ranks):
        for step in range(12):
            totals = 0
            for each in ranks:
                backward(net, *batch(step, each, size))
                gradients = [param.grad() for param in net.collect_params().values()]
                change(step, each, gradients)
                totals = np.array([*map(nd.NDArray.asnumpy, gradients), 0], object) + totals
            for gradient, value in zip(gradients, totals) if len(ranks) > 1 else ():
                gradient[:] = value
            trainer.step(BATCH)

    compare(loop, rank, size)


def check_accumulated_gradients_are_sent_once(rank, size):
    def loop(net, trainer, ranks):
        net.collect_params().setattr("grad_req", "add")
        sums = []
        for step, passes in enumerate([2, 2, 2, 2, 3, 1]):
            with counting_sums() as start:
                for part in range(passes):
                    backward(net, *joined(10 * step + part, ranks, size))
                early = start.call_count
                trainer.step(BATCH * passes)
            sums.append((early, start.call_count))
            net.collect_params().zero_grad()
        assert len(ranks) > 1 or sums[3][0] == sums[3][1] > 0

    compare(loop, rank, size)


def check_backward_twice_or_on_some_ranks(rank, size):
    def loop(net, trainer, ranks):
        for step in range(8):
            if step == 3 and 0 in ranks:
                backward(net, *batch(99))
            # At first only rank 0 has run forward, and so has any weights.
            working = {0: [0], 5: [1], 6: []}.get(step, range(size))
            if own := [each for each in ranks if each in working]:
                backward(net, *joined(step, own, size))
            trainer.step(BATCH, ignore_stale_grad=True)
        if 1 in ranks:
            backward(net, *batch(0))  # and the job must still end

    compare(loop, rank, size)
    compare(loop, rank, size, update_on_kvstore=False)


def check_weights_that_are_used_several_times(rank, size):
    def loop(net, trainer, ranks):
        for step in STEPS:
            data, labels = joined(step, ranks, size)
            with autograd.record():
                loss = models.LOSS(net(data), labels) + models.LOSS(net(-data), labels)
                loss = loss + net[2].weight.data().square().mean()
            loss.backward()
            trainer.step(BATCH)

    compare(loop, rank, size)
    compare(loop, rank, size, hybridize=False)


def check_two_trainers_as_in_a_gan(rank, size):
    def run(seed, ranks, kvstore):
        net = network(seed)
        head, body = (
            gluon.Trainer(part.collect_params(), "sgd", SGD, kvstore) for part in (net[2], net[:2])
        )
        for step in range(10):
            backward(net, *joined(step, ranks, size))
            (head if step % 2 else body).step(BATCH)
        return weights_of(net)

    assert_trained_alike(run(rank, [rank], "dist_sync"), run(0, range(size), None))
    with pytest.raises(RuntimeError, match="give each Trainer its own"):
        run(rank, [rank], mx.kv.create("dist_sync"))


def check_sums_can_be_clipped_before_the_update(rank, size):
    def loop(net, trainer, ranks):
        for step in STEPS:
            backward(net, *joined(step, ranks, size))
            trainer.allreduce_grads()
            gradients = [param.grad() for param in net.collect_params().values()]
            gluon.utils.clip_global_norm(gradients, 0.5)
            trainer.update(BATCH)
        gradients[1][:] = len(ranks)
        trainer.allreduce_grads()
        assert (gradients[1].asnumpy() == size).all()

    compare(loop, rank, size, "horovod")


def check_rank_zero_decides_weights_and_settings(rank, size):
    def loop(net, trainer, ranks):
        if 0 in ranks:
            donor = network(5)
            donor(batch(0)[0])
            donor.save_parameters("donor.params")
            net.load_parameters("donor.params")
        for step in STEPS:
            backward(net, *joined(step, ranks, size))
            if step == 4:
                net[2].bias.set_data(nd.full(3, ranks[0] + 1))
                trainer.set_learning_rate(0.05 * (ranks[0] + 1))
            trainer.step(BATCH + ranks[0])

    compare(loop, rank, size)


def check_an_overflow_on_one_rank_is_dropped_by_all(rank, size):
    def loop(net, trainer, ranks):
        amp.init_trainer(trainer)
        for step in STEPS:
            data, labels = joined(step, ranks, size)
            with autograd.record():
                loss = models.LOSS(net(data), labels) * (np.inf if step == 3 and 1 in ranks else 1)
                with amp.scale_loss(loss, trainer) as scaled:
                    scaled.backward()
            trainer.step(BATCH)

    compare(loop, rank, size)


def check_data_loaders_may_fork(rank, size):
    def loop(net, trainer, ranks):
        data, labels = models.examples(3 * BATCH)
        own = [row for row in range(len(data)) if row % size in ranks]
        examples = gluon.data.ArrayDataset(data[own], labels[own])
        for _ in range(2):
            for part in gluon.data.DataLoader(examples, len(own) // 3, num_workers=1):
                backward(net, *part)
                trainer.step(BATCH)

    compare(loop, rank, size)


def check_several_contexts_on_each_rank(rank, size):
    expected = network(0)
    train(expected, gluon.Trainer(expected.collect_params(), "sgd", SGD), STEPS)
    contexts = [mx.cpu(0), mx.cpu(1)]
    net = network(rank, ctx=contexts)
    trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, "dist_device_sync")
    for step in STEPS:
        for part in zip(
            *(gluon.utils.split_and_load(x, contexts) for x in batch(step, rank, size))
        ):
            backward(net, *part)
        trainer.step(BATCH)
    assert_trained_alike(weights_of(net), weights_of(expected))


def check_sparse_embeddings(rank, size):
    def run(seed, part, kvstore, sparse_weight):
        mx.random.seed(SEED + seed)
        dense = gluon.nn.Embedding(20, 3, sparse_grad=True)
        net = gluon.contrib.nn.SparseEmbedding(20, 3) if sparse_weight else dense
        net.initialize()
        trainer = gluon.Trainer(net.collect_params(), "adam", kvstore=kvstore)
        for step in STEPS:
            with autograd.record():
                loss = (net(nd.array(np.arange(step, step + BATCH)[part])) - 1) ** 2
            loss.backward()
            trainer.step(BATCH)
        return net.weight._data[0].asnumpy()

    for is_sparse in (False, True):
        weights = run(rank, np.s_[rank::size], "dist_sync", is_sparse)
        assert_trained_alike(weights, run(0, np.s_[:], "local", is_sparse))


def check_noisy_optimizers_keep_the_ranks_alike(rank, size):
    net = network(rank)
    train(net, gluon.Trainer(net.collect_params(), "sgld", None, "dist_sync"), STEPS, rank, size)
    assert len({weights.tobytes() for weights in on_every_rank(weights_of(net))}) == 1


def check_different_networks_are_refused(rank, size):
    net = gluon.nn.Dense(2 + (rank == 1), prefix="layer_", use_bias=False)
    net.initialize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", kvstore="dist_sync")
    with pytest.raises(mx.MXNetError, match=r"key 0 \(layer_weight\).*\(2, 4\).*\(3, 4\)"):
        backward(net, nd.ones((1, 4)), nd.zeros(1))
    del trainer


def check_a_trainer_resumes_exactly(rank, size):
    def start(seed, **options):
        net = network(seed)
        settings = {"lr_scheduler": mx.lr_scheduler.FactorScheduler(2, 0.5)}
        return net, gluon.Trainer(net.collect_params(), "adam", settings, "dist_sync", **options)

    compressed = {"compression_params": {"type": "2bit", "threshold": 0.3}}
    for options in ({}, compressed, {**compressed, "update_on_kvstore": False}):
        net, trainer = start(rank, **options)
        with small_buckets():
            train(net, trainer, range(4), rank, size)
        if rank == 0:
            net.save_parameters("net.params")
            trainer.save_states("net.states")
        train(net, trainer, range(4, 8), rank, size)
        resumed, trainer = start(rank + 9, **options)
        resumed.load_parameters("net.params")
        trainer.load_states("net.states")
        train(resumed, trainer, range(4, 8), rank, size)
        np.testing.assert_array_equal(weights_of(resumed), weights_of(net))


def check_asynchronous_trainers_take_turns(rank, size):
    """One after another, and with different numbers of steps, they are like one process."""
    turns = [range(10 * each, 10 * each + each + 2) for each in range(size)]
    expected = network(0)
    trainer = gluon.Trainer(expected.collect_params(), "adam")
    net = network(rank)
    shared = gluon.Trainer(net.collect_params(), "adam", kvstore="dist_async")
    with autograd.record():
        net(batch(0)[0])

    while rank > 0 and not os.path.exists(f"turn-{rank - 1}"):
        time.sleep(0.01)
    for index, param in enumerate(shared._params) if rank > 0 else ():
        shared._kvstore.pull(index, param.data())
    train(net, shared, turns[rank])
    mx.random.seed(SEED)
    train(expected, trainer, [step for turn in turns[: rank + 1] for step in turn])
    np.testing.assert_allclose(weights_of(net), weights_of(expected), atol=1e-6)
    with pytest.raises(RuntimeError, match="kept by the 'dist_async' store"):
        net[2].bias.set_data(nd.ones(3))
    if rank == size - 1:
        net.save_parameters("async.params")
        shared.save_states("async.states")
    open(f"turn-{rank}", "w").close()

    resumed = network(rank)
    shared = gluon.Trainer(resumed.collect_params(), "adam", kvstore="dist_async")
    resumed.load_parameters("async.params")
    shared.load_states("async.states")
    with autograd.record():
        pass
    if rank == size - 1:
        train(resumed, shared, STEPS)
        train(expected, trainer, STEPS)
        np.testing.assert_allclose(weights_of(resumed), weights_of(expected), atol=1e-6)


def fit(seed, kvstore, count=32, rank=0, size=1, module=None, **options):
    data, labels = (part[rank::size] for part in models.examples(count))
    module = module or mx.mod.Module(models.symbol())
    return models.fit(module, data, labels, BATCH // size, kvstore, seed, **options)


def check_modules_match_one_process(rank, size):
    expected = fit(0, "local")
    for kind in ("dist_sync", "dist_device_sync", "horovod", "nccl"):
        assert_trained_alike(fit(rank, kind, 32, rank, size), expected)
    with mock.patch.dict(os.environ, MXNET_UPDATE_ON_KVSTORE="0"):
        assert_trained_alike(fit(rank, "dist_sync", 32, rank, size), expected)


def check_bucketing_and_sequential_modules(rank, size):
    def bucketing():
        return mx.mod.BucketingModule(lambda _: (models.symbol(), ["data"], ["softmax_label"]), 0)

    def sequential():
        first = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=5, name="first")
        modules = mx.mod.SequentialModule().add(mx.mod.Module(first, label_names=None))
        return modules.add(mx.mod.Module(models.symbol()), take_labels=True, auto_wiring=True)

    for make in (bucketing, sequential):
        weights = fit(rank, "dist_sync", 32, rank, size, make())
        assert_trained_alike(weights, fit(0, "local", module=make()))


def check_modules_send_during_backward(rank, size):
    module = mx.mod.Module(models.symbol())
    with small_buckets():
        fit(rank, "dist_sync", 32, rank, size, module)
    with counting_sums() as start:
        module.forward_backward(mx.io.DataBatch(*([x] for x in batch(0, rank, size))))
        sent = start.call_count
        module.update()
    assert sent == start.call_count >= 2


def check_a_module_with_a_longer_shard_is_followed(rank, size):
    data, labels = models.examples(2 * BATCH + BATCH // size)
    own = np.r_[rank : 2 * BATCH : size, 2 * BATCH : len(data) if rank == 1 else 0]
    module = mx.mod.Module(models.symbol())
    weights = models.fit(module, data[own], labels[own], BATCH // size, "dist_sync", rank)

    alone = mx.mod.Module(models.symbol())
    models.fit(alone, data, labels, BATCH, "local", num_epoch=0)
    for start in [0, BATCH, 2 * BATCH] * 2:
        part = [[nd.array(x[start : start + BATCH])] for x in (data, labels)]
        alone.forward_backward(mx.io.DataBatch(*part))
        alone.update()
    assert_trained_alike(weights, models.flat(x for _, x in sorted(alone.get_params()[0].items())))


def check_a_module_resumes_exactly(rank, size):
    module = mx.mod.Module(models.symbol())
    options = {"optimizer": "adam", "optimizer_params": {}, "num_epoch": 3}
    save = mx.callback.module_checkpoint(module, "fit", save_optimizer_states=True)
    expected = fit(rank, "dist_sync", 32, rank, size, module, epoch_end_callback=save, **options)
    on_every_rank("has saved")
    module = mx.mod.Module.load("fit", 1, load_optimizer_states=True)
    with pytest.warns(UserWarning, match="parameters are kept"):
        resumed = fit(rank, "dist_sync", 32, rank, size, module, begin_epoch=1, **options)
    np.testing.assert_array_equal(resumed, expected)


def check_asynchronous_modules_learn(rank, size):
    data, _ = models.examples(64)
    labels = data.reshape(64, -1)[:, :3].argmax(axis=1)
    module = mx.mod.Module(models.symbol())
    settings = {"optimizer_params": {"learning_rate": 0.1}, "num_epoch": 15 + rank}
    models.fit(module, data, labels, BATCH, "dist_async", rank, **settings)
    guesses = module.predict(mx.io.NDArrayIter(data, batch_size=BATCH)).asnumpy().argmax(axis=1)
    assert (guesses == labels).mean() > 0.8
