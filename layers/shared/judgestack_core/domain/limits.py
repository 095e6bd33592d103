"""The limits that users meet. docs/api.md lists them."""

from typing import NamedTuple

MB = 1_000_000
MIB = 1024 * 1024


class Intake(NamedTuple):
    """How much ingest takes. Sizes are in bytes."""

    request: int
    inflated: int
    trace_as_sent: int
    """With every repeat of its history. All of that is in memory while the trace is read."""
    otlp_traces: int
    """A count. A collector's batch has 8,192 spans by default."""


# Lambda takes and returns 6 MB, and a binary body grows by a third in base64.
REQUEST_BYTES = 4 * MIB
RESPONSE_BYTES = 5 * MB
INFLATED_BYTES = 32 * MIB
ON_AWS = Intake(REQUEST_BYTES, INFLATED_BYTES, 96 * MB, 5_000)
ON_ONE_MACHINE = Intake(64 * MIB, 64 * MIB, 512 * MB, 20_000)
UPLOAD_BYTES = 50 * MIB
JSON_DEPTH = 64
JSON_VALUES = 1_500_000
EMPTY_RECORDS = 200_000

PROMPT_BYTES = 100 * 1024
RENDERED_CHARACTERS = 16 * MIB
JUDGE_BYTES = 300 * 1024
CATEGORIES = 100

TRACES_PER_REQUEST = 5_000
TRACES_PER_FILE = 100_000
TRACE_BYTES = 16 * MIB
SESSION_BYTES_AS_SENT = 2_000 * MB
ID_LENGTH = 256

SPANS_JUDGED = 200
DIMENSIONS = 8
DIMENSION_VALUES = 1_000
DIMENSION_VALUE_LENGTH = 200

PAGE_SIZE = 500
