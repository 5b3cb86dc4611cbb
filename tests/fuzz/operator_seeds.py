"""Writes a graph for each operator of the test tables into a folder, as seeds for the fuzzer."""

import json
import sys
from pathlib import Path

from operators.graphs import samples

for number, (graph, _) in enumerate(samples()):
    Path(sys.argv[1], f"operator-{number}").write_text(json.dumps(graph, separators=(",", ":")))
