"""The benchmark's tables, in Markdown, and its chart."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Iterator
from math import log2

import decoder
from measure import Result


def _duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-4 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _fastest_peer(result: Result) -> str | None:
    ours = ("glueball", "baseline")
    peers = [name for name in result.timings if result.case.contender(name).environment not in ours]
    return min(peers, key=lambda name: result.timings[name].seconds, default=None)


def _speed_up(result: Result, over: str | None, of: str = "glueball") -> float | None:
    if over not in result.timings or of not in result.timings:
        return None
    return result.timings[over].seconds / result.timings[of].seconds


def _memory_ratio(result: Result, other: str) -> float:
    return result.timings["glueball"].facts["memory"] / result.timings[other].facts["memory"]


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}\N{MULTIPLICATION SIGN}"


def _share_of_peak(result: Result, name: str) -> float:
    return result.flops / result.timings[name].seconds / result.fma_peak


def details(result: Result) -> str:
    """Every contender on one case, for the terminal."""
    has_steady_work = result.flops and result.case.kind in ("inference", "training")
    lines = [result.case.name]
    for name, timing in result.timings.items():
        share = ""
        if has_steady_work and result.fma_peak:
            share = f"{_share_of_peak(result, name):5.0%} of the FMA peak"
        if result.case.kind == "decoding":
            tokens, batch, _, width = result.case.shape
            share = (
                f"{decoder.bytes_per_token(tokens, batch, width) / timing.seconds / 1e9:.0f} GB/s"
            )
        lines.append(
            f"  {name:<20}{_duration(timing.seconds):>10} ±{timing.spread:<5.1%}"
            f"{_ratio(_speed_up(result, name)):>9}{timing.facts['memory'] / 2**20:7.0f} MB"
            f"  {share}".rstrip()
        )
    lines += [f"  {name:<20}left out: {reason}" for name, reason in result.failures.items()]
    return "\n".join(lines)


def _summary_row(result: Result) -> list[str]:
    fastest = _fastest_peer(result)
    goals = []
    for peer, target in result.case.targets.items():
        measured = _speed_up(result, fastest if peer == "fastest" else peer)
        if measured is not None:
            verdict = "" if measured >= target else ", **missed**"
            goals.append(f"{_ratio(measured)} {peer} (aim {target:g}{verdict})")
    lead = _speed_up(result, fastest)
    ours = result.timings["glueball"]
    return [
        result.case.name,
        f"{_duration(ours.seconds)} ±{ours.spread:.0%}",
        f"{fastest}, {_duration(result.timings[fastest].seconds)}" if fastest else "",
        f"**{_ratio(lead)}, slower**" if lead is not None and lead < 1 else _ratio(lead),
        "; ".join(goals),
    ]


def _other_figures(results: list[Result]) -> Iterator[tuple[str, float | None, str]]:
    by_name = {result.case.name: result for result in results}
    calls = [_speed_up(result, "numpy") for result in results if result.case.kind == "call"]
    if calls and all(calls):
        yield "Small calls over NumPy, geometric mean", statistics.geometric_mean(calls), "≥ 2.5"
    for name, result in by_name.items():
        timings = result.timings
        if result.case.on_gpu:
            if result.case.mixed_precision and "torch" in timings:
                yield f"{name}: memory against PyTorch's", _memory_ratio(result, "torch"), "≤ 1"
            continue
        yield f"{name}: this build over the baseline", _speed_up(result, "baseline"), "≥ 1"
        if result.case.kind == "training":
            eager = _speed_up(result, "torch-channels-last", of="glueball-eager")
            yield f"{name}: not hybridized, over eager PyTorch", eager, "≥ 1.2"
        if result.case.kind == "inference" and not result.case.with_busy_core:
            yield f"{name}: hybridized over Module", _speed_up(result, "glueball-module"), "≥ 0.98"
            yield f"{name}: hybridized over not", _speed_up(result, "glueball-eager"), "≥ 1"
        if name == "infer/resnet50" and "torch" in timings:
            yield f"{name}: peak memory against PyTorch's", _memory_ratio(result, "torch"), "≤ 1"
        if name == "train/resnet18" and "torch-channels-last" in timings:
            ratio = _memory_ratio(result, "torch-channels-last")
            yield f"{name}: peak memory against PyTorch's", ratio, "≤ 0.6"
    if {"busy/resnet18", "infer/resnet18"} <= by_name.keys():
        busy, quiet = (by_name[f"{n}/resnet18"].timings["glueball"] for n in ("busy", "infer"))
        yield "ResNet-18 with one core busy, against quiet", busy.seconds / quiet.seconds, "≤ 2.2"
    arenas = [result.timings["glueball"].facts.get("arena_ratio", 0) for result in results]
    yield (
        "Arena against the peak of live values, at worst",
        max(arenas, default=0) or None,
        "≤ 1.15",
    )


def summary(results: list[Result]) -> str:
    header = ["Case", "Glueball", "Fastest other", "Speed-up", "Against the aim"]
    figures = [[what, _ratio(value), aim] for what, value, aim in _other_figures(results) if value]
    return "\n\n".join(
        [_table(header, map(_summary_row, results)), _table(["Figure", "Measured", "Aim"], figures)]
    )


def narrow_summary(results: list[Result]) -> str:
    """Speed, memory and error in int8 or bfloat16, beside float32 and the fastest other."""

    def row(result: Result) -> list[str]:
        ours, fastest = result.timings["glueball"], _fastest_peer(result)
        return [
            result.case.name,
            f"{_duration(ours.seconds)} ±{ours.spread:.0%}",
            _ratio(_speed_up(result, "glueball-float32")),
            f"{_ratio(_speed_up(result, fastest))} {fastest}" if fastest else "",
            _ratio(_memory_ratio(result, "glueball-float32")),
            ", ".join(f"{result.errors[name]:.3f}" for name in ("glueball", fastest) if name),
        ]

    results = [result for result in results if "glueball" in result.timings]
    header = ["Case", "Glueball", "Over float32", "Over the fastest other"]
    parts = [_table([*header, "Memory against float32", "Error: ours, theirs"], map(row, results))]
    for kind in ("int8", "bfloat16"):
        leads = [_speed_up(r, _fastest_peer(r)) for r in results if r.case.kind == kind]
        if leads and all(leads):
            mean = statistics.geometric_mean(leads)
            parts.append(f"{kind} over the fastest other, geometric mean: {_ratio(mean)}")
    return "\n\n".join(parts)


def networks_summary(results: list[Result]) -> str:
    """Each network beside the fastest other, with its share of the multiply-add peak."""
    header = ["Case", "Glueball", "Fastest other", "Speed-up", "Share of the peak"]
    rows = ([*_summary_row(r)[:4], f"{_share_of_peak(r, 'glueball'):.0%}"] for r in results)
    parts = [_table(header, rows)]
    leads = [_speed_up(result, _fastest_peer(result)) for result in results]
    if leads and all(leads):
        mean = statistics.geometric_mean(leads)
        parts.append(f"Geometric mean {_ratio(mean)}, least {_ratio(min(leads))}")
    return "\n\n".join(parts)


def comparison(results: list[Result], peer: str) -> str:
    """Glueball beside one other contender."""

    def row(result: Result) -> list[str]:
        timings = (result.timings[name] for name in ("glueball", peer))
        times = [f"{_duration(timing.seconds)} ±{timing.spread:.0%}" for timing in timings]
        return [result.case.name, *times, _ratio(_speed_up(result, peer))]

    rows = (row(result) for result in results if peer in result.timings)
    return _table(["Case", "Glueball", peer, "Speed-up"], rows)


def chart(results: list[Result]) -> str:
    """An SVG with a bar for each speed-up over the fastest other contender, on a log scale."""
    leads = [(r.case.name, _fastest_peer(r), _speed_up(r, _fastest_peer(r))) for r in results]
    bars = [(name, peer, lead) for name, peer, lead in leads if lead]
    even, per_doubling, row = 270, 90, 18
    shapes = []
    for position, (name, peer, lead) in enumerate(bars):
        top, end = 34 + position * row, even + per_doubling * log2(lead)
        shapes += [
            f'<text x="8" y="{top + 11}">{name}</text>',
            f'<rect x="{min(even, end):.0f}" y="{top}" width="{abs(end - even):.0f}" height="13" '
            f'fill="{"#2b7bba" if lead >= 1 else "#d9532c"}"/>',
            f'<text x="{max(even, end) + 5:.0f}" y="{top + 11}">{_ratio(lead)} {peer}</text>',
        ]
    height = 40 + len(bars) * row
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="8" y="18" font-weight="bold">'
            "Speed-up over the fastest other framework in each case (log scale)</text>",
            *shapes,
            f'<path d="M{even} 28V{height - 4}" stroke="black"/>',
            "</svg>\n",
        ]
    )
