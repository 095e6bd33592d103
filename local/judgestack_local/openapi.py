"""Prints the OpenAPI document of `/v1`. It is made here because only local mode can import every function."""

import json
from typing import Any

from judgestack_core import VERSION
from judgestack_core.api.traces import TraceBatch
from judgestack_core.http.openapi import document
from judgestack_functions.crud import app as crud
from judgestack_functions.evaluate import app as evaluate
from judgestack_functions.ingest import app as ingest


def build() -> dict[str, Any]:
    routes = [route for function in (crud, evaluate, ingest) for route in function.handler.routes]
    built = document(routes, VERSION, {"ingest_traces": TraceBatch})
    built["paths"]["/v1/traces"]["post"]["responses"]["200"] = built["paths"]["/v1/logs"]["post"]["responses"]["200"]
    return built


if __name__ == "__main__":
    print(json.dumps(build(), indent=1))
