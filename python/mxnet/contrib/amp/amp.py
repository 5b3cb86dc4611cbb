"""Converts trained graphs so that their heavy layers take 16-bit floats.

Every other operator stays in float32, and so do a graph's inputs and outputs.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any, NoReturn

from ... import _core
from ... import symbol as symbols
from ...base import MXNetNotImplementedError
from ...module import BucketingModule

_HEAVY_OPERATORS = ("Convolution", "Deconvolution", "FullyConnected", "RNN")
_amp_initialized = False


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
    if target_dtype not in ("float16", "bfloat16"):
        raise ValueError(f"target_dtype must be 'float16' or 'bfloat16', not {target_dtype!r}")
    operators = set(_HEAVY_OPERATORS if target_dtype_ops is None else target_dtype_ops)
    operators -= set(fp32_ops or ())

    def is_lowered(node: dict[str, Any]) -> bool:
        is_exempt = node["name"] in (excluded_sym_names or ()) or any(
            node["op"] == op and node.get("attrs", {}).get(setting) in values
            for op, setting, values in conditional_fp32_ops or ()
        )
        return node["op"] in operators and not is_exempt

    graph = json.loads(sym.tojson())
    nodes = graph["nodes"]
    lowered = {position for position, node in enumerate(nodes) if is_lowered(node)}
    if cast_optional_params:
        others = [node["inputs"] for i, node in enumerate(nodes) if i not in lowered]
        stay_wide = {entry[0] for entries in [*others, graph["heads"]] for entry in entries}
        for position in set(graph["arg_nodes"]) - stay_wide:
            if nodes[position]["name"] not in (("data",) if data_names is None else data_names):
                attributes = nodes[position].setdefault("attrs", {})
                attributes["__dtype__"] = str(_core.dtype_code(target_dtype))
                lowered.add(position)
    return _with_casts(graph, lowered, target_dtype)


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


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    """Glueball lacks this."""
    raise MXNetNotImplementedError(
        "Glueball has no automatic mixed precision for Gluon or for training. Use `Block.cast` "
        "with a multi_precision optimizer, or export the model and call `convert_model`"
    )


init = init_trainer = scale_loss = convert_hybrid_block = _refuse
