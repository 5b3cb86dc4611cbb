"""Turns the profiler's records into a trace, and into totals."""

import json
import os
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._files import write_file
from ..base import MXNetValueError, printable

# Section, then domain, then name, then column.
Summary = dict[str, dict[str, dict[str, dict[str, float]]]]

_SORT_KEYS = ("total", "avg", "min", "max", "count")
_UNITS = {"Time": "ms", "Memory": "kB", "Counters": ""}
# For each kind of record that has totals: its section, and how many of its amounts make one unit.
_SECTIONS = {"span": ("Time", 1e6), "memory": ("Memory", 1e3), "counter": ("Counters", 1.0)}


class Record(NamedTuple):
    """A "span" of some nanoseconds, the bytes of "memory", a "counter" or a "marker"."""

    kind: str
    domain: str
    name: str
    thread: int
    start: int
    amount: Any


def _trace_event(record: Record, process: int, thread: int) -> dict[str, Any]:
    event = {
        "name": record.name,
        "cat": record.domain,
        "pid": process,
        "tid": thread,
        "ts": record.start / 1e3,
    }
    if record.kind == "span":
        return event | {"ph": "X", "dur": record.amount / 1e3}
    if record.kind == "marker":
        return event | {"ph": "i", "s": record.amount}
    return event | {"ph": "C", "args": {record.name: record.amount}}


def write_trace(path: str, records: list[Record]) -> None:
    """Writes Chrome's trace format, in which threads are numbered as they first appear."""
    process = os.getpid()
    threads: dict[int, int] = {}
    events = [
        _trace_event(record, process, threads.setdefault(record.thread, len(threads)))
        for record in records
    ]
    write_file(path, json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode())


@dataclass
class _Tally:
    count: int = 0
    total: float = 0
    min: float = float("inf")
    max: float = float("-inf")

    @property
    def avg(self) -> float:
        return self.total / self.count


class Totals:
    """The count, sum and range of the amounts under each name."""

    def __init__(self) -> None:
        self._tallies: dict[tuple[str, str, str], _Tally] = {}

    def add(self, record: Record) -> None:
        """Counts a record."""
        if record.kind not in _SECTIONS:
            return
        section, per_unit = _SECTIONS[record.kind]
        tally = self._tallies.setdefault((section, record.domain, record.name), _Tally())
        amount = record.amount / per_unit
        tally.count += 1
        tally.total += amount
        tally.min = min(tally.min, amount)
        tally.max = max(tally.max, amount)

    def summary(self, sort_by: str, ascending: bool) -> Summary:
        """The totals, with each domain's rows in order."""
        if sort_by not in _SORT_KEYS:
            raise MXNetValueError(f"expected sort_by among {_SORT_KEYS}, got {sort_by!r}")
        summary: Summary = {section: {} for section in _UNITS}
        rows = sorted(
            self._tallies.items(), key=lambda row: getattr(row[1], sort_by), reverse=not ascending
        )
        for (section, domain, name), tally in rows:
            # A sum of sizes at different moments would mean nothing.
            total = {"Total": tally.total} if section == "Time" else {}
            columns = {"Min": tally.min, "Max": tally.max, "Avg": tally.avg}
            summary[section].setdefault(domain, {})[name] = {"Count": tally.count} | total | columns
        return summary


def as_json(summary: Summary) -> str:
    """The summary in MXNet's JSON layout."""
    return json.dumps({**summary, "Unit": _UNITS}, indent=2)


def as_table(summary: Summary) -> str:
    """The summary as a text table for each domain."""
    lines = ["Profile Statistics:"]
    for section, domains in summary.items():
        unit = f" ({_UNITS[section]})" if _UNITS[section] else ""
        for domain, rows in domains.items():
            width = max(map(len, [*rows, "Name"]))
            columns = [column for column in next(iter(rows.values())) if column != "Count"]
            heading = f"{'Name':{width}}{'Count':>10}" + "".join(f"{c + unit:>16}" for c in columns)
            lines += ["", domain, "=" * len(domain), heading, "-" * len(heading)]
            for name, row in rows.items():
                figures = "".join(f"{row[column]:16.4f}" for column in columns)
                lines.append(f"{printable(name):{width}}{row['Count']:10}{figures}")
    return "\n".join(lines) + "\n"
