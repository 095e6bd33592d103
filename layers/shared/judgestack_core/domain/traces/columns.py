"""The names under which data sets and logs keep a question and its answer."""

from collections.abc import Mapping
from typing import Any

from judgestack_core.domain.jsontext import as_text, is_blank
from judgestack_core.domain.traces.message import first_of

CHAT = ("messages", "conversation", "conversations")
QUESTION = ("input", "user_message", "inputs", "question", "prompt", "query", "user_input", "instruction")
SYSTEM = ("system_prompt", "system")
DOCUMENTS = ("documents", "retrieved_contexts", "retrieval_context", "contexts")
_OWN_ANSWER = ("output", "agent_response")
ANSWER = (*_OWN_ANSWER, "outputs", "actual_output", "response", "completion", "reply", "answer")
"""`answer` comes last, since beside one of the others it is the reference."""


def asked_in(fields: Mapping[str, Any]) -> Any:
    if isinstance(instruction := fields.get("instruction"), str) and "messages" not in fields:
        # In Alpaca's format, `input` is what the instruction is to be carried out on.
        given = fields.get("input")
        return instruction if is_blank(given) else f"{instruction}\n\n{as_text(given)}"
    return first_of(fields, "messages", "input", *CHAT, *QUESTION)


def answered_in(fields: Mapping[str, Any]) -> Any:
    """Beside a whole chat, a field such as `answer` is not the agent's."""
    chat = first_of(fields, *CHAT)
    last = chat[-1] if isinstance(chat, list) and chat else None
    is_answered = isinstance(last, dict) and first_of(last, "role", "from") in ("assistant", "gpt")
    return first_of(fields, *(_OWN_ANSWER if is_answered else ANSWER))
