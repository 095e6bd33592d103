"""Files of traces on their way in."""

from judgestack_core.domain.base import Record


class UploadsOfName(Record):
    """The uploads under one file name. They are kept by name because the client's last step gives nothing else."""

    pending: list[str] = []
    finished: str | None = None
