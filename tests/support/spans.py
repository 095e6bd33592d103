"""Small runs, written as OTLP."""

from judgestack_core.domain import jsontext

TRACE_ID = "ab" * 16
QUESTION, ANSWER = "Weather in Paris and Rome?", "Both are warm."
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}
REPLY = {"role": "assistant", "content": ANSWER}


def chat(asked, answered):
    return {"gen_ai.operation.name": "chat", "gen_ai.input.messages": asked, "gen_ai.output.messages": answered}


def observed(kind, asked=None, answered=None):
    sides = {"langfuse.observation.input": asked, "langfuse.observation.output": answered}
    return {"langfuse.observation.type": kind} | sides


def span(number, attributes, parent=1, trace_id=TRACE_ID):
    """The attributes `error` and `dropped` go in the span's own fields."""
    attributes = dict(attributes)
    error, dropped = attributes.pop("error", None), attributes.pop("dropped", 0)
    return {
        "name": "weather",
        "traceId": trace_id,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": 17 * 10**17 + number * 10**9,
        "endTimeUnixNano": 17 * 10**17 + 10**12,
        "status": {"code": 2, "message": error} if error else {},
        "droppedAttributesCount": dropped,
        "attributes": [
            {"key": key, "value": {"stringValue": jsontext.as_text(value)}}
            for key, value in attributes.items()
            if value is not None
        ],
    }


def export(service, spans):
    return service.http.post("/v1/traces", json={"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}).json()


def send(service, root, *children):
    """Gives the run's variables. A child is its attributes, or those and its parent's number, where the root is 1."""
    listed = [each if isinstance(each, tuple) else (each, 1) for each in [(root, 0), *children]]
    assert export(service, (span(number, *each) for number, each in enumerate(listed, 1))) == {}
    return service.client.traces.get(TRACE_ID).variables
