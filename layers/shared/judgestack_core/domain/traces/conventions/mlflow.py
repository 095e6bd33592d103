"""MLflow Tracing. It writes every attribute as JSON, plain text included."""

from typing import Any

from judgestack_core.domain.jsontext import unquote
from judgestack_core.domain.traces.span import Span, Step, kind_named

CONTENT = ("mlflow.spanInputs", "mlflow.spanOutputs", "mlflow.chat.messages")


def read(span: Span) -> Step | None:
    kind: Any = span.attributes.get("mlflow.spanType")
    if kind is None or "EMBEDDING" in str(kind):
        return None
    asked, answered = (unquote(span.attributes.get(key)) for key in CONTENT[:2])
    return Step(kind_named(kind), asked, answered, tool_name=span.name, is_check="GUARDRAIL" in str(kind))
