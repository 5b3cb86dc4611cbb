from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cases import Case
from peers import THREADS, Workload

sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports its use over the network
import openvino  # noqa: E402

_SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    "INFERENCE_PRECISION_HINT": "f32",  # it would choose bfloat16 where the processor has it
    "INFERENCE_NUM_THREADS": THREADS,
}


def _load(folder: Path) -> Callable[[Any], tuple[Any, ...]]:
    model = openvino.Core().compile_model(folder / "model.onnx", "CPU", _SETTINGS)
    request = model.create_infer_request()
    return lambda data: request.infer([data], share_inputs=True).to_tuple()


def inference(case: Case, mode: str, folder: Path) -> Workload:
    model, data = _load(folder), case.data()
    return Workload(lambda: model(data))


def first_result(case: Case, mode: str, folder: Path) -> Workload:
    data = case.data()
    return Workload(lambda: _load(folder)(data))
