"""JAX, always under `jit` but for the small calls. Images are channels-last, as XLA prefers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from cases import LEARNING_RATE, MOMENTUM, Case
from peers import Workload, graph
from peers.numpy_peer import SMALL_CALLS, large_expressions, small_call


def _channels_last(function: Callable[..., Any]) -> Callable[..., Any]:
    # XLA cancels the transposes between one such operator and the next.
    return lambda x, *rest: jnp.moveaxis(function(jnp.moveaxis(x, 1, -1), *rest), -1, 1)


def _convolution(
    stride: Any = (1, 1), pad: Any = (0, 0), dilate: Any = (1, 1), num_group: int = 1, **_: Any
) -> Callable[..., Any]:
    convolve = partial(
        lax.conv_general_dilated,
        window_strides=stride,
        padding=[(side, side) for side in pad],
        rhs_dilation=dilate,
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        feature_group_count=num_group,
    )
    return _channels_last(lambda x, w, b=0.0: convolve(x, w) + b)


def _pooling(
    kernel: Any = (), stride: Any = (1, 1), pad: Any = (0, 0), global_pool: bool = False, **_: Any
) -> Callable[..., Any]:
    if global_pool:
        return lambda x: x.mean(axis=(2, 3), keepdims=True)
    window = (1, *kernel, 1), (1, *stride, 1), [(side, side) for side in (0, *pad, 0)]
    return _channels_last(lambda x: lax.reduce_window(x, -jnp.inf, lax.max, *window))


def _batch_norm(
    is_training: bool, eps: float = 1e-3, fix_gamma: bool = True, **_: Any
) -> Callable[..., Any]:
    def normalize(x: Any, gamma: Any, beta: Any, mean: Any, variance: Any) -> Any:
        if is_training:
            mean, variance = x.mean(range(x.ndim - 1)), x.var(range(x.ndim - 1))
        return (x - mean) * (lax.rsqrt(variance + eps) * (1 if fix_gamma else gamma)) + beta

    return _channels_last(normalize)


def _dense(flatten: bool = True, **_: Any) -> Callable[..., Any]:
    return lambda x, w, b=0.0: (x.reshape(len(x), -1) if flatten else x) @ w + b


def _lstm(state_size: int, **_: Any) -> Callable[..., Any]:
    def step(recurrent: Any, state: tuple[Any, Any], projected: Any) -> tuple[Any, Any]:
        enter, forget, update, leave = jnp.split(projected + state[0] @ recurrent, 4, axis=-1)
        cell = jax.nn.sigmoid(forget) * state[1] + jax.nn.sigmoid(enter) * jnp.tanh(update)
        hidden = jax.nn.sigmoid(leave) * jnp.tanh(cell)
        return (hidden, cell), hidden

    def run(x: Any, *weights: Any) -> Any:
        zeros = jnp.zeros((x.shape[1], state_size))
        for layer in range(0, len(weights), 4):
            projection, recurrent, *biases = weights[layer : layer + 4]
            x = lax.scan(partial(step, recurrent), (zeros, zeros), x @ projection + sum(biases))[1]
        return x

    return run


def _attention(scalar: float, **_: Any) -> Callable[..., Any]:
    return lambda q, k, v: jax.nn.softmax(q @ k.swapaxes(1, 2) * scalar) @ v


def _operators(is_training: bool) -> dict[str, graph.Translation]:
    leaky = {
        "gelu": partial(jax.nn.gelu, approximate=False),
        "prelu": _channels_last(lambda x, slopes: jnp.where(x > 0, x, x * slopes)),
    }
    return {
        "Convolution": _convolution,
        "Pooling": _pooling,
        "BatchNorm": partial(_batch_norm, is_training),
        "FullyConnected": _dense,
        "LayerNorm": lambda eps, **_: lambda x, g, b: jax.nn.standardize(x, epsilon=eps) * g + b,
        "Activation": lambda act_type, **_: {"relu": jax.nn.relu}[act_type],
        "LeakyReLU": lambda act_type, **_: leaky[act_type],
        "clip": lambda a_min, a_max, **_: lambda x: jnp.clip(x, a_min, a_max),
        "softmax": lambda axis=-1, **_: partial(jax.nn.softmax, axis=axis),
        "transpose": lambda axes, **_: lambda x: x.transpose(axes),
        "attention": _attention,
        "lstm": _lstm,
    }


def _weights(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The learned weights and the statistics, with output channels last."""
    learned, statistics = {}, {}
    for name, array, is_learned in graph.load_weights(folder):
        stored = array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T
        (learned if is_learned else statistics)[name] = jnp.asarray(stored)
    return learned, statistics


def call(case: Case, mode: str, folder: Path) -> Workload:
    return small_call(SMALL_CALLS[case.subject], jnp, jnp.asarray(case.data()))


def large(case: Case, mode: str, folder: Path) -> Workload:
    function = jax.jit(large_expressions(jnp, jax.nn.softmax)[case.subject])
    x = jnp.asarray(case.data())
    return Workload(lambda: function(x).block_until_ready())


def inference(case: Case, mode: str, folder: Path) -> Workload:
    net, data = jax.jit(graph.translate(folder, _operators(False))), jnp.asarray(case.data())
    learned, statistics = _weights(folder)
    weights = {**learned, **statistics}
    return Workload(lambda: jax.block_until_ready(net(weights, data)))


def training(case: Case, mode: str, folder: Path) -> Workload:
    if case.uses_adam:
        raise NotImplementedError("JAX has no Adam of its own")
    net = graph.translate(folder, _operators(True))
    batch = jnp.asarray(case.data()), jnp.asarray(case.labels())
    learned, statistics = _weights(folder)
    state = learned, jax.tree.map(jnp.zeros_like, learned)

    def compute_loss(weights: dict[str, Any], data: Any, labels: Any) -> Any:
        logs = jax.nn.log_softmax(net({**weights, **statistics}, data)[0])
        return -jnp.take_along_axis(logs, labels[:, None], axis=1).mean()

    @partial(jax.jit, donate_argnums=(0, 1))
    def update(weights: Any, velocity: Any, data: Any, labels: Any) -> tuple[Any, Any]:
        loss, gradients = jax.value_and_grad(compute_loss)(weights, data, labels)
        velocity = jax.tree.map(lambda v, g: MOMENTUM * v - LEARNING_RATE * g, velocity, gradients)
        return loss, (jax.tree.map(jnp.add, weights, velocity), velocity)

    def step() -> Any:
        nonlocal state
        loss, state = update(*state, *batch)
        return loss.block_until_ready()

    return Workload(step)
