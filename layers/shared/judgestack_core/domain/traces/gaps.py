"""Finds text that was cut, redacted or never recorded, so that it is not judged as what was said."""

import re
from typing import Any, Literal

import pydantic_core

Gap = Literal["text_cut", "text_redacted", "text_not_recorded"]

CUT = "[cut short by the exporter]"
NOT_RECORDED = "[not recorded]"
CLIENT_CUT_MARK = " [cut off by the tracing client]"
"""Follows the start of a text, which may then be judged as a shortened one."""

MAX_PLACEHOLDER = 120
_BY_EXPORTERS: dict[str, Gap] = {
    CUT: "text_cut",
    CLIENT_CUT_MARK.strip(): "text_cut",
    "<truncated due to size exceeding limit>": "text_cut",
    NOT_RECORDED: "text_not_recorded",
    "<not serializable>": "text_not_recorded",
    "__REDACTED__": "text_redacted",
    "redacted-by-litellm": "text_redacted",
    "<elided>": "text_redacted",
    "<fully masked due to failed mask function>": "text_redacted",
}
_SCRUBBED_BY_LOGFIRE = "[Scrubbed due to "
_PLACEHOLDER = re.compile(
    r"REDACTED|\*{3,}|"
    r"(?i:[\[<{(*_]{1,3} ?(\w+[ _])?(redacted|masked|filtered|hidden|scrubbed|omitted)[\w :-]*[\]>})*_]{1,3})"
)
_MEDIA = re.compile(r"(\[\w++, not shown\]\s*+)++|data:[\w/.+-]++;base64,\S++")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[\[{"])')
_ELLIPSIS = re.compile(r"(\.\.\.|…)? ?([\[(<]truncated[^\[(<]*)?\Z", re.IGNORECASE)


def gap_of(value: Any) -> Gap | None:
    """The gap, if the whole value stands in for text."""
    if not isinstance(value, str) or len(value) > MAX_PLACEHOLDER:
        return None
    return _by_exporter(value) or ("text_redacted" if _PLACEHOLDER.fullmatch(value.strip()) else None)


def is_only_media(value: Any) -> bool:
    """Whether this is a message with nothing in it but the placeholders of images or other files."""
    return isinstance(value, str) and value.startswith(("[", "data:")) and _MEDIA.fullmatch(value) is not None


def gap_within(value: Any) -> Gap | None:
    """The first gap in a value or in its messages, calls or fields.

    One field that says `***` may be just what the agent saw, so there only an exporter's own marks count.
    """
    if isinstance(value, dict):
        for key, item in value.items():
            if type(item) is str:
                gap = gap_of(item) if key in ("content", "result") else _by_exporter(item)
            else:
                gap = gap_within(item) if isinstance(item, (dict, list)) else None
            if gap:
                return gap
        return None
    return next(filter(None, map(gap_within, value)), None) if isinstance(value, list) else gap_of(value)


def _by_exporter(text: str) -> Gap | None:
    if len(text) > MAX_PLACEHOLDER:
        return None
    return "text_redacted" if text.startswith(_SCRUBBED_BY_LOGFIRE) else _BY_EXPORTERS.get(text.strip('"'))


def best_of(*sources: Any) -> Any:
    """The first source that is there and whole, or else the first that is there."""
    present = [source for source in sources if source]
    if len(present) > 1:
        return next((source for source in present if not gap_within(source)), present[0])
    return present[0] if present else None


def is_cut_json(text: str) -> bool:
    if not _JSON_START.match(text):
        return False
    try:
        pydantic_core.from_json(text[:-60] + _ELLIPSIS.sub("", text[-60:]))
    except (ValueError, TypeError) as error:
        return "EOF while parsing" in str(error)
    return False
