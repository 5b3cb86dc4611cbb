from __future__ import annotations

from pathlib import Path
from types import SimpleNamespace

import onnxruntime

from cases import Case
from peers import THREADS, Workload

onnxruntime.disable_telemetry_events()


def _load(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def inference(case: Case, mode: str, folder: Path) -> Workload:
    model, inputs = _load(folder / "model.onnx"), {"data": case.data()}
    return Workload(lambda: model.run(None, inputs))


def quantize(case: Case, folder: Path) -> None:
    from onnxruntime import quantization

    batches = iter({"data": batch} for batch in case.calibration_batches())
    prepared = folder / "prepared.onnx"
    quantization.quant_pre_process(folder / "model.onnx", prepared, skip_symbolic_shape=True)
    quantization.quantize_static(
        prepared,
        folder / "int8.onnx",
        SimpleNamespace(get_next=lambda: next(batches, None)),
        op_types_to_quantize=["MatMul", "Gemm"] if case.subject == "bert" else None,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    prepared.unlink()


def int8(case: Case, mode: str, folder: Path) -> Workload:
    model, inputs = _load(folder / "int8.onnx"), {"data": case.data()}
    return Workload(lambda: model.run(None, inputs))


def first_result(case: Case, mode: str, folder: Path) -> Workload:
    inputs = {"data": case.data()}
    return Workload(lambda: _load(folder / "model.onnx").run(None, inputs))
