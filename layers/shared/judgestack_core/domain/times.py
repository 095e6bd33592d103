"""Moments and durations. A moment is seconds since the epoch; every calendar is UTC."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, WithJsonSchema

MINUTE, HOUR, DAY = 60, 3600, 86400
_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
CLOCK_SKEW = MINUTE
"""How far ahead of ours a sender's clock may be."""
END_OF_TIME = 9_999_999_999
"""In the year 2286: the last moment whose sort key has ten digits."""


def parse_moment(value: Any) -> float:
    """Reads ISO 8601 (UTC if it has no offset), or an epoch number in s, ms, µs or ns."""
    if isinstance(value, str):
        text = value.strip()
        value = float(text) if re.fullmatch(r"\d{9,20}(\.\d+)?", text) else _parse_iso(text)
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        for _ in range(3):
            value = value / 1000 if 1e11 < value < 1e20 else value
    else:
        raise ValueError("expected a time in ISO 8601, such as 2030-03-01T09:30:00Z, or an epoch number")
    if not 0 <= value <= END_OF_TIME:
        raise ValueError("the time must be between the years 1970 and 2286")
    return float(value)


def _parse_iso(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text.upper().removesuffix(" UTC"))
    except ValueError:
        raise ValueError(f"{text[:40]!r} is not a time in ISO 8601, such as 2030-03-01T09:30:00Z") from None


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def sortable(moment: float) -> str:
    return f"{moment:017.6f}"


def parse_duration(text: str) -> int:
    match = re.fullmatch(r"(?:last_)?(\d{1,5}) ?([smhdw])", text.strip().lower())
    if not match or not int(match[1]):
        raise ValueError(f"{text[:40]!r} is not a duration such as 15m, 24h or 30d")
    return int(match[1]) * _UNITS[match[2]]


Moment = Annotated[
    float,
    BeforeValidator(parse_moment),
    PlainSerializer(iso, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
"""Epoch seconds in Python, ISO 8601 in JSON."""
