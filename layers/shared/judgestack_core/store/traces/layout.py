"""Where the items of a trace are, and what they hold.

A trace's partition holds its head and first piece in one item, so that a whole trace costs one write. Each later
piece is an item of its own. An item is three lines: a header, the piece's digest, and the piece, which is left out
when it is large enough to be a blob. `pieces.py` says how a large one is packed.
"""

from functools import lru_cache

from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.traces.trace import Head, trace_in
from judgestack_core.ports.table import Item, Key, Put, Table
from judgestack_core.store.documents import pack, parse, to_json
from judgestack_core.store.timeline import Timeline

PIECE_PREFIX = "piece#"


@lru_cache(maxsize=16_384)
def trace_key(trace_id: str) -> str:
    """A trace's id can be any text; its key is short and safe in a path."""
    return digest(trace_id)


def head_of(item: Item) -> Head:
    return parse(item, lambda data: Head.model_validate_json(data.partition(b"\n")[0]))


class Layout:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._workspace_id = workspace_id
        self.traces = Timeline(table, f"{workspace_id}#traces")
        self.sessions = Timeline(table, f"{workspace_id}#sessions")

    def partition(self, trace_id: str) -> str:
        return self.partition_of_key(trace_key(trace_in(trace_id)))

    def partition_of_key(self, key: str) -> str:
        return f"{self._workspace_id}#trace#{key}"

    def folder(self, trace_id: str) -> str:
        return f"traces/{self._workspace_id}/{trace_key(trace_in(trace_id))}"

    def head_key(self, trace_id: str) -> Key:
        return (self.partition(trace_id), "head")

    def index_key(self, trace_id: str) -> Key:
        return (self.partition(trace_id), "chunks")

    def piece_key(self, trace_id: str, piece_digest: str) -> Key:
        return (self.partition(trace_id), PIECE_PREFIX + piece_digest)

    def put_head(self, head: Head, first: bytes, revision: int) -> Put:
        key = trace_key(head.id)
        entry = (self.sessions if head.is_session else self.traces).entry(head.timestamp, key)
        return Put((self.partition_of_key(key), "head"), pack(b"%s\n%s" % (to_json(head), first)), revision, entry)
