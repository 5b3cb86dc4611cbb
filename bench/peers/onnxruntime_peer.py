from __future__ import annotations

from pathlib import Path

import onnxruntime

from cases import Case
from peers import THREADS, Workload

onnxruntime.disable_telemetry_events()


def _load(folder: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(folder / "model.onnx", options, ["CPUExecutionProvider"])


def inference(case: Case, mode: str, folder: Path) -> Workload:
    model, inputs = _load(folder), {"data": case.data()}
    return Workload(lambda: model.run(None, inputs))


def first_result(case: Case, mode: str, folder: Path) -> Workload:
    inputs = {"data": case.data()}
    return Workload(lambda: _load(folder).run(None, inputs))
