"""Users' regular expressions, on RE2, whose time is linear in the text whatever the pattern is."""

from functools import lru_cache
from typing import Any

from judgestack_core.errors import Invalid


@lru_cache(maxsize=256)
def compiled(pattern: str) -> Any:
    import re2  # Most judges have no pattern.

    options = re2.Options()
    options.log_errors, options.never_capture = False, True  # Its log would quote the pattern.
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        advice = "patterns are in RE2's syntax, which has no lookaround and no backreferences"
        raise Invalid(f"the pattern cannot be read ({cause[:200]}); {advice}") from None
