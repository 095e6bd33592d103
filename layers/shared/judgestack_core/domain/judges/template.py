"""Prompt templates: `{{name}}` is replaced in one pass, so a value is never read as a template."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from judgestack_core.domain.jsontext import as_text

NAME = r"\w[\w.\-]*"
_REFERENCE = re.compile(r"\{\{\s*(" + NAME + r")\s*\}\}")


class Rendered(NamedTuple):
    text: str
    unresolved: list[str]
    judged_text: str
    """The values alone: the part of the prompt that the judge's author did not write."""


def references(template: str) -> list[str]:
    return list(dict.fromkeys(_REFERENCE.findall(template)))


def render(template: str, values: Mapping[str, Any]) -> Rendered:
    """Fills in the references. A template that has none gets the values appended."""
    names = references(template)
    if not names:
        texts = {name: as_text(value) for name, value in values.items()}
        sections = (f"{name}:\n{text}" for name, text in texts.items())
        return Rendered("\n\n".join([template, *sections]), [], "\n".join(texts.values()))
    texts = {name: as_text(values[name]) for name in names if name in values}
    text = _REFERENCE.sub(lambda match: texts.get(match[1], match[0]), template)
    return Rendered(text, [name for name in names if name not in texts], "\n".join(texts.values()))
