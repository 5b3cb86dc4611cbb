"""Runs each page's Python snippets and `glueball` commands, in order, in an empty folder.

A block that follows `<!-- not run: reason -->` is left out.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mxnet as mx

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"(<!-- not run: .+? -->\s*)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SHELL = f'glueball() {{ "{sys.executable}" -m glueball "$@"; }}\n'


def script_of(page):
    parts = []
    for is_skipped, language, code in BLOCK.findall(page.read_text()):
        if language == "python" and not is_skipped:
            parts.append(code)
        elif language == "sh" and code.startswith("glueball ") and not is_skipped:
            parts.append(
                f"import subprocess; subprocess.check_call(['bash', '-ec', {SHELL + code!r}])"
            )
    return "\n".join(parts)


@pytest.mark.parametrize("page", [*filter(script_of, PAGES)], ids=lambda page: page.name)
def test_snippets_run(page, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(mx.__file__).parents[1])}
    command = [sys.executable, "-c", script_of(page)]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", BLOCK.sub("", page.read_text())):
        assert (page.parent / link).exists(), link
