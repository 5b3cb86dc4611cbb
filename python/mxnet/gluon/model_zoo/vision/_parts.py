"""What the networks have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ... import nn
from ...block import HybridBlock
from ...contrib.nn import HybridConcurrent
from ...parameter.parameter import Contexts
from ..model_store import Folder, get_model_file

_Network = TypeVar("_Network", bound=HybridBlock)


class Classifier(HybridBlock):
    """A network in two parts: `features`, and `output`, which scores the classes."""

    features: nn.HybridSequential
    output: HybridBlock

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


def chain(*blocks: HybridBlock) -> nn.HybridSequential:
    """Blocks in sequence, which keep the names that they have."""
    sequence = nn.HybridSequential(prefix="")
    sequence.add(*blocks)
    return sequence


def branches(*blocks: HybridBlock) -> HybridConcurrent:
    """Blocks side by side, whose channels are joined."""
    parallel = HybridConcurrent(axis=1, prefix="")
    parallel.add(*blocks)
    return parallel


def filled(container: nn.HybridSequential, blocks: Iterable[HybridBlock]) -> nn.HybridSequential:
    """Adds the blocks that a generator makes, under the container's prefix."""
    with container.name_scope():
        container.add(*blocks)
    return container


def relu() -> HybridBlock:
    """A rectifier."""
    return nn.Activation("relu")


def with_weights(
    network: _Network, name: str, pretrained: bool, ctx: Contexts, root: Folder
) -> _Network:
    """The network, given the published weights called `name` if `pretrained` is set."""
    if pretrained:
        network.load_parameters(get_model_file(name, root), ctx=ctx)
    return network


def variant(
    name: str, build: Callable[..., _Network], *args: Any, **fixed: Any
) -> Callable[..., _Network]:
    """A function called `name` that builds one member of a family of networks."""

    def build_variant(**kwargs: Any) -> _Network:
        return build(*args, **{**kwargs, **fixed})

    build_variant.__name__ = build_variant.__qualname__ = name
    build_variant.__module__ = build.__module__
    build_variant.__doc__ = f"Builds {name}. The keywords are those of `{build.__name__}`."
    return build_variant
