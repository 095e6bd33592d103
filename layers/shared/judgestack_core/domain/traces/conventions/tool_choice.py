"""Tells whether a request makes the model answer through a tool, as libraries do to get a structured answer."""

from collections.abc import Mapping
from typing import Any

from judgestack_core.domain.jsontext import unwrap
from judgestack_core.domain.judges.filters import look_up

_PARAMETERS = ("llm.invocation_parameters", "langfuse.observation.model.parameters", "input.value")
_CHOICES = (
    *("tool_choice", "function_call", "toolChoice", "toolConfig.toolChoice", "gen_ai.request.tool_choice"),
    *("ai.prompt.toolChoice", "toolConfig.functionCallingConfig.mode", "tool_config.function_calling_config.mode"),
)
_NAMES = ("function.name", "tool.name", "name", "toolName")
_OFFERS = ("tools", "functions", "toolConfig.tools", "gen_ai.tool.definitions", "ai.prompt.tools")
_ANY = ("required", "any")


def forces_its_only_tool(request: Any, attributes: Mapping[str, Any]) -> bool:
    """A tool that is one of several is there to do something."""
    found = (request, attributes, *map(attributes.get, _PARAMETERS))
    places = [place for place in map(unwrap, found) if isinstance(place, dict)]

    def at(paths: tuple[str, ...]) -> list[Any]:
        return [unwrap(value) for place in places for path in paths if (value := look_up(place, path))]

    choices = at(_CHOICES)
    offered = [sum(map(_declared, tools)) for tools in at(_OFFERS) if isinstance(tools, list)] if choices else []
    offered += [sum(f"llm.tools.{number}.tool.json_schema" in attributes for number in (0, 1))]
    is_named = any(look_up(choice, path) for choice in choices for path in _NAMES)
    return max(offered) <= 1 if is_named else max(offered) == 1 and any(map(_requires_a_call, choices))


def _declared(tool: Any) -> int:
    """Gemini lists all of its functions as one tool."""
    functions = look_up(tool, "functionDeclarations") or look_up(tool, "function_declarations")
    return len(functions) if isinstance(functions, list) else 1


def _requires_a_call(choice: Any) -> bool:
    return choice.get("type") in _ANY or "any" in choice if isinstance(choice, dict) else str(choice).lower() in _ANY
