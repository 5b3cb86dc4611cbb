"""Converts networks so that their heavy layers take 16-bit floats.

Every other operator sees float32, and so do a graph's inputs and outputs. See `narrowing` for the
values between heavy layers.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

from ... import _core
from ... import ndarray as nd
from ... import symbol as symbols
from ...gluon import HybridBlock, SymbolBlock
from ...gluon.block.compiled import CompiledGraph
from ...module import BucketingModule
from .loss_scaler import init_trainer, scale_loss, unscale  # noqa: F401
from .narrowing import HEAVY_OPERATORS, Node, keep_narrow

_amp_initialized = False


def _checked_dtype(dtype: Any) -> str:
    name = getattr(dtype, "__name__", str(dtype))
    if name not in ("float16", "bfloat16"):
        raise ValueError(f"target_dtype must be 'float16' or 'bfloat16', not {dtype!r}")
    return name


def _exemption(
    fp32_ops: Sequence[str] | None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None,
    names: Sequence[str] | None = None,
) -> Callable[[Node], bool]:
    """Tells the nodes that have to stay in float32."""

    def is_exempt(node: Node) -> bool:
        return (
            node["name"] in (names or ())
            or node["op"] in (fp32_ops or ())
            or any(
                node["op"] == op and node.get("attrs", {}).get(setting) in values
                for op, setting, values in conditional_fp32_ops or ()
            )
        )

    return is_exempt


def _with_casts(graph: dict[str, Any], lowered: set[int], dtype: str) -> symbols.Symbol:
    """The graph of some JSON, with casts around the nodes at the positions in `lowered`."""
    nodes: list[dict[str, Any]] = []
    positions: list[int] = []
    casts: dict[tuple[int, int, bool], int] = {}

    def entry(source: int, output: int, is_low: bool) -> list[int]:
        if (source in lowered) == is_low:
            return [positions[source], output]
        if (source, output, is_low) not in casts:
            casts[source, output, is_low] = len(nodes)
            nodes.append(
                {
                    "op": "amp_cast",
                    "name": f"{graph['nodes'][source]['name']}_{output}_amp_cast",
                    "attrs": {"dtype": dtype if is_low else "float32"},
                    "inputs": [[positions[source], output]],
                }
            )
        return [casts[source, output, is_low], 0]

    for old, node in enumerate(graph["nodes"]):
        inputs = [entry(source, output, old in lowered) for source, output, _ in node["inputs"]]
        positions.append(len(nodes))
        nodes.append(node | {"inputs": inputs})
    heads = [entry(source, output, False) for source, output, _ in graph["heads"]]
    return symbols.load_json(json.dumps({"nodes": nodes, "heads": heads, "attrs": graph["attrs"]}))


def convert_symbol(
    sym: symbols.Symbol,
    target_dtype: str = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    excluded_sym_names: Sequence[str] | None = None,
    data_names: Sequence[str] | None = None,
    cast_optional_params: bool = False,
) -> symbols.Symbol:
    """A graph in which the operators of `target_dtype_ops` take "float16" or "bfloat16".

    Exempt are `fp32_ops`, the nodes in `excluded_sym_names`, and those that match an (operator,
    setting, values) of `conditional_fp32_ops`. With `cast_optional_params`, a variable that only
    converted nodes use has the narrow dtype itself, unless it is among `data_names`.
    """
    target_dtype = _checked_dtype(target_dtype)
    operators = set(HEAVY_OPERATORS if target_dtype_ops is None else target_dtype_ops)
    is_exempt = _exemption(fp32_ops, conditional_fp32_ops, excluded_sym_names)
    graph = json.loads(sym.tojson())
    nodes = graph["nodes"]
    lowered = {i for i, node in enumerate(nodes) if node["op"] in operators and not is_exempt(node)}
    if cast_optional_params:
        others = [node["inputs"] for i, node in enumerate(nodes) if i not in lowered]
        stay_wide = {entry[0] for entries in [*others, graph["heads"]] for entry in entries}
        for position in set(graph["arg_nodes"]) - stay_wide:
            if nodes[position]["name"] not in (("data",) if data_names is None else data_names):
                attributes = nodes[position].setdefault("attrs", {})
                attributes["__dtype__"] = str(_core.dtype_code(target_dtype))
                lowered.add(position)
    return keep_narrow(_with_casts(graph, lowered, target_dtype), is_exempt)


def convert_model(
    sym: symbols.Symbol,
    arg_params: dict[str, Any],
    aux_params: dict[str, Any],
    target_dtype: str = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    excluded_sym_names: Sequence[str] | None = None,
    cast_optional_params: bool = False,
) -> tuple[symbols.Symbol, dict[str, Any], dict[str, Any]]:
    """Like `convert_symbol`, and also returns the parameters in the dtypes that it takes."""
    data_names = [name for name in sym.list_inputs() if name not in arg_params]
    choices = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    converted = convert_symbol(sym, target_dtype, *choices, data_names, cast_optional_params)
    attributes, narrow = converted.attr_dict(), str(_core.dtype_code(target_dtype))
    args = dict(arg_params)
    for name, array in arg_params.items():
        if attributes.get(name, {}).get("__dtype__") == narrow:
            args[name] = array.astype(target_dtype)
    return converted, args, dict(aux_params)


def convert_bucketing_module(
    bucketing_mod: BucketingModule, *args: Any, **kwargs: Any
) -> BucketingModule:
    """A new module with every bucket converted. The other arguments are `convert_model`'s."""
    params = bucketing_mod.get_params()

    def generate(key: Any) -> Any:
        symbol, *names = bucketing_mod._sym_gen(key)
        return convert_model(symbol, *params, *args, **kwargs)[0], *names

    converted = convert_model(bucketing_mod._default.symbol, *params, *args, **kwargs)[1:]
    copies = [{name: array.copy() for name, array in group.items()} for group in converted]
    key, settings = bucketing_mod._default_bucket_key, bucketing_mod._module_settings
    return BucketingModule.load_dict(None, generate, key, copies[0], copies[1], **settings)


