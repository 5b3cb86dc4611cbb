"""The statements of a `forward` method, and how they become readable text.

Rules write code in which each value is a placeholder, `_12`. Names are given last, by `Names`,
which is the only way for text from a graph to reach the source.
"""

from __future__ import annotations

import ast
import builtins
import itertools
import keyword
import math
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_PLACEHOLDER = re.compile(r"\b_\d+\b")
_LONGEST_NAME = 80
_WIDTH = 92  # of a statement, which is indented by 8
_TEMPORARIES = ("x", "y", "z")
_LONGEST_TEMPORARY_LIFE = 10  # in statements


@dataclass(frozen=True)
class Value:
    """A tensor, or a layer. The shape is an example: only its rank and a weight's extents hold."""

    placeholder: str
    shape: tuple[int, ...] = ()
    dtype: np.dtype = np.dtype(np.float32)  # noqa: RUF009

    def __str__(self) -> str:
        return self.placeholder

    @property
    def rank(self) -> int:
        return len(self.shape)


class Code(str):
    """Text that `literal` leaves as it is."""


def literal(item: Any) -> str:
    if isinstance(item, Value | Code):
        return str(item)
    if isinstance(item, np.dtype):
        return f"torch.{item.name}"
    if isinstance(item, list):
        return f"[{', '.join(map(literal, item))}]"
    if isinstance(item, tuple):
        return f"({', '.join(map(literal, item))}{',' * (len(item) == 1)})"
    if isinstance(item, float) and not math.isfinite(item):
        return repr(item).replace("inf", "torch.inf").replace("nan", "torch.nan")
    return repr(item)


def call(function: Any, /, *arguments: Any, **keywords: Any) -> Code:
    """Keywords that are None are left out."""
    named = (f"{name}={literal(item)}" for name, item in keywords.items() if item is not None)
    return Code(f"{function}({', '.join([*map(literal, arguments), *named])})")


def unless(default: Any, setting: Any) -> Any:
    return None if setting == default else setting


class Names:
    """Distinct identifiers, as near as can be to what is wished."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = {*reserved, *keyword.kwlist}
        self._counters: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))

    def give(self, wish: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wish)[:_LONGEST_NAME].strip("_")
        name = stem = stem if stem[:1].isalpha() else f"layer{stem}"
        while name in self._taken:
            name = f"{stem}_{next(self._counters[stem])}"
        self._taken.add(name)
        return name


def local_names(globals_: Iterable[str]) -> Names:
    return Names([*globals_, *dir(builtins), *_TEMPORARIES, "self"])


@dataclass
class Statement:
    """`targets = code`, or without targets `return code`."""

    targets: str
    code: str
    wish: str  # for the names of its results

    @property
    def results(self) -> list[str]:
        return _PLACEHOLDER.findall(self.targets)

    @property
    def operands(self) -> list[str]:
        return _PLACEHOLDER.findall(self.code)


def needed(statements: list[Statement]) -> tuple[list[Statement], Counter[str]]:
    """Those that the last depends on, and how often they read each value."""
    uses: Counter[str] = Counter()
    kept = []
    for statement in reversed(statements):
        if not statement.targets or any(result in uses for result in statement.results):
            uses.update(statement.operands)
            kept.append(statement)
    return kept[::-1], uses


def _spelled(code: str, spellings: Mapping[str, str]) -> str:
    """With only the brackets that it needs."""
    replaced = _PLACEHOLDER.sub(lambda found: spellings.get(found[0], found[0]), code)
    return ast.unparse(ast.parse(replaced)).replace("'", '"')


def _nested(
    statements: list[Statement], uses: Counter[str], names: Mapping[str, str]
) -> list[Statement]:
    """A result that is read once is written where it is read, while the line stays short."""
    kept: dict[str, Statement] = {}
    for statement in statements:
        for operand in statement.operands:
            if uses[operand] == 1 and operand in kept:
                code = _spelled(statement.code, {operand: f"({kept[operand].code})"})
                if len(_spelled(code, names)) + len("x = ") <= _WIDTH:
                    statement = Statement(statement.targets, code, statement.wish)
                    del kept[operand]
        kept[statement.targets] = statement
    return list(kept.values())


def body_of(statements: list[Statement], known: Mapping[str, str], locals_: Names) -> list[str]:
    """The lines of a function. `known` spells the values that no statement makes."""
    statements = _nested(*needed(statements), known)
    last_use = {operand: i for i, s in enumerate(statements) for operand in s.operands}
    busy_until = dict.fromkeys(_TEMPORARIES, 0)
    names, lines = dict(known), []
    for i, statement in enumerate(statements):
        for result in statement.results:
            free = [name for name, until in busy_until.items() if until <= i]
            if result not in last_use:
                names[result] = "_"
            elif free and last_use[result] - i <= _LONGEST_TEMPORARY_LIFE:
                names[result] = free[0]
                busy_until[free[0]] = last_use[result]
            else:
                names[result] = locals_.give(statement.wish)
        targets = _PLACEHOLDER.sub(lambda found: names[found[0]], statement.targets)
        lines += wrapped(f"{targets} = " if targets else "return ", _spelled(statement.code, names))
    return lines


def wrapped(start: str, code: str) -> list[str]:
    if len(start + code) <= _WIDTH:
        return [start + code]
    lines = textwrap.wrap(code, _WIDTH - 4, break_long_words=False, break_on_hyphens=False)
    return [f"{start}(", *(f"    {line}" for line in lines), ")"]
