"""Marks the attributes that an exporter cut short. OpenTelemetry's SDKs cut at a set length, and do not say so."""

from collections.abc import Iterator, Sequence
from typing import Any

from judgestack_core.domain.traces import gaps
from judgestack_core.domain.traces.conventions.reader import CONTENT_PREFIXES
from judgestack_core.domain.traces.span import Span

_FREE_TEXT = (".content", ".text", ".arguments", "final_result", "judgestack.input", "judgestack.output")
"""Attributes in which broken JSON may be just what a person or a model wrote."""
_PARTS = ('[{"text"', '[{"tool', '[{"role"', '[{"type"')


def with_cuts_marked(spans: Sequence[Span]) -> Sequence[Span]:
    """JSON that ends too soon was cut. If it is its span's longest text, all text of that length was cut too."""
    if not spans:
        return spans
    broken = {span.id: keys for span in spans if (keys := _broken_json(span))}
    limits = {limit for span in spans if span.id in broken for limit in _limit_of(span, broken[span.id])}
    events = (event for span in spans for event in span.events or () if event.name.startswith("gen_ai."))
    texts = (text for event in events for text in event.attributes.values() if isinstance(text, str))
    limits |= {len(text) for text in texts if text.startswith(_PARTS) and gaps.is_cut_json(text)}
    limits = limits or _shared_limit(spans)
    if not broken and not limits:
        return spans
    return [_marked(span, broken.get(span.id, []), limits) for span in spans]


def _broken_json(span: Span) -> list[str]:
    def holds_json(key: str) -> bool:
        declared = span.attributes.get(key.removesuffix("value") + "mime_type")
        return not key.endswith(_FREE_TEXT) and declared != "text/plain"

    texts = ((key, value) for key, value in span.attributes.items() if isinstance(value, str))
    return [key for key, text in texts if text.startswith(("{", "[")) and holds_json(key) and gaps.is_cut_json(text)]


def _limit_of(span: Span, broken: list[str]) -> set[int]:
    longest = max(len(value) for value in span.attributes.values() if isinstance(value, str))
    return {longest} & {len(span.attributes[key]) for key in broken}


def _shared_limit(spans: Sequence[Span]) -> set[int]:
    """With no JSON to go by: two different messages that are the longest, at one round length."""
    texts = [each for span in spans for each in _texts(span.attributes)]
    texts += [each for span in spans for event in span.events or () for each in _texts(event.attributes)]
    longest = max((len(text) for _, text in texts), default=0)
    if not longest or (longest % 50 and longest % 64):
        return set()
    # Documents are often split at a round length, and the spans of our own JSON pass through no exporter.
    cut = {text for key, text in texts if len(text) == longest and "document" not in key and "judgestack." not in key}
    return {longest} if len(cut) > 1 else set()


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """A log record's attributes are nested, and each text in them is cut on its own."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, dict | list) and not key.startswith("judgestack."):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _texts(item, key or str(name))


def _cut_within(value: Any, limits: set[int]) -> Any:
    if isinstance(value, dict):
        return {key: _cut_within(item, limits) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut_within(item, limits) for item in value]
    return gaps.CUT if isinstance(value, str) and len(value) in limits else value


def _marked(span: Span, broken: list[str], limits: set[int]) -> Span:
    content = {key: value for key, value in span.attributes.items() if key.startswith(CONTENT_PREFIXES)}
    marked = span.model_copy()
    marked.attributes = (
        span.attributes | _cut_within(content, limits) | dict.fromkeys(content.keys() & broken, gaps.CUT)
    )
    marked.events = [event.model_copy() for event in span.events or ()]
    for event in marked.events:
        event.attributes = _cut_within(event.attributes, limits)
    return marked
