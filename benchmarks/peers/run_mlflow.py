"""Stores a file of traces in an MLflow server through its client, and prints the seconds taken."""

import json
import sys
import time
from pathlib import Path

import mlflow

traces = json.loads(Path(sys.argv[1]).read_text())
experiment = mlflow.set_experiment("bench")
began = time.perf_counter()
for trace in traces:
    with mlflow.start_span("chat") as span:
        span.set_inputs(trace["input"])
        span.set_outputs(trace["output"])
mlflow.flush_trace_async_logging()
print(time.perf_counter() - began)
assert len(mlflow.search_traces(locations=[experiment.experiment_id], include_spans=False, return_type="list")) == len(
    traces
)
