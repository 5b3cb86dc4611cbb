"""One executor for each device, each working on its share of a batch."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from .. import _core
from .. import ndarray as nd
from ..base import MXNetError, _as_list
from ..context import Context
from ..executor import Executor, copy_all, requests_for, simple_bind
from ..io import DataDesc
from ..symbol import Symbol
from ..symbol.inference import as_shape
from .base_module import describe


def _split_input_slice(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Consecutive slices of a batch, in proportion to the loads. The last takes what is left."""
    total = sum(work_load_list)
    slices, start = [], 0
    for load in work_load_list[:-1]:
        slices.append(slice(start, min(start + round(load * batch_size / total), batch_size)))
        start = slices[-1].stop
    slices.append(slice(start, batch_size))
    if any(part.start >= part.stop for part in slices):
        raise ValueError(f"a batch of {batch_size} is too small for {len(slices)} devices")
    return slices


def _placements(group2ctxs: Any, count: int) -> list[Any]:
    """For each device, a dict from `ctx_group` to context."""
    if group2ctxs is None:
        return [None] * count
    if isinstance(group2ctxs, Mapping):
        columns = {group: _as_list(contexts) for group, contexts in group2ctxs.items()}
        if all(len(contexts) in (1, count) for contexts in columns.values()):
            return [{g: c[i % len(c)] for g, c in columns.items()} for i in range(count)]
    elif len(group2ctxs) == count:
        return list(group2ctxs)
    raise ValueError(f"group2ctxs must place each group once for each of {count} contexts")


def _share(array: Any, axis: int, part: slice) -> Any:
    if axis < 0 or (part.start == 0 and part.stop == array.shape[axis]):
        return array
    return array[(slice(None),) * axis + (part,)]


def _merged(arrays: Sequence[Any], axis: int) -> Any:
    if axis < 0 or len(arrays) == 1:
        return arrays[0]
    return nd.concat(*(array.as_in_context(arrays[0].context) for array in arrays), dim=axis)


