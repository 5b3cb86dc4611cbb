"""Glueball and MXNet, which run the same code."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import decoder
import mxnet as mx
import networks
from cases import ADAM_LEARNING_RATE, LEARNING_RATE, MOMENTUM, Case
from mxnet import autograd, gluon
from mxnet.contrib import amp, quantization
from peers import REQUESTS, THREADS, Workload
from peers.numpy_peer import SMALL_CALLS, copy_into, large_expressions, small_call

_NEW_SHAPES = 400  # more than a block keeps plans for, so that every call meets an unknown shape


def _to_numpy(array: Any) -> np.ndarray:
    return array.asnumpy()


def _finished(outputs: Any) -> Any:
    mx.nd.waitall()
    return outputs


def _prepared(net: gluon.HybridBlock, mode: str) -> gluon.HybridBlock:
    net.hybridize(mode == "hybrid", static_alloc=True, static_shape=True)
    return net


def _plan_facts(net: gluon.HybridBlock) -> dict[str, float]:
    function = getattr(net._cached_op, "function", None)  # MXNet has no plans
    statistics = function and function.statistics()
    if not statistics or not statistics.peak_live_bytes:
        return {}
    return {"arena_ratio": statistics.arena_bytes / statistics.peak_live_bytes}


def call(case: Case, mode: str, folder: Path) -> Workload:
    mx.npx.set_np()
    a = mx.np.array(case.data())
    return small_call(SMALL_CALLS[case.subject], mx.np, a, to_numpy=_to_numpy)


def large(case: Case, mode: str, folder: Path) -> Workload:
    def forward(F: Any, x: Any) -> Any:
        if case.subject == "transposed_copy":
            return F.reshape(F.transpose(x), shape=(-1,))  # a Symbol has no `T`
        return large_expressions(F, F.softmax)[case.subject](x)

    net, x = _prepared(gluon.nn.HybridLambda(forward), mode), mx.nd.array(case.data())
    return Workload(lambda: _finished(net(x)), _to_numpy)


def copy(case: Case, mode: str, folder: Path) -> Workload:
    return Workload(copy_into(mx.nd.array(case.data()), mx.nd.array(case.data())), _to_numpy)


def _module_inference(data: mx.nd.NDArray, folder: Path) -> Workload:
    symbol, arguments, states = mx.model.load_checkpoint(str(folder / "model"), 0)
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", data.shape)], for_training=False)
    module.set_params(arguments, states)
    batch = mx.io.DataBatch([data])

    def run() -> Any:
        module.forward(batch, is_train=False)
        return _finished(module.get_outputs())

    return Workload(run, _to_numpy)


def inference(case: Case, mode: str, folder: Path) -> Workload:
    data = mx.nd.array(case.data())
    if mode == "module":
        return _module_inference(data, folder)
    net = _prepared(networks.load(case, folder), mode)
    return Workload(lambda: _finished(net(data)), _to_numpy, facts=lambda: _plan_facts(net))


def serving(case: Case, mode: str, folder: Path) -> Workload:
    """As many threads as cores call one block."""
    net, callers = _prepared(networks.load(case, folder), mode), ThreadPoolExecutor(THREADS)
    requests = [mx.nd.array(case.data())] * REQUESTS
    return Workload(lambda: list(callers.map(net, requests)), _to_numpy, calls_per_run=REQUESTS)


def training(case: Case, mode: str, folder: Path, store: Any = None) -> Workload:
    net = _prepared(networks.load(case, folder), mode)
    data, labels = mx.nd.array(case.data()), mx.nd.array(case.labels())
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    settings = {"learning_rate": LEARNING_RATE, "momentum": MOMENTUM}
    if case.uses_adam:
        settings = {"learning_rate": ADAM_LEARNING_RATE}
    optimizer = "adam" if case.uses_adam else "sgd"
    trainer = gluon.Trainer(net.collect_params(), optimizer, settings, store)
    batch_size = case.shape[0] * (store.num_workers if store else 1)

    def step() -> Any:
        with autograd.record():
            loss = cross_entropy(net(data), labels)
        loss.backward()
        trainer.step(batch_size)
        return _finished(loss)

    return Workload(step, lambda loss: loss.asnumpy().mean(), facts=lambda: _plan_facts(net))


def quantize(case: Case, folder: Path) -> None:
    batches = [mx.nd.array(batch) for batch in case.calibration_batches()]
    data = mx.io.NDArrayIter(mx.nd.concat(*batches, dim=0), batch_size=case.shape[0])
    net = quantization.quantize_net(
        networks.load_graph(folder), calib_data=data, calib_mode="naive"
    )
    net.hybridize()
    net(batches[0])
    net.export(str(folder / "int8"))


def _serving(case: Case, net: gluon.HybridBlock) -> Workload:
    net, data = _prepared(net, "hybrid"), mx.nd.array(case.data())
    return Workload(lambda: net(data), _to_numpy)


def int8(case: Case, mode: str, folder: Path) -> Workload:
    return _serving(case, networks.load_graph(folder, "model" if mode == "float32" else "int8"))


def bfloat16(case: Case, mode: str, folder: Path) -> Workload:
    net = networks.load_graph(folder)
    if mode != "float32":
        net(mx.nd.array(case.data()))
        net = amp.convert_hybrid_block(net, "bfloat16", ctx=mx.cpu())
    return _serving(case, net)


def bfloat16_training(case: Case, mode: str, folder: Path) -> Workload:
    if mode != "float32":
        amp.init("bfloat16")
    return training(case, "hybrid", folder)


def decoding(case: Case, mode: str, folder: Path) -> Workload:
    count, batch, _, width = case.shape
    net = _prepared(networks.Decoder(width), mode)
    tokens = [mx.nd.array(token) for token in case.data()]
    first_cache = mx.nd.array(decoder.first_cache(batch, width))

    def run() -> Any:
        caches = [first_cache] * 2 * decoder.LAYERS
        for token in tokens:
            output, *caches = _finished(net(token, *caches))
        return output

    return Workload(run, _to_numpy, calls_per_run=count)


def new_shapes(case: Case, mode: str, folder: Path) -> Workload:
    net, largest = _prepared(networks.load(case, folder), mode), case.data()
    sides = range(24, case.shape[-1])
    sizes = [(height, width) for height in sides for width in sides]
    chosen = np.random.RandomState(0).choice(len(sizes), _NEW_SHAPES, replace=False)
    images = [mx.nd.array(largest[..., : sizes[i][0], : sizes[i][1]]) for i in chosen]

    def run() -> Any:
        for image in images:
            outputs = _finished(net(image))
        return outputs

    return Workload(run, _to_numpy, calls_per_run=_NEW_SHAPES)


def first_result(case: Case, mode: str, folder: Path) -> Workload:
    data = mx.nd.array(case.data())
    return Workload(
        lambda: _finished(_prepared(networks.load_graph(folder), mode)(data)), _to_numpy
    )
