"""Reduces a text to its letters and digits, so that a copy is found in any quoting or spacing."""

import json
import re

_ESCAPED_SPACE = re.compile(rb"\\[nrt]")
_PUNCTUATION = bytes(set(range(256)) - set(b"abcdefghijklmnopqrstuvwxyz0123456789"))


def letters_of(text: str) -> bytes:
    # Escaping first makes a character and its \u form come out alike.
    return _ESCAPED_SPACE.sub(b"", json.dumps(text).encode().lower()).translate(None, _PUNCTUATION)
