"""Reads a project's Python without running it, and says which names it uses."""

from __future__ import annotations

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_FORGIVEN = {"ImportError", "ModuleNotFoundError", "AttributeError"}
_NOTEBOOK_COMMAND = re.compile(r"^(\s*)(?:[%!?].*|[\w.]+\?\??\s*)$", re.MULTILINE)


@dataclass(frozen=True)
class Use:
    """`name` is a full one such as "numpy.float", or ".tostring" if its owner is unknown."""

    name: str
    line: int
    call: ast.Call | None = None
    is_guarded: bool = False  # by a `try` that expects the name to be missing


def source_files(root: Path) -> Iterator[Path]:
    """Scripts and notebooks, but not those in hidden folders or in virtual environments."""
    if not root.is_dir():
        root.stat()
        yield root
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and not os.path.exists(os.path.join(folder, name, "pyvenv.cfg"))
        )
        paths = (Path(folder, name) for name in sorted(files) if name.endswith((".py", ".ipynb")))
        yield from filter(Path.is_file, paths)


def _notebook_code(data: bytes) -> str:
    try:
        cells = [cell for cell in json.loads(data)["cells"] if cell["cell_type"] == "code"]
        texts = ["".join(cell["source"]) for cell in cells]
    except (KeyError, TypeError):
        raise ValueError("it is not a notebook of format 4") from None
    code = "\n".join(text for text in texts if not text.startswith("%%"))
    return _NOTEBOOK_COMMAND.sub(r"\1pass", code)


def parse(path: Path) -> ast.Module:
    data = path.read_bytes()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of old escapes in strings
        return ast.parse(_notebook_code(data) if path.suffix == ".ipynb" else data)


def _imports(node: ast.AST) -> Iterator[tuple[str, str, str]]:
    """For each name that a statement imports: the variable, what that holds, and the full name."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top, alias.name
    elif isinstance(node, ast.ImportFrom) and node.level == 0:
        for alias in node.names:
            full = f"{node.module}.{alias.name}".removesuffix(".*")
            yield alias.asname or alias.name, full, full


def _within_scope(scope: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, _FUNCTIONS):
            pending += ast.iter_child_nodes(node)


def _variables(scope: ast.AST, outer: dict[str, str]) -> dict[str, str]:
    """The variables that hold something imported, in a function or a module."""
    assigned, imported = set(), {}
    for node in _within_scope(scope):
        if isinstance(node, ast.arg):
            assigned.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            assigned.add(node.id)
        imported.update({variable: held for variable, held, _ in _imports(node)})
    if isinstance(scope, ast.FunctionDef) and scope.name == "hybrid_forward":
        imported.update({front.arg: "mxnet.symbol" for front in scope.args.args[1:2]})
    return {name: held for name, held in outer.items() if name not in assigned} | imported


def _is_forgiving(node: ast.AST) -> bool:
    kinds = (handler.type for handler in getattr(node, "handlers", ()) if handler.type)
    return any(getattr(name, "id", "") in _FORGIVEN for kind in kinds for name in ast.walk(kind))


def _chain(node: ast.expr) -> tuple[ast.expr, list[str]]:
    """Of `a().b.c`, the call and the two names."""
    names = []
    while isinstance(node, ast.Attribute):
        names.append(node.attr)
        node = node.value
    return node, names[::-1]


def uses_in(tree: ast.Module) -> Iterator[Use]:
    """A method is defined as "def name", and as "def Base.name" for each base of its class."""
    calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
    pending: list[tuple[ast.AST, dict[str, str], bool]] = [(tree, {}, False)]
    while pending:
        node, variables, is_guarded = pending.pop()
        if isinstance(node, (ast.Module, *_FUNCTIONS)):
            variables = _variables(node, variables)
        line = getattr(node, "lineno", 0)
        for _, _, name in _imports(node):
            yield Use(name, line, None, is_guarded)
        if isinstance(node, ast.ClassDef):
            bases = [getattr(base, "attr", getattr(base, "id", "")) for base in node.bases]
            for method in node.body:
                if isinstance(method, ast.FunctionDef):
                    yield Use(f"def {method.name}", method.lineno)
                    yield from (Use(f"def {base}.{method.name}", method.lineno) for base in bases)
        if isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Load):
            root, names = _chain(node)
            if held := variables.get(getattr(root, "id", "")):
                yield Use(".".join([held, *names]), line, calls.get(node), is_guarded)
            elif names:
                yield Use(f".{names[-1]}", line, calls.get(node), is_guarded)
            if not isinstance(root, ast.Name):
                pending.append((root, variables, is_guarded))
            continue
        tried = getattr(node, "body", ()) if _is_forgiving(node) else ()
        for child in ast.iter_child_nodes(node):
            pending.append((child, variables, is_guarded or child in tried))
