"""Published projects, as tests/libraries sets them up. Each is imported only where it is timed."""

from __future__ import annotations

import itertools
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import mxnet as mx
from cases import Case
from peers import Workload
from weights import initialize

_BEST_SCORES = 20

np.random.seed(0)  # which orders the batches
mx.random.seed(0)


def _inference(net: mx.gluon.HybridBlock, case: Case) -> Workload:
    net.hybridize(static_alloc=True, static_shape=True)
    image = mx.nd.array(case.data())

    def run() -> Any:
        outputs = net(image)
        mx.nd.waitall()
        if isinstance(outputs, list | tuple) and len(outputs) == 3:  # classes, scores and boxes
            return outputs[1][0, :_BEST_SCORES]  # the others are reordered by near ties
        return outputs

    return Workload(run, lambda array: array.asnumpy())


def gluoncv2(case: Case, mode: str, folder: Path) -> Workload:
    from gluoncv2.model_provider import get_model

    return _inference(initialize(get_model(case.subject), gain=0.8), case)


def gluoncv(case: Case, mode: str, folder: Path) -> Workload:
    from vision import network

    is_segmentation = case.subject.startswith(("fcn", "deeplab"))
    options = {"crop_size": case.shape[-1], "aux": False} if is_segmentation else {}
    return _inference(network(case.subject, **options), case)


def _steps(training: Any) -> Workload:
    def step() -> Any:
        loss = training.step()
        mx.nd.waitall()
        return loss

    return Workload(step)


def gluoncv_train(case: Case, mode: str, folder: Path) -> Workload:
    from vision import SsdTraining

    return _steps(SsdTraining(batch_size=case.shape[0]))


def _trained_forecaster(name: str) -> Any:
    from forecasting import PAST, estimator

    return estimator(name, epochs=1, num_batches_per_epoch=16).train(PAST)


def gluonts_train(case: Case, mode: str, folder: Path) -> Workload:
    from forecasting import quantiles

    return Workload(lambda: _trained_forecaster(case.subject), quantiles)


def gluonts_predict(case: Case, mode: str, folder: Path) -> Workload:
    from forecasting import quantiles

    predictor = _trained_forecaster(case.subject)
    return Workload(lambda: quantiles(predictor))


@dataclass
class _FirstBatches:
    loader: mx.gluon.data.DataLoader

    def __len__(self) -> int:
        return 8

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self.loader, len(self))


def d2l(case: Case, mode: str, folder: Path) -> Workload:
    from textbook import fit, lesson

    mx.npx.set_np()
    model, data = lesson(case.subject)
    batches = _FirstBatches(data.train_dataloader())
    data.train_dataloader, data.val_dataloader = lambda: batches, lambda: None

    def epoch() -> Any:
        [losses] = fit(model, data, epochs=1).values()
        mx.npx.waitall()
        return losses

    return Workload(epoch)


def sockeye(case: Case, mode: str, folder: Path) -> Workload:
    import transformer

    with tempfile.TemporaryDirectory() as model:
        transformer.save_untrained(model)
        translator = transformer.translator(model, "float32")
    return Workload(lambda: transformer.scores(translator, lengths=case.shape))


def gluonnlp_train(case: Case, mode: str, folder: Path) -> Workload:
    from language import FineTuning

    return _steps(FineTuning(*case.shape))
