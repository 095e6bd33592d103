"""Reads the slice that a request names, and refuses one that could only give an empty result."""

import re
from collections.abc import Iterable, Mapping

from judgestack_core.domain import limits
from judgestack_core.domain.traces.dimensions import (
    NONE,
    NONE_NAME,
    OTHER,
    OTHER_NAME,
    Where,
    as_value,
    code_of,
)
from judgestack_core.errors import Invalid
from judgestack_core.services.context import Context

MAX_LISTED = 30


class Slice:
    """Some dimensions' values, and the names of all the values of those dimensions that have been asked about."""

    def __init__(self, context: Context, where: Where | None = None) -> None:
        self._dimensions = context.store.dimensions
        self._names: dict[str, dict[int, str]] = {}
        self.where = dict(where or {})

    def names(self, key: str) -> dict[int, str]:
        if key not in self._names:
            self._names[key] = self._dimensions.names(key)
        return self._names[key]

    def named(self, *more_keys: str) -> dict[str, dict[int, str]]:
        return {key: self.names(key) for key in (*self.where, *more_keys)}

    def name(self, key: str, code: int) -> str | None:
        if code == NONE:
            return None
        found = self._names[key].get(code) if key in self._names else self._dimensions.name_of(key, code)
        return found or OTHER_NAME

    def written(self, where: Where | None = None) -> dict[str, str | None]:
        return {key: self.name(key, code) for key, code in (self.where if where is None else where).items()}

    def holds(self, values: Mapping[str, str] | None) -> bool:
        return all(self._has(key, code_of(key, (values or {}).get(key)), code) for key, code in self.where.items())

    def _has(self, key: str, found: int, wanted: int) -> bool:
        return found == wanted or (wanted == OTHER and found != NONE and found not in self.names(key))

    def require_value(self, field: str, key: str, written: str) -> int:
        code = code_of(key, as_value(written))
        if code in (NONE, OTHER) or code in self.names(key):
            return code
        known = sorted(self.names(key).values())
        cause = f"no judged trace has the {key} {written[:80]!r}"
        if len(known) >= limits.DIMENSION_VALUES:
            cause = f"{written[:80]!r} is not one of the {len(known):,} values of {key}; the rest count as {OTHER_NAME}"
        raise Invalid(f"{field}: {cause}; {_listing('values', [*known, NONE_NAME])}", "unknown_value")


def read(context: Context, written: str | None) -> Slice:
    chosen = Slice(context)
    chosen.where = {key: chosen.require_value("where", key, value) for key, value in pairs(context, written).items()}
    return chosen


def pairs(context: Context, written: str | None) -> dict[str, str]:
    """A gateway joins a repeated parameter with commas, and a value may hold them too. So only a key starts a pair."""
    if not written or not written.strip():
        return {}
    keys = context.store.dimensions.all_keys()
    start = "|".join(map(re.escape, sorted(keys, key=len, reverse=True)))
    before, *parts = re.split(rf"(?:\A|,)\s*(?:metadata\.)?({start}):", written)
    if before:
        if ":" not in before:
            raise Invalid(f"where: write a slice as KEY:VALUE, such as release:v2; {_listing('dimensions', keys)}")
        require_key(context, "where", before.partition(":")[0])
        raise Invalid("where: write a slice as KEY:VALUE, with no space before the colon")
    found = dict(zip(parts[::2], parts[1::2], strict=True))
    if len(found) < len(parts) // 2:
        raise Invalid("where: give each key once; to see several of its values, use group_by")
    return found


def require_key(context: Context, field: str, written: str) -> str:
    keys = context.store.dimensions.all_keys()
    key = written.strip().removeprefix("metadata.")
    if key not in keys:
        advice = "declare it with `judgestack dimensions add` or PUT /v1/dimensions"
        message = f"{field}: {key[:80]!r} is not a dimension; {advice}; {_listing('dimensions', keys)}"
        raise Invalid(message, "unknown_dimension")
    return key


def _listing(kind: str, names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - MAX_LISTED:,} more" if len(listed) > MAX_LISTED else ""
    return f"the known {kind} are {', '.join(listed[:MAX_LISTED])}{more}"
