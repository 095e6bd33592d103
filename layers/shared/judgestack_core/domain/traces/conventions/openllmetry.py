"""OpenLLMetry's indexed attributes and its decorators. Its newer model spans follow OpenTelemetry."""

from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.traces.message import first_of
from judgestack_core.domain.traces.span import Span, Step, kind_named, listed, nested

CONTENT = ("gen_ai.prompt", "gen_ai.completion", "traceloop.entity.input", "traceloop.entity.output")


def read(span: Span) -> Step | None:
    attributes = span.attributes
    if attributes.get("llm.request.type") in ("embedding", "rerank"):
        return None
    asked = listed(span, nested(attributes, "gen_ai.prompt")) or attributes.get("gen_ai.prompt")
    answered = listed(span, nested(attributes, "gen_ai.completion")) or attributes.get("gen_ai.completion")
    if asked or answered:
        return Step("llm", asked, answered)
    if found := _query_results(span):
        return Step("retrieval", None, found)
    if "traceloop.span.kind" not in attributes:
        return None
    answered = _payload(attributes.get("traceloop.entity.output"), "outputs", "output")
    is_retriever = attributes.get("gen_ai.operation.name") in ("retrieval", "vector_db_retrieve")
    return Step(
        "retrieval" if is_retriever else kind_named(attributes["traceloop.span.kind"]),
        _payload(attributes.get("traceloop.entity.input"), "inputs", "input_str"),
        answered,
        tool_name=str(attributes.get("traceloop.entity.name", span.name)),
    )


def _query_results(span: Span) -> list[Any]:
    """Its vector stores give an event for each match, which has the text only if the store does."""
    events = (event.attributes for event in span.events or () if event.name in ("db.query.result", "db.search.result"))
    keys = ("db.query.result.document", "db.search.result.entity")
    return [text for each in events if (text := first_of(each, *keys))]


def _payload(value: Any, *keys: str) -> Any:
    """For LangChain it records all the arguments of a callback, of which one is the input or the output."""
    whole = unwrap(value)
    inner = first_of(whole, *keys) if isinstance(whole, dict) and "kwargs" in whole else None
    if inner == {"input": ""}:  # A streamed chain starts before it has its input, with this in its place.
        return None
    return value if inner is None else inner
