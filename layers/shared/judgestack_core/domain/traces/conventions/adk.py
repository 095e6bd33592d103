"""Google's Agent Development Kit, in its own attributes."""

from typing import Any

from judgestack_core.domain.traces.span import Span, Step

_PREFIX = "gcp.vertex.agent."
CONTENT = tuple(_PREFIX + name for name in ("llm_request", "llm_response", "tool_call_args", "tool_response"))


def read(span: Span) -> Step | None:
    attributes = span.attributes
    asked, answered, arguments, result = (attributes.get(key) for key in CONTENT)
    if arguments is not None:
        name, call_id = str(attributes.get("gen_ai.tool.name", span.name)), attributes.get("gen_ai.tool.call.id")
        if name.startswith("(merged"):
            return None
        return Step("tool", arguments, _filled(result), tool_name=name, call_id=call_id and str(call_id))
    return None if asked is None else Step("llm", _filled(asked), _filled(answered))


def _filled(value: Any) -> Any:
    """It writes an empty object where it has nothing, or has been told to record nothing."""
    return None if value == "{}" else value