class DataParallelExecutorGroup:
    """The executors of a module. Its lists of arrays go by input first, and then by device."""

    def __init__(
        self,
        symbol: Symbol,
        contexts: Sequence[Context],
        workload: Sequence[float] | None,
        data_shapes: Any,
        label_shapes: Any,
        param_names: Sequence[str],
        for_training: bool,
        inputs_need_grad: bool,
        shared_group: DataParallelExecutorGroup | None = None,
        logger: Any = logging,
        fixed_param_names: Sequence[str] | None = None,
        grad_req: Any = "write",
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
    ) -> None:
        self._binder = _core.SymbolBinder(symbol)
        self.symbol = symbol
        self.contexts = contexts
        self.workload = workload or [1] * len(contexts)
        self.param_names = param_names
        self.arg_names, self.aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self.state_names, self.fixed_param_names = state_names or [], fixed_param_names or []
        self.output_names = symbol.list_outputs()
        self.num_outputs, self.logger = len(self.output_names), logger
        self.for_training = for_training
        self.inputs_need_grad = inputs_need_grad
        self.group2ctxs = _placements(group2ctxs, len(contexts))
        self.output_layouts = [DataDesc.get_batch_axis(out.attr("__layout__")) for out in symbol]

        wanted = set(param_names) - set(self.fixed_param_names)
        if inputs_need_grad:
            wanted |= {description.name for description in describe(data_shapes)}
        if isinstance(grad_req, Mapping):
            defaults = dict.fromkeys(wanted, "write")
            grad_req = {**defaults, **grad_req}
        elif isinstance(grad_req, str):
            grad_req = dict.fromkeys(wanted, grad_req)
        requests = requests_for(self.arg_names, grad_req if for_training else "null")
        self.grad_req = dict(zip(self.arg_names, requests))

        self.shared_data_arrays: list[dict[str, Any]] = (
            [{} for _ in contexts] if shared_group is None else shared_group.shared_data_arrays
        )
        self._monitor: Any = None
        self.bind_exec(data_shapes, label_shapes, shared_group)
        for arrays in self.param_arrays:
            for array in arrays:
                _core.mark_parameter(array)

    def reshape(self, data_shapes: Any, label_shapes: Any) -> None:
        """Binds inputs of other shapes to the same parameters."""
        old = self.execs
        self.bind_exec(data_shapes, label_shapes, reshape=True)
        for before, after in zip(old, self.execs):
            before._hand_monitor_to(after)

    def _division(self, inputs: Sequence[DataDesc]) -> tuple[list[int], list[slice]]:
        axes = [DataDesc.get_batch_axis(each.layout) for each in inputs]
        shapes = [as_shape(each.shape) for each in inputs]
        sizes = [shape[axis] for shape, axis in zip(shapes, axes) if 0 <= axis < len(shape)]
        batch_size = sizes[0] if sizes else 1
        if len(self.contexts) > 1 and set(sizes) != {batch_size}:
            raise ValueError(f"to be divided among devices, {inputs} must have one batch size")
        return axes, _split_input_slice(batch_size, self.workload)

    def decide_slices(self, data_shapes: Any) -> list[int]:
        """Divides the batch among the devices, and returns each input's batch axis."""
        axes, self.slices = self._division(describe(data_shapes))
        self.batch_size = self.slices[-1].stop
        return axes

    def bind_exec(
        self, data_shapes: Any, label_shapes: Any, shared_group: Any = None, reshape: bool = False
    ) -> None:
        """Makes the executors, with the parameters of `shared_group`, or with `reshape` its own."""
        data, labels = describe(data_shapes), describe(label_shapes)
        layouts, slices = self._division(data + labels)
        axes = {each.name: axis for each, axis in zip(data + labels, layouts)}
        shapes = {each.name: as_shape(each.shape) for each in data + labels}
        dtypes = {each.name: each.dtype for each in data + labels}
        sources: Any = [None] * len(slices) if shared_group is None else shared_group.execs
        buffers = self.shared_data_arrays
        if reshape:
            sources = self.execs
            buffers = [{name: e.arg_dict[name] for name in self.state_names} for e in sources]

        def shapes_for(part: slice) -> dict[str, Any]:
            if len(slices) == 1:
                return shapes
            size = part.stop - part.start
            return {
                name: tuple(size if axis == axes[name] else n for axis, n in enumerate(shape))
                for name, shape in shapes.items()
            }

        self.execs: list[Executor] = [
            simple_bind(
                self.symbol,
                self._binder,
                ctx,
                self.grad_req,
                shapes_for(part),
                dtypes,
                None,
                places,
                self.param_names,
                source,
                buffer,
            )
            for ctx, part, places, source, buffer in zip(
                self.contexts, slices, self.group2ctxs, sources, buffers
            )
        ]
        self.batch_size, self.slices, self._axes = slices[-1].stop, slices, axes
        self.data_layouts, self.label_layouts = layouts[: len(data)], layouts[len(data) :] or None
        self.data_shapes, self.label_shapes = data, labels or None
        self.data_names = [each.name for each in data]
        self.label_names = [each.name for each in labels]
        place_of = self._binder.place_of
        self._data_places = list(map(place_of, self.data_names))
        self._used_labels = [i for i, name in enumerate(self.label_names) if name in self.arg_names]
        self._label_places = [place_of(self.label_names[i]) for i in self._used_labels]
        self.param_arrays = self._arrays("arg", self.param_names)
        self.grad_arrays = self._arrays("grad", self.param_names) if self.for_training else None
        self.aux_arrays = self._arrays("aux", self.aux_names)
        self.state_arrays = self._arrays("arg", self.state_names)
        if self._monitor is not None:
            self.install_monitor(self._monitor)

    def _arrays(self, role: str, names: Sequence[str]) -> list[list[Any]]:
        by_device = [getattr(executor, f"{role}_dict") for executor in self.execs]
        return [[arrays[name] for arrays in by_device] for name in names]

    @property
    def data_arrays(self) -> list[list[tuple[slice, Any]]]:
        """Each device's part of the batch and its array, for each data input."""
        return [list(zip(self.slices, arrays)) for arrays in self._arrays("arg", self.data_names)]

    @property
    def label_arrays(self) -> list[list[tuple[slice, Any]]] | None:
        """The same for the labels that the symbol has."""
        names = [self.label_names[i] for i in self._used_labels]
        return [list(zip(self.slices, arrays)) for arrays in self._arrays("arg", names)] or None

    @property
    def input_grad_arrays(self) -> list[list[Any]] | None:
        """The gradients of the data, if they were asked for."""
        return self._arrays("grad", self.data_names) if self.inputs_need_grad else None

    def set_params(self, arg_params: Any, aux_params: Any, allow_extra: bool = False) -> None:
        """Copies values to every device."""
        for executor in self.execs:
            executor.copy_params_from(arg_params, aux_params, allow_extra_params=allow_extra)

    def get_params(self, arg_params: Any, aux_params: Any) -> None:
        """Copies the devices' values into the dicts. Their auxiliary states are averaged."""
        copies = [(n, a[0], arg_params[n]) for n, a in zip(self.param_names, self.param_arrays)]
        for name, (mean, *others) in zip(self.aux_names, self.aux_arrays):
            if others:
                mean = sum((x.as_in_context(mean.context) for x in others), mean) / len(self.execs)
            copies.append((name, mean, aux_params[name]))
        copy_all(copies)

    def try_forward(self, batch: Any, is_train: bool | None) -> bool:
        """Runs a batch, or a list of one for each device, unless it is not as was bound."""
        is_train = bool(self.for_training if is_train is None else is_train)
        is_divided = isinstance(batch, list)
        if len(self.execs) == 1 and not is_divided:
            parts = [(self.execs[0], batch.data, getattr(batch, "label", None))]
        elif is_divided:
            pairs = zip(self.execs, batch, strict=True)
            parts = [(e, part.data, getattr(part, "label", None)) for e, part in pairs]
        elif all(a.shape == tuple(d.shape) for a, d in zip(batch.data, self.data_shapes)):
            labels = getattr(batch, "label", None) or ()
            parts = [
                (
                    executor,
                    self._shares(batch.data, self.data_names, part),
                    self._shares(labels, self.label_names, part),
                )
                for executor, part in zip(self.execs, self.slices)
            ]
        else:
            return False
        for executor, data, labels in parts:
            engine, places = executor._engine, self._data_places
            if labels and self._used_labels:
                data = [*data, *(labels[i] for i in self._used_labels)]
                places = places + self._label_places
            if not engine.forward(places, data, is_train, executor.outputs, executor._is_numpy):
                return False
        return True

    def _shares(self, arrays: Sequence[Any], names: Sequence[str], part: slice) -> list[Any]:
        return [_share(array, self._axes[name], part) for array, name in zip(arrays, names)]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Runs a batch of the bound shapes."""
        if not self.try_forward(data_batch, is_train):
            raise MXNetError(f"expected NDArrays like {self.data_shapes}, but got {data_batch}")

    def backward(self, out_grads: Any = None) -> None:
        """Computes each device's gradients."""
        if not self.for_training:
            raise AssertionError("backward needs a module that was bound with for_training=True")
        heads = [] if out_grads is None else _as_list(out_grads)
        for executor, part in zip(self.execs, self.slices):
            if len(self.execs) > 1:
                executor.backward([_share(h, a, part) for h, a in zip(heads, self.output_layouts)])
            else:
                executor.backward(heads)

    def release_tapes(self) -> None:
        """Forgets the last batch, so that parameters can be updated without being copied."""
        for executor in self.execs:
            executor._engine.release_tape()

    def get_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """(name, shape) for each output, over the whole batch."""
        return [(name, out.shape) for name, out in zip(self.output_names, self.get_outputs())]

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """See `BaseModule.get_outputs`."""
        if merge_multi_context and len(self.execs) == 1:
            return self.execs[0].outputs[:]
        outputs = [list(parts) for parts in zip(*(executor.outputs for executor in self.execs))]
        return list(map(_merged, outputs, self.output_layouts)) if merge_multi_context else outputs

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """See `BaseModule.get_input_grads`."""
        gradients = self.input_grad_arrays
        if gradients is None:
            raise AssertionError("the module was not bound with inputs_need_grad=True")
        if not merge_multi_context:
            return gradients
        return [_merged(parts, self._axes[n]) for parts, n in zip(gradients, self.data_names)]

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """See `BaseModule.get_states`."""
        if merge_multi_context:
            return [_merged(parts, 0) for parts in self.state_arrays]
        return self.state_arrays

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """See `BaseModule.set_states`."""
        if (states is None) == (value is None):
            raise AssertionError("give either states or value")
        for i, (name, targets) in enumerate(zip(self.state_names, self.state_arrays)):
            if states is None:
                sources = [nd.ones_like(target) * value for target in targets]
            elif isinstance(states[i], list | tuple) or len(targets) == 1:
                sources = _as_list(states[i])
            else:
                sources = [_share(states[i], 0, part) for part in self.slices]
            copy_all([(name, *pair) for pair in zip(sources, targets, strict=True)])

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """See `BaseModule.update_metric`."""
        for device, (executor, part) in enumerate(zip(self.execs, self.slices)):
            own = labels[device] if pre_sliced else labels or ()
            if len(self.execs) > 1 and not pre_sliced:
                own = self._shares(own, self.label_names, part)
            outputs = dict(zip(self.output_names, executor.outputs))
            if self.label_names and len(outputs) == len(executor.outputs):
                eval_metric.update_dict(dict(zip(self.label_names, own)), outputs)
            else:
                eval_metric.update(list(own), executor.outputs)

    def install_monitor(self, mon: Any) -> None:
        """Shows a `Monitor` every executor, now and after each `reshape`."""
        self._monitor = mon
        for executor in self.execs:
            mon.install(executor)
