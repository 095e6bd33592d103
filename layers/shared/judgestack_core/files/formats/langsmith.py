"""LangSmith's runs, one to a row."""

from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.judges.filters import look_up


def read(run: dict[str, Any]) -> list[dict[str, Any]] | None:
    if "run_type" not in run or "id" not in run:
        return None
    # The order is a path of start times and ids, from the root's down.
    root_id = str(run.get("dotted_order") or "").partition(".")[0].partition("Z")[2]
    trace_id = run.get("trace_id") or root_id or run.get("parent_run_id") or run["id"]
    runs = [run]
    for each in runs:
        runs += [child for child in each.get("child_runs") or () if isinstance(child, dict)]
    part = {"id": trace_id, "spans": list(map(_span, runs))}
    return [part if run.get("parent_run_id") else part | {"name": run.get("name"), "tags": unwrap(run.get("tags"))}]


def _span(run: dict[str, Any]) -> dict[str, Any]:
    output = unwrap(run.get("outputs")) or None
    metadata = look_up(unwrap(run.get("extra")), "metadata") or unwrap(run.get("metadata"))
    return {
        "id": run.get("id"),
        "parent_id": run.get("parent_run_id"),
        "name": run.get("name") or "",
        "kind": run.get("run_type"),
        "start": run.get("start_time"),
        "end": run.get("end_time"),
        "input": unwrap(run.get("inputs")) or None,
        "output": output["output"] if isinstance(output, dict) and output.keys() == {"output"} else output,
        "error": run.get("error"),
        "attributes": {"metadata": metadata} if metadata else {},
    }
