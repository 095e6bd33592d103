"""Logs and metrics. They carry ids, codes and counts: never a key, a prompt or a trace's text."""

import os
import traceback
from collections.abc import Mapping
from functools import cache

from aws_lambda_powertools import Logger
from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit


@cache
def logger() -> Logger:
    """Shared between threads, so fields go with each call and never into `append_keys`."""
    return Logger(service="judgestack")


def log_crash(error: BaseException, **fields: object) -> None:
    """An exception's message may quote its input, so only its type and its frames are logged."""
    frames = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)]
    logger().error("unexpected error", extra={"error": type(error).__name__, "frames": frames, **fields})


def emit_counts(counts: Mapping[str, int]) -> None:
    """CloudWatch reads metrics from Lambda's output. Anywhere else they would be noise."""
    if any(counts.values()) and "AWS_LAMBDA_FUNCTION_NAME" in os.environ:
        metrics = EphemeralMetrics(namespace="Judgestack", service="judgestack")
        for name, count in counts.items():
            metrics.add_metric(name, MetricUnit.Count, count)
        metrics.flush_metrics()
