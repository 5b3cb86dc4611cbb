"""Glueball on the first GPU."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import mxnet as mx
from cases import Case
from mxnet.contrib import amp
from peers import Workload, mxnet_peer

GPU = mx.gpu(0)


def _with_memory(workload: Workload) -> Workload:
    def facts() -> dict[str, float]:
        GPU.empty_cache()  # of what only tuning needed
        workload.run()
        return {"memory": mx._core.gpu_facts(GPU.device_id)["pooled_bytes"]}

    return replace(workload, facts=facts)


def inference(case: Case, mode: str, folder: Path) -> Workload:
    with GPU:
        return _with_memory(mxnet_peer.inference(case, mode, folder))


def training(case: Case, mode: str, folder: Path) -> Workload:
    if case.mixed_precision:
        amp.init("bfloat16")
    with GPU:
        return _with_memory(mxnet_peer.training(case, mode, folder))
