"""The C, C++ and CMake in docs/cpp.md are excerpts of the examples that tests/package runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PATTERNS = {"cpp": "*.cc", "c": "*.c", "cmake": "CMakeLists.txt"}
BLOCKS = re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs/cpp.md").read_text(), re.M | re.S)


def unindented(text):
    return "\n".join(line.strip() for line in text.splitlines())


@pytest.mark.parametrize(("language", "code"), BLOCKS, ids=[code[:30] for _, code in BLOCKS])
def test_snippet_is_an_excerpt(language, code):
    examples = (ROOT / "examples/cpp").glob(PATTERNS[language])
    assert any(unindented(code) in unindented(path.read_text()) for path in examples)
