"""PyTorch. As a script, this exports the model of one case to ONNX."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch._dynamo  # optimizers import it when first used, which would count as their memory
import torch.nn.functional as F

import decoder
from cases import ADAM_LEARNING_RATE, CASES_BY_NAME, LEARNING_RATE, MOMENTUM, Case
from peers import THREADS, Workload, graph
from peers.numpy_peer import SMALL_CALLS, copy_into, large_expressions, small_call

torch.set_flush_denormal(True)
torch.set_num_threads(THREADS)


def _convolution(
    stride: Any = 1, pad: Any = 0, dilate: Any = 1, num_group: int = 1, **_: Any
) -> Callable[..., Any]:
    return lambda x, w, b=None: F.conv2d(x, w, b, stride, pad, dilate, num_group)


def _pooling(
    kernel: Any = (), stride: Any = 1, pad: Any = 0, global_pool: bool = False, **attributes: Any
) -> Callable[..., Any]:
    if global_pool:
        return lambda x: F.adaptive_avg_pool2d(x, 1)
    pool = F.max_pool2d if attributes.get("pool_type", "max") == "max" else F.avg_pool2d
    ceil_mode = attributes.get("pooling_convention") == "full"
    return lambda x: pool(x, kernel, stride, pad, ceil_mode=ceil_mode)


def _batch_norm(
    is_training: bool, eps: float = 1e-3, fix_gamma: bool = True, **_: Any
) -> Callable[..., Any]:
    return lambda x, gamma, beta, mean, variance: F.batch_norm(
        x, mean, variance, None if fix_gamma else gamma, beta, is_training, 0.1, eps
    )


def _dense(flatten: bool = True, **_: Any) -> Callable[..., Any]:
    return lambda x, w, b=None: F.linear(x.flatten(1) if flatten else x, w, b)


def _lstm(is_training: bool, state_size: int, num_layers: int, **_: Any) -> Callable[..., Any]:
    @torch.compiler.disable  # as `torch.nn.LSTM` is: the compiler cannot trace it
    def run(x: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        states = (x.new_zeros(num_layers, x.shape[1], state_size),) * 2
        return torch.lstm(x, states, weights, True, num_layers, 0.0, is_training, False, False)[0]

    return run


def _attention(scalar: float, **_: Any) -> Callable[..., Any]:
    return lambda q, k, v: F.scaled_dot_product_attention(q[None], k[None], v[None], scale=scalar)[
        0
    ]


def _operators(is_training: bool) -> dict[str, graph.Translation]:
    return {
        "Convolution": _convolution,
        "Pooling": _pooling,
        "BatchNorm": partial(_batch_norm, is_training),
        "FullyConnected": _dense,
        "LayerNorm": lambda eps, **_: lambda x, g, b: F.layer_norm(x, g.shape, g, b, eps),
        "Activation": lambda in_place, **_: torch.relu_ if in_place else torch.relu,
        "LeakyReLU": lambda act_type, **_: {"gelu": F.gelu, "prelu": F.prelu}[act_type],
        "clip": lambda a_min, a_max, in_place, **_: lambda x: F.hardtanh(x, a_min, a_max, in_place),
        "softmax": lambda axis=-1, **_: lambda x: x.softmax(axis),
        "transpose": lambda axes, **_: lambda x: x.permute(axes),
        "Concat": lambda dim, **_: lambda *parts: torch.cat(parts, dim),
        "attention": _attention,
        "lstm": partial(_lstm, is_training),
    }


def as_tensor(array: Any, mode: str) -> torch.Tensor:
    tensor = torch.from_numpy(array)
    is_channels_last = mode != "eager" and tensor.ndim == 4
    return tensor.to(memory_format=torch.channels_last) if is_channels_last else tensor


class Network(torch.nn.Module):
    def __init__(self, folder: Path, mode: str, is_training: bool) -> None:
        super().__init__()
        self.function = graph.translate(folder, _operators(is_training))
        self.weights = {}
        for position, (name, array, is_learned) in enumerate(graph.load_weights(folder)):
            weight = torch.nn.Parameter(as_tensor(array, mode), is_learned and is_training)
            self.register_parameter(f"weight{position}", weight)
            self.weights[name] = weight
        self.train(is_training)

    def forward(self, data: torch.Tensor) -> list[torch.Tensor]:
        return self.function(self.weights, data)


def _compiled(function: Callable[..., Any], mode: str) -> Callable[..., Any]:
    if mode != "compile":
        return function
    # Freezing lets the compiler fold and pack the weights of inference.
    return torch.compile(function, options={"freezing": not torch.is_grad_enabled()})


def call(case: Case, mode: str, folder: Path) -> Workload:
    calls = {**SMALL_CALLS, "transpose": "np.transpose(a, 0, 1)"}
    return small_call(calls[case.subject], torch, torch.from_numpy(case.data()))


def large(case: Case, mode: str, folder: Path) -> Workload:
    expression = large_expressions(torch, lambda x: x.softmax(1))[case.subject]
    function, x = _compiled(expression, mode), torch.from_numpy(case.data())
    return Workload(lambda: function(x))


def copy(case: Case, mode: str, folder: Path) -> Workload:
    return Workload(copy_into(torch.from_numpy(case.data()), torch.from_numpy(case.data())))


def inference(case: Case, mode: str, folder: Path) -> Workload:
    torch.set_grad_enabled(False)
    net, data = _compiled(Network(folder, mode, False), mode), as_tensor(case.data(), mode)
    return Workload(lambda: net(data))


def training(case: Case, mode: str, folder: Path) -> Workload:
    net = Network(folder, mode, True)
    if torch.distributed.is_initialized():
        net = torch.nn.parallel.DistributedDataParallel(net, gradient_as_bucket_view=True)
    data, labels = as_tensor(case.data(), mode), torch.from_numpy(case.labels())
    learned = [weight for weight in net.parameters() if weight.requires_grad]
    optimizer = torch.optim.SGD(learned, LEARNING_RATE, MOMENTUM, fused=True)
    if case.uses_adam:
        optimizer = torch.optim.Adam(learned, ADAM_LEARNING_RATE, fused=True)
    compute_loss = _compiled(lambda: F.cross_entropy(net(data)[0], labels), mode)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = compute_loss()
        loss.backward()
        optimizer.step()
        return loss

    return Workload(step, lambda loss: loss.detach().numpy())


def decoding(case: Case, mode: str, folder: Path) -> Workload:
    torch.set_grad_enabled(False)
    count, batch, _, width = case.shape
    layers = [
        {
            name: partial(F.linear, weight=torch.from_numpy(weight), bias=torch.from_numpy(bias))
            for name, (weight, bias) in decoder.layer_weights(number, width).items()
        }
        for number in range(decoder.LAYERS)
    ]
    norm = torch.nn.LayerNorm(width)
    tokens = list(torch.from_numpy(case.data()))
    by_head = (batch, decoder.HEADS, 1, -1)
    first_cache = torch.from_numpy(decoder.first_cache(batch, width)).view(by_head)

    def run() -> torch.Tensor:
        caches = [{"key": first_cache, "value": first_cache} for _ in layers]
        for x in tokens:
            for layer, cache in zip(layers, caches):
                for name, old in cache.items():
                    cache[name] = torch.cat([old, layer[name](x).view(by_head)], 2)
                query = layer["query"](x).view(by_head)
                heads = F.scaled_dot_product_attention(query, cache["key"], cache["value"])
                x = norm(x + layer["merge"](heads.reshape(x.shape)))
                x = norm(x + layer["contract"](F.gelu(layer["expand"](x))))
        return x

    return Workload(run, calls_per_run=count)


if __name__ == "__main__":
    model_folder = Path(sys.argv[2])
    torch.onnx.export(
        Network(model_folder, "eager", False),
        (torch.from_numpy(CASES_BY_NAME[sys.argv[1]].data()),),
        model_folder / "model.onnx",
        input_names=["data"],
        external_data=False,
        verbose=False,
    )
