"""Builds the OpenAPI document from routes' signatures and docstrings.

Powertools can do this too, but only with its own validation switched on, which adds 0.2 s to every cold start.
"""

import inspect
import re
from collections.abc import Sequence
from typing import Any, get_args, get_origin

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from judgestack_core.api.common import ErrorBody, OtlpStatus
from judgestack_core.http.api import Route
from judgestack_core.http.responses import JSON, Reply

REFERENCE = "#/components/schemas/{model}"


def document(routes: Sequence[Route], version: str, bodies: dict[str, type]) -> dict[str, Any]:
    """`bodies` gives the JSON body of endpoints that read their request by hand, by the endpoint's name."""
    errors = {"error": TypeAdapter(ErrorBody), "otlp error": TypeAdapter[Any](ErrorBody | OtlpStatus)}
    wanted: list[tuple[Any, JsonSchemaMode, TypeAdapter[Any]]] = [
        (name, "serialization", each) for name, each in errors.items()
    ]
    for route in routes:
        if body := route.endpoint.__annotations__.get("body", bodies.get(route.endpoint.__name__)):
            wanted.append((route, "validation", TypeAdapter(body)))
        if (returned := _returned(route)) not in (None, str):
            wanted.append((route, "serialization", TypeAdapter(returned)))
    for _, _, adapter in wanted:
        adapter.rebuild()
    schemas, definitions = TypeAdapter.json_schemas(wanted, ref_template=REFERENCE)
    paths: dict[str, dict[str, Any]] = {}
    for route in routes:
        paths.setdefault(route.path.replace("+}", "}"), {})[route.method.lower()] = _operation(route, schemas)
    schemes = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "header": {"type": "apiKey", "in": "header", "name": "x-api-key"},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Judgestack", "version": version},
        "paths": dict(sorted(paths.items())),
        "components": {"schemas": definitions["$defs"], "securitySchemes": schemes},
    }


def _returned(route: Route) -> Any:
    returned = route.endpoint.__annotations__["return"]
    wrapper: Any = get_origin(returned)
    return get_args(returned)[0] if wrapper is Reply else returned


def _operation(route: Route, schemas: dict[tuple[Any, JsonSchemaMode], Any]) -> dict[str, Any]:
    success: dict[str, Any] = {"description": "Success"}
    if (route, "serialization") in schemas:
        success["content"] = {JSON: {"schema": schemas[route, "serialization"]}}
    elif _returned(route) is str:
        success["content"] = {kind: {"schema": {"type": "string"}} for kind in ("text/csv", "application/jsonl")}
    error = schemas["otlp error" if route.access == "ingest" else "error", "serialization"]
    failure = {"description": "An error", "content": {JSON: {"schema": error}}}
    scope = "" if route.access in ("public", "any") else f"Needs the `{route.access}` scope."
    operation = {
        "operationId": route.endpoint.__name__ + ("_by_put" if route.method == "PUT" else ""),
        "summary": route.endpoint.__name__.replace("_", " ").capitalize(),
        "description": f"{inspect.getdoc(route.endpoint) or ''} {scope}".strip(),
        "tags": [route.endpoint.__module__.rpartition(".")[2].replace("app", route.endpoint.__module__.split(".")[-2])],
        "security": [] if route.access == "public" else [{"bearer": []}, {"header": []}],
        "parameters": _parameters(route),
        "responses": {str(route.status): success, "default": failure},
    }
    if (route, "validation") in schemas:
        operation["requestBody"] = {"content": {JSON: {"schema": schemas[route, "validation"]}}}
    return operation


def _parameters(route: Route) -> list[dict[str, Any]]:
    listed = [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in re.findall(r"\{(\w+)", route.path)
    ]
    if route.takes_id_in_query:
        described = "With `-` in the path: an id that a path cannot carry, such as one with a question mark."
        listed.append({"name": "id", "in": "query", "description": described, "schema": {"type": "string"}})
    if query := route.endpoint.__annotations__.get("query"):
        schema = query.model_json_schema()
        for name, field in schema["properties"].items():
            given = next(each for each in field.pop("anyOf", [{}]) if each.get("type") != "null")
            kept = {key: value for key, value in (field | given).items() if value is not None and key != "title"}
            listed.append({"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": kept})
    return listed