def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: str = "float16",
    target_dtype_ops: Sequence[str] | None = None,
    fp32_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    excluded_sym_names: Sequence[str] | None = None,
    ctx: Any = None,
    cast_optional_params: bool = False,
) -> SymbolBlock:
    """A new block, as from `convert_model`, for one that is hybridized and has run."""
    if not block._cached_graph:
        raise RuntimeError(f"{block.name} has no graph: call hybridize() and run it once first")
    inputs, graph = block._cached_graph
    values = {name: param._reduce() for name, param in block.collect_params().items()}
    choices = target_dtype_ops, fp32_ops, conditional_fp32_ops, excluded_sym_names
    graph, values, _ = convert_model(
        graph, values, {}, target_dtype, *choices, cast_optional_params
    )
    converted = SymbolBlock(graph, inputs)
    converted.collect_params().load_dict(
        values, ctx, ignore_extra=True, cast_dtype=True, dtype_source="saved"
    )
    return converted


def _lowered(
    front_end: Any, name: str, dtype: str, exemptions: Sequence[tuple[str, Sequence[str]]]
) -> Callable[..., Any]:
    """An operator of `nd` or `sym`, with casts around it."""
    operator = getattr(front_end, name)
    kind = symbols.Symbol if front_end is symbols else nd.NDArray

    def narrow(value: Any) -> Any:
        return front_end.amp_cast(value, dtype) if isinstance(value, kind) else value

    def widen(result: Any) -> Any:
        if isinstance(result, list):
            return [widen(each) for each in result]
        if kind is symbols.Symbol and len(result) > 1:
            return symbols.Group(widen(list(result)))
        return front_end.amp_cast(result, "float32")

    @functools.wraps(operator)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
        arrays = (value for value in (*args, *kwargs.values()) if isinstance(value, nd.NDArray))
        if any(array.dtype == "float64" for array in arrays) or any(
            str(kwargs.get(setting)) in values for setting, values in exemptions
        ):
            return operator(*args, out=out, **kwargs)
        result = operator(*map(narrow, args), out=out, **{k: narrow(v) for k, v in kwargs.items()})
        return widen(result) if out is None else result

    return call


def init(
    target_dtype: str = "float16",
    target_precision_ops: Sequence[str] | None = None,
    conditional_fp32_ops: Sequence[tuple[str, str, Sequence[str]]] | None = None,
    fp32_ops: Sequence[str] | None = None,
) -> None:
    """From now on the heavy operators of `nd` and `sym`, and so Gluon's layers, are converted.

    The arguments are as for `convert_symbol`. Only the first call counts.
    """
    global _amp_initialized
    if _amp_initialized:
        return
    target_dtype = _checked_dtype(target_dtype)
    names = set(HEAVY_OPERATORS if target_precision_ops is None else target_precision_ops)
    if unknown := sorted(name for name in names if not hasattr(nd, name)):
        raise ValueError(f"mx.nd has no operators {unknown}")
    for name in names - set(fp32_ops or ()):
        exemptions = [rule[1:] for rule in conditional_fp32_ops or () if rule[0] == name]
        for front_end in (nd, symbols):
            setattr(front_end, name, _lowered(front_end, name, target_dtype, exemptions))
    is_exempt = _exemption(fp32_ops, conditional_fp32_ops)
    CompiledGraph.rewrites.append(functools.partial(keep_narrow, is_exempt=is_exempt))
    _amp_initialized = True
