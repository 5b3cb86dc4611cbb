"""The operator table's rules for mixed precision, in the form of MXNet's lists."""

from __future__ import annotations

from .... import _core

_ROWS = _core.cast_rules()


def with_rule(*rules: str) -> list[str]:
    """The names of the operators that have one of these rules whatever their settings."""
    rows = (row for row in _ROWS if row[1] in rules and not row[3])
    return [name for names, *_ in rows for name in names]


def float32() -> list[str]:
    """Those that take float32. `Custom` is not in the table, since each node has its own body."""
    return [*with_rule("float32", "loss"), "Custom"]


def widest() -> list[str]:
    """Those that give several inputs one dtype."""
    several = {name for names, _, inputs, _ in _ROWS if len(inputs) > 1 for name in names}
    return [name for name in with_rule("widest", "follows all") if name in several]


def neutral() -> list[str]:
    """Those that take the dtypes that the program gives them."""
    widened = set(widest())
    names = with_rule("widest", "follows all", "follows data", "as given")
    return [name for name in names if name not in widened]


def conditions() -> list[tuple[str, str, list[str]]]:
    """(operator, setting, values) for those that take float32 with some settings."""
    return [(names[0], setting, [*values]) for names, *_, rows in _ROWS for setting, values in rows]


def float32_parameters() -> dict[str, list[str]]:
    """The inputs that stay float32 beside 16-bit data, after an empty name for the data."""
    rows = (row for row in _ROWS if row[1] == "follows data" and "gamma" in row[2])
    return {name: ["", *inputs[1:]] for names, _, inputs, _ in rows for name in names}


def spellings() -> dict[str, str]:
    """Each name of an operator, with its first."""
    return {name: names[0] for names, *_ in _ROWS for name in names} | {"Custom": "Custom"}
