"""Metrics for TensorBoard, written by the package `mxboard`."""

from typing import Any


class LogMetricsCallback:
    """A callback of `fit` that records each metric by epoch, as "prefix-name" if there is one."""

    def __init__(self, logging_dir: str, prefix: str | None = None) -> None:
        from mxboard import SummaryWriter

        self.prefix = prefix
        self.summary_writer = SummaryWriter(logging_dir)

    def __call__(self, param: Any) -> None:
        for name, value in param.eval_metric.get_name_value() if param.eval_metric else ():
            tag = name if self.prefix is None else f"{self.prefix}-{name}"
            self.summary_writer.add_scalar(tag, value, global_step=param.epoch)
