"""What every cell can do: describe and make its states, and unroll over a sequence."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...block import Block, HybridBlock
from ...block.front_ends import as_classic, for_both_front_ends
from ...parameter import ParameterDict
from .sequences import (
    arranged,
    is_merged,
    make_state,
    masked,
    operators_for,
    time_axis,
    zero_states,
)


class RecurrentCell(Block):
    """The base of cells. `cell(input, states)` returns the output and the next states."""

    # Whether a step uses something that an earlier one kept, other than the states.
    _remembers = False

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._modified = False
        self.reset()

    def _cells(self) -> list[Any]:
        return [child for child in self._children.values() if isinstance(child, RecurrentCell)]

    def reset(self) -> None:
        """Prepares for a new sequence. `unroll` does this itself."""
        self._init_counter = -1
        self._counter = -1
        for cell in self._cells():
            cell.reset()

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """The shape and layout of each state."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info")

    def infer_shape(self, *args: Any) -> None:
        """Fills in the parameters' shapes, from the arguments of a step or as in MXNet 2.0.

        There they are the cell's place in a stack, the stack's input, and whether the cell below
        has two directions.
        """
        if args and isinstance(args[0], int):
            self._infer_in_stack(*args)
        else:
            super().infer_shape(*args)  # type: ignore[misc]

    def _infer_in_stack(self, place: int, x: Any, is_bidirectional: bool) -> None:
        for cell in self._cells():
            cell.infer_shape(place, x, is_bidirectional)

    def _check_unmodified(self) -> None:
        if self._modified:
            raise AssertionError(f"{self.name} is wrapped in a modifier cell: use that one instead")

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] | None = None, **kwargs: Any
    ) -> list[Any]:
        """The first states: `func(shape=..., **kwargs)` for each, by default `mx.nd.zeros`."""
        self._check_unmodified()
        states = []
        for info in self.state_info(batch_size):
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append(make_state(func, name, {**(info or {}), **kwargs}))
        return states

    def _first_states(self, given: Any, inputs: Any, layout: str) -> list[Any]:
        if given is not None:
            return given
        if is_merged(inputs):
            return [as_classic(state) for state in zero_states(self, inputs, layout.index("N"))]
        return self._first_states(None, inputs[0], layout.replace("T", ""))

    @for_both_front_ends
    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        """Runs `length` steps, and returns the outputs and the last states.

        `inputs` is a list of steps, or one value laid out as `layout`. `merge_outputs` asks for
        the outputs in one form or the other; None takes whichever is cheaper. With `valid_length`,
        each sample stops after that many steps: later outputs are 0, and its states are kept.
        """
        self.reset()
        axis = time_axis(layout)
        steps = arranged(inputs, length, axis, merge=False)
        states = self._first_states(begin_state, inputs, layout)
        outputs, history = [], []
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
            history.append(states)
        if valid_length is not None:
            F = operators_for(steps)
            states = [
                F.SequenceLast(
                    F.stack(*values, axis=0),
                    sequence_length=valid_length,
                    use_sequence_length=True,
                    axis=0,
                )
                for values in zip(*history)
            ]
            outputs = masked(outputs, length, axis, valid_length)
        return arranged(outputs, length, axis, merge_outputs), states

    def _get_activation(self, F: Any, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        """Applies an activation that is given by name or as a block."""
        if not isinstance(activation, str):
            return activation(inputs)
        if activation in ("tanh", "relu", "sigmoid", "softsign"):
            return getattr(F, activation)(inputs, **kwargs)
        return F.Activation(inputs, act_type=activation, **kwargs)

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        return super().forward(inputs, states)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """A cell that defines `hybrid_forward(F, input, states)`."""

    def hybridize(self, active: bool = True, *args: Any, **kwargs: Any) -> None:
        """Compiles the step, or its parts if a graph of one step would forget what it must keep."""
        super().hybridize(active, *args, **kwargs)
        blocks: list[Block] = []
        self.apply(blocks.append)
        if any(getattr(block, "_remembers", False) for block in blocks):
            self._active = False
