"""Finds the tool that a request makes the model answer through, as libraries do to get a structured answer."""

from collections.abc import Mapping
from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.judges.filters import look_up

_PARAMETERS = ("llm.invocation_parameters", "langfuse.observation.model.parameters", "input.value")
_CHOICES: tuple[str, ...] = ("tool_choice", "function_call", "toolChoice", "toolConfig.toolChoice")
_CHOICES += ("gen_ai.request.tool_choice", "ai.prompt.toolChoice")
_NAMES = ("function.name", "tool.name", "name", "toolName")
_OFFERS = ("tools", "functions", "toolConfig.tools", "gen_ai.tool.definitions", "ai.prompt.tools")


def answer_tool(request: Any, attributes: Mapping[str, Any]) -> str | None:
    """Only a tool that is both forced and the only one on offer. One of several is there to do something."""
    found = (request, attributes, *map(attributes.get, _PARAMETERS))
    places = [place for place in map(unwrap, found) if isinstance(place, dict)]

    def at(paths: tuple[str, ...]) -> list[Any]:
        return [unwrap(look_up(place, path)) for place in places for path in paths]

    names = [look_up(choice, path) for choice in at(_CHOICES) if isinstance(choice, dict) for path in _NAMES]
    name = next((each for each in names if isinstance(each, str)), None)
    if name is None or "llm.tools.1.tool.json_schema" in attributes:
        return None
    return None if any(isinstance(tools, list) and len(tools) > 1 for tools in at(_OFFERS)) else name
