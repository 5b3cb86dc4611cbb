"""What all symbolic cells share."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import ndarray as nd
from .. import symbol as sym

Params = dict[str, Any]


def time_axis(layout: str) -> int:
    """The position of "T" in a layout."""
    if "T" not in layout:
        raise ValueError(f"the layout of a sequence needs a T, but is {layout!r}")
    return layout.index("T")


def as_steps(sequence: Any, length: int, layout: str) -> list[sym.Symbol]:
    """A symbol for each step, from such a list or from one symbol for the whole sequence."""
    if isinstance(sequence, sym.Symbol):
        return list(sym.split(sequence, axis=time_axis(layout), num_outputs=length, squeeze_axis=1))
    if len(sequence) != length:
        raise AssertionError(f"expected {length} steps, got {len(sequence)}")
    return list(sequence)


def in_form(sequence: Any, length: int, layout: str, merged: bool | None) -> Any:
    """A sequence as one symbol, as a list of steps, or for None as it is."""
    if merged is None or merged == isinstance(sequence, sym.Symbol):
        return sequence
    steps = as_steps(sequence, length, layout)
    return sym.stack(*steps, axis=time_axis(layout)) if merged else steps


class RNNParams:
    """The variables of cells. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, sym.Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> sym.Symbol:
        """The variable of this name, which the first call makes with `kwargs`."""
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = sym.var(name, **kwargs)
        return self._params[name]


class BaseRNNCell:
    """One step of a recurrent network. A subclass supplies `__call__` and `state_info`."""

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix = prefix
        self._own_params = params is None
        self._params = RNNParams(prefix) if params is None else params
        self._modified = False
        self.reset()

    def reset(self) -> None:
        """Starts the numbering of steps and states afresh, for another graph."""
        self._counter = self._init_counter = -1

    def __call__(self, inputs: Any, states: Any) -> Any:
        """Returns (output, next states) for one step."""
        raise NotImplementedError

    @property
    def params(self) -> RNNParams:
        """The cell's variables."""
        return self._params

    @property
    def state_info(self) -> list[Any]:
        """For each state, the keywords to make it with. An extent of 0 is the batch size."""
        raise NotImplementedError

    @property
    def state_shape(self) -> list[Any]:
        """The shape of each state."""
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def _get_activation(self, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        if isinstance(activation, str):
            return sym.Activation(inputs, act_type=activation, **kwargs)
        return activation(inputs, **kwargs)

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Any]:
        """The first states, which `func` makes. With `sym.Variable` they are inputs."""
        if self._modified:
            raise AssertionError("this cell is wrapped in a modifier; use that in its place")
        states = []
        for info in self.state_info:
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append(func(name=name, **(kwargs | (info or {}))))
        return states

    def _packings(self) -> Iterator[tuple[str, list[str]]]:
        """The name of each variable that holds several gates, and the names of its pieces."""
        for source in ("i2h", "h2h") if self._gate_names else ():
            for kind in ("weight", "bias"):
                stem = self._prefix + source
                yield f"{stem}_{kind}", [f"{stem}{gate}_{kind}" for gate in self._gate_names]

    def unpack_weights(self, args: Params) -> Params:
        """A copy of the dict, with an array for each gate in place of the cell's own arrays."""
        args = dict(args)
        for whole, pieces in self._packings():
            array = args.pop(whole)
            rows = len(array) // len(pieces)
            args.update((p, array[i * rows : (i + 1) * rows].copy()) for i, p in enumerate(pieces))
        return args

    def pack_weights(self, args: Params) -> Params:
        """The reverse of `unpack_weights`."""
        args = dict(args)
        for whole, pieces in self._packings():
            args[whole] = nd.concat(*[args.pop(piece) for piece in pieces], dim=0)
        return args

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> Any:
        """Returns (outputs, last states) for a sequence, which is one symbol or a list of steps.

        The outputs are one symbol if `merge_outputs`, a list if not, and for None whichever is
        cheaper.
        """
        self.reset()
        states = self.begin_state() if begin_state is None else begin_state
        outputs = []
        for step in as_steps(inputs, length, layout):
            output, states = self(step, states)
            outputs.append(output)
        return in_form(outputs, length, layout, merge_outputs), states
