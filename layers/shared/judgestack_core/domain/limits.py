"""The limits that users meet. docs/api.md lists them."""

MB = 1_000_000
MIB = 1024 * 1024

# Lambda takes and returns 6 MB, and a binary body grows by a third in base64.
REQUEST_BYTES = 4 * MIB
RESPONSE_BYTES = 5 * MB
INFLATED_BYTES = 32 * MIB
UPLOAD_BYTES = 50 * MIB
JSON_DEPTH = 64

PROMPT_BYTES = 100 * 1024
JUDGE_BYTES = 300 * 1024
CATEGORIES = 100

TRACES_PER_REQUEST = 5_000
TRACES_PER_FILE = 100_000
TRACE_BYTES = 16 * MIB
ID_LENGTH = 256

PAGE_SIZE = 500
