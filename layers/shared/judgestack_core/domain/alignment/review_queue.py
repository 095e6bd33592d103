"""The state of a judge's review queue."""

from judgestack_core.domain.alignment.labels import Frame
from judgestack_core.domain.base import Record


class QueueState(Record):
    frame: Frame
    runs: int
    """The judge's run count when the frame was made."""
    made_at: float
    order: list[tuple[str, str]]
    """The traces not yet drawn, each with its stratum."""
    waiting: list[str] = []
