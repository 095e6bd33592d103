"""JSONPath mappings from a trace to a judge's variables. The libraries are imported late: most judges have none."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from judgestack_core.domain.judges import patterns
from judgestack_core.domain.judges.judge import Selection
from judgestack_core.errors import Invalid

if TYPE_CHECKING:
    from jsonpath import CompoundJSONPath, JSONPath, JSONPathEnvironment

_QUOTED = re.compile(r"'[^']*'" r'|"[^"]*"')


def select(mapping: str | Selection, document: dict[str, Any]) -> Any:
    path, pick = (mapping, "all") if isinstance(mapping, str) else (mapping.path, mapping.pick)
    query: Any = compiled(path)
    found = query.findall(document)
    if not found:
        return None
    if pick == "all" and not query.singular_query():
        return found
    return found[-1] if pick == "last" else found[0]


def check(path: str) -> None:
    """Each `..` searches below everything that the one before it found, so the time multiplies."""
    compiled(path)
    bare = _QUOTED.sub("", path)
    if bare.count("..") > 2 or "$.." in bare[1:]:
        cause = "use '..' twice at most, and '$..' only at the start"
        raise Invalid(f"{path!r} would take too long on a large trace; {cause}")


@lru_cache(maxsize=1024)
def compiled(path: str) -> JSONPath | CompoundJSONPath:
    from jsonpath import JSONPathError

    try:
        return _environment().compile(path)
    except (JSONPathError, RecursionError, ValueError, OverflowError) as error:
        cause = getattr(error, "message", "it cannot be read")
        raise Invalid(f"{path!r} is not a JSONPath (RFC 9535) such as $.turns[-1].text: {cause}") from None


@cache
def _environment() -> JSONPathEnvironment:
    """With `match` and `search` on RE2, whose time is linear in the text whatever a user's pattern is."""
    from jsonpath import JSONPathEnvironment
    from jsonpath.function_extensions import ExpressionType, FilterFunction

    class Matches(FilterFunction):
        arg_types = (ExpressionType.VALUE, ExpressionType.VALUE)
        return_type = ExpressionType.LOGICAL

        def __init__(self, *, whole: bool) -> None:
            self._whole = whole

        def __call__(self, text: object, pattern: object) -> bool:
            return isinstance(text, str) and isinstance(pattern, str) and _matches(pattern, text, whole=self._whole)

    environment = JSONPathEnvironment(strict=True)
    environment.function_extensions |= {"match": Matches(whole=True), "search": Matches(whole=False)}
    return environment


def _matches(pattern: str, text: str, *, whole: bool) -> bool:
    """A pattern that cannot be read matches nothing, as the RFC says."""
    try:
        compiled_pattern = patterns.compiled(pattern)
    except Invalid:
        return False
    return (compiled_pattern.fullmatch if whole else compiled_pattern.search)(text) is not None
