from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from cases import Case
from peers import REQUESTS, THREADS, Workload

sys.modules["openvino_telemetry"] = None  # or importing OpenVINO reports its use over the network
import openvino  # noqa: E402

_SETTINGS = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": THREADS}
_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}  # it chooses bfloat16 where the processor has it


def _load(path: Path, **precision: str) -> Callable[[Any], tuple[Any, ...]]:
    model = openvino.Core().compile_model(path, "CPU", _SETTINGS | precision)
    request = model.create_infer_request()
    return lambda data: request.infer([data], share_inputs=True).to_tuple()


def inference(case: Case, mode: str, folder: Path) -> Workload:
    return Workload(partial(_load(folder / "model.onnx", **_FLOAT32), case.data()))


def serving(case: Case, mode: str, folder: Path) -> Workload:
    settings = _SETTINGS | _FLOAT32 | {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": THREADS}
    model = openvino.Core().compile_model(folder / "model.onnx", "CPU", settings)
    queue, data, results = openvino.AsyncInferQueue(model), case.data(), [None] * REQUESTS

    def keep(request: Any, index: int) -> None:
        results[index] = request.get_output_tensor().data.copy()

    def run() -> list[Any]:
        for index in range(REQUESTS):
            queue.start_async([data], index, share_inputs=True)
        queue.wait_all()
        return results

    queue.set_callback(keep)
    return Workload(run, calls_per_run=REQUESTS)


def bfloat16(case: Case, mode: str, folder: Path) -> Workload:
    return Workload(partial(_load(folder / "model.onnx"), case.data()))


def quantize(case: Case, folder: Path) -> None:
    import nncf

    batches = case.calibration_batches()
    model = nncf.quantize(
        openvino.Core().read_model(folder / "model.onnx"),
        nncf.Dataset(batches),
        subset_size=len(batches),
        model_type=nncf.ModelType.TRANSFORMER if case.subject == "bert" else None,
    )
    openvino.save_model(model, folder / "int8.xml", compress_to_fp16=False)


def int8(case: Case, mode: str, folder: Path) -> Workload:
    return Workload(partial(_load(folder / "int8.xml"), case.data()))


def first_result(case: Case, mode: str, folder: Path) -> Workload:
    data = case.data()
    return Workload(lambda: _load(folder / "model.onnx", **_FLOAT32)(data))
