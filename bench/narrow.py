"""Compare speed in int8 and bfloat16. docs/performance.md gives the method."""

from __future__ import annotations

import sys

import report
import run
from cases import NARROW_CASES

if __name__ == "__main__":
    sys.exit(run.main("./dev bench narrow", NARROW_CASES, report.narrow_summary))
