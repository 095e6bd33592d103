"""Takes images and other files out of text. A model cannot read base64, and would be paid for trying."""

import re

MIN_LENGTH = 1_000

_BASE64 = r"[A-Za-z0-9+/_-]"
_BREAK = r"(?:(?:\\{1,8}r)?\\{1,8}n|\r?\n {0,2})"
"""Also as JSON escapes it, or as a transcript indents it."""
_LAST_LINE = rf"(?:{_BASE64}{{1,76}}+(?==)|{_BASE64}{{30,76}}+)?"
"""A short line without padding could be a word, and stays."""
_DATA_URL = re.compile(rf"data:([\w.+-]{{1,40}}/[\w.+-]{{1,80}})(?:;[\w=.-]{{1,40}}){{0,3}};base64,{_BASE64}{{100,}}=*")
_RUN = re.compile(
    rf"(?<!{_BASE64})(?:{_BASE64}{{{MIN_LENGTH},}}|(?:{_BASE64}{{64,76}}+{_BREAK}){{15,}}+{_LAST_LINE})=*"
)
_AS_MASK = bytes(bool(re.fullmatch(_BASE64, chr(code))) for code in range(256))
_SHORTEST_RUN = b"\1" * 64
_BYTES = re.compile(r"""b'(?:\\+x89PNG|\\+xff\\+xd8|GIF8|RIFF|%PDF)(?:[^'\\]++|\\++.)*+'?""")
"""Python's repr of such a file's bytes."""
_DATA_FIELD = re.compile(r'(data|bytes|base64|b64_json|image|blob)\\*": ?\\*"\Z')
_FILE_STARTS = ("iVBORw0KGg", "/9j/", "R0lGOD", "UklGR", "JVBERi")
"""How PNG, JPEG, GIF, WebP or WAV, and PDF files begin in base64."""


def without_binary(text: str) -> str:
    if len(text) < MIN_LENGTH:
        return text
    text = _BYTES.sub(lambda found: _placeholder("binary data", found[0]), text)
    if _SHORTEST_RUN not in text.encode(errors="replace").translate(_AS_MASK):  # Far quicker than the patterns.
        return text
    text = _DATA_URL.sub(lambda found: _placeholder(found[1], found[0]), text)
    return _RUN.sub(lambda found: _placeholder("binary data", found[0]) if _is_binary(found) else found[0], text)


def _is_binary(found: re.Match[str]) -> bool:
    """A gene's sequence or a long number is a run of such letters too, but uses few of them."""
    before = found.string[max(found.start() - 20, 0) : found.start()]
    start = found[0][:MIN_LENGTH]
    return len(set(start)) > 50 or start.startswith(_FILE_STARTS) or _DATA_FIELD.search(before) is not None


def _placeholder(kind: str, data: str) -> str:
    return f"[{kind} of {max(len(data) * 3 // 4000, 1):,} KB, not shown]"
