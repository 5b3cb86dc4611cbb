"""Has one contender quantize one case's model, in a process apart from the one that serves it."""

import importlib
import sys
from pathlib import Path

from cases import CASES_BY_NAME

module, case_name, folder = sys.argv[1:]
importlib.import_module(f"peers.{module}").quantize(CASES_BY_NAME[case_name], Path(folder))
