"""The tick function: runs each minute on AWS, and each second locally."""

from typing import Any

from judgestack_core import wiring
from judgestack_core.services.workers import tick


def handler(event: dict[str, Any], _context: Any) -> None:
    tick.tick(wiring.stack(), check_alerts=event.get("check_alerts", True))
