"""Reads, lists and removes stored traces."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal

from judgestack_core.domain import limits
from judgestack_core.domain.paging import Page, Window
from judgestack_core.domain.traces import session
from judgestack_core.domain.traces.span_views import view_of
from judgestack_core.domain.traces.trace import Arrival, Head, Piece, Trace, assemble, span_in, trace_in
from judgestack_core.errors import JudgestackError
from judgestack_core.ports.blobs import Blobs
from judgestack_core.ports.table import ABSENT, Add, Delete, Item, Key, Put, Table, starting_with
from judgestack_core.store.documents import parse, readable, to_json, unpack, until_written
from judgestack_core.store.timeline import unlisted
from judgestack_core.store.traces.layout import PIECE_PREFIX, Layout, head_of
from judgestack_core.store.traces.pieces import Chunks, unpack_piece
from judgestack_core.store.traces.recent import RecentTraces
from judgestack_core.store.traces.writer import Writer

PART_BYTES = 16_000_000


class Traces:
    def __init__(self, table: Table, blobs: Blobs, recent: RecentTraces, workspace_id: str) -> None:
        self._recent = recent
        self._table, self._blobs, self._workspace_id = table, blobs, workspace_id
        self._deletions: Key = (f"{workspace_id}#counts", "deletions")
        self._layout = Layout(table, workspace_id)

    def partition(self, trace_id: str) -> str:
        return self._layout.partition(trace_id)

    def partition_of_key(self, key: str) -> str:
        return self._layout.partition_of_key(key)

    def add(self, arrivals: Sequence[Arrival], now: float, call_mark: str, max_size: int) -> dict[int, JudgestackError]:
        return Writer(self._table, self._blobs, self._layout).add(arrivals, now, call_mark, max_size)

    def heads(self, trace_ids: Iterable[str]) -> dict[str, Head]:
        """Includes the heads that removed traces leave behind. A span has its trace's."""
        keys = {trace_id: self._layout.head_key(trace_id) for trace_id in trace_ids}
        heads = dict(readable(self._table.get_many(keys.values()).values(), lambda item: (item.key, head_of(item))))
        return {trace_id: heads[key] for trace_id, key in keys.items() if key in heads}

    def still_stored(self, trace_ids: Iterable[str]) -> set[str]:
        return {trace_id for trace_id, head in self.heads(trace_ids).items() if not head.removed}

    def load(self, trace_ids: Iterable[str]) -> dict[str, Trace]:
        """Leaves out traces that are unknown or removed."""
        return {trace_id: trace for part in self.load_in_parts(trace_ids) for trace_id, trace in part.items()}

    def member_ids(self, session_id: str) -> set[str]:
        """The ids of every trace that has joined a session, deleted ones included."""
        key = self._layout.head_key(session_id)
        item = self._table.get_many([key]).get(key)
        if item is None:
            return set()
        return _member_ids(self._pieces(head_of(item), unpack(item).partition(b"\n")[2]) or ())

    def load_in_parts(
        self, trace_ids: Iterable[str], wanted: Callable[[Head], bool] | None = None
    ) -> Iterator[dict[str, Trace]]:
        """Like `load`, with no more than about `PART_BYTES` of text in memory at a time."""
        part: dict[str, Trace] = {}
        size = 0
        spans: dict[str, list[str | None]] = defaultdict(list)
        for trace_id in trace_ids:
            spans[trace_in(trace_id)].append(span_in(trace_id))
        items = self._table.get_many(map(self._layout.head_key, spans))
        for trace in readable(items.values(), partial(self._assemble, wanted=wanted)):
            if trace:
                views = (view_of(trace, span_id) if span_id else trace for span_id in spans[trace.head.id])
                part |= {each.head.id: each for each in views if each}
                size += trace.head.size
            if size > PART_BYTES:
                yield part
                part, size = {}, 0
        if part:
            yield part

    def page[T](
        self,
        window: Window,
        summarize: Callable[[Trace], T | None],
        *,
        sessions: bool = False,
        among: Iterable[str] | None = None,
    ) -> Page[T]:
        """Only what `summarize` makes of each trace is kept in memory. It gives None to leave one out."""

        def read(item: Item) -> T | None:
            trace = self._assemble(item)
            return summarize(trace) if trace else None

        timeline = self._layout.sessions if sessions else self._layout.traces
        if among is None:
            return timeline.page(window, read)
        return timeline.page_among(self._table.get_many(map(self._layout.head_key, among)).values(), window, read)

    def partitions(self) -> Iterator[str]:
        """Those of all traces, newest first."""
        return (partition for partition, _ in self._layout.traces.walk())

    def heads_in(self, partitions: Sequence[str]) -> dict[str, Head]:
        """By partition, in the order given, and without those of removed traces."""
        items = self._table.get_many((each, "head") for each in partitions)
        heads = dict(readable(items.values(), lambda item: (item.key[0], head_of(item))))
        return {each: heads[each] for each in partitions if each in heads and not heads[each].removed}

    def page_of_heads(self, window: Window, *, sessions: bool = False) -> Page[Head]:
        timeline = self._layout.sessions if sessions else self._layout.traces
        return timeline.page(window, lambda item: None if (head := head_of(item)).removed else head)

    def count(self, since: float | None, until: float | None, *, sessions: bool) -> int:
        return (self._layout.sessions if sessions else self._layout.traces).count(since, until)

    def write_tombstone(self, old: Head, cause: Literal["deleted", "expired"]) -> None:
        """Replaces the head with a marker that holds no text and turns away later pieces."""
        head = Head.blank(old.id)
        head.removed, head.session_id = cause, old.session_id
        head.user_key = old.owner_key
        while True:
            item = self._table.get_many([self._layout.head_key(head.id)]).get(self._layout.head_key(head.id))
            marker = Put(self._layout.head_key(head.id), to_json(head) + b"\n", item.revision if item else ABSENT)
            marker.index = unlisted(self._workspace_id, marker.key)
            if all(self._table.write_each([marker])):
                return

    def note_deletion(self) -> None:
        until_written(lambda: self._table.transact([Add(self._deletions, {"deletions": 1})]))

    def deletions(self) -> int:
        """Rises whenever someone deletes traces."""
        return sum(item.counters["deletions"] for item in self._table.get_many([self._deletions]).values())

    def find_users(self, trace_ids: Iterable[str]) -> dict[str, str]:
        """The user that each trace's pieces name, read afresh."""

        def read(item: Item) -> tuple[str, str | None]:
            head, first = head_of(item), unpack(item).partition(b"\n")[2]
            pieces = None if head.removed else parse(item, lambda _: self._pieces(head, first))
            return head.id, next((piece.user_id for piece in pieces or () if piece.user_id), None)

        items = self._table.get_many({self._layout.head_key(trace_id) for trace_id in trace_ids})
        return {trace_id: user_id for trace_id, user_id in readable(items.values(), read) if user_id}

    def assign_owner(self, trace_id: str, *, user_key: str | None = None, user_id: str | None = None) -> None:
        def attempt() -> None:
            for item in self._table.get_many([self._layout.head_key(trace_id)]).values():
                head = head_of(item)
                if not head.removed:
                    head.user_key, head.user_id = user_key or head.user_key, user_id or head.user_id
                    self._table.transact([self._layout.put_head(head, unpack(item).partition(b"\n")[2], item.revision)])

        until_written(attempt)

    def purge(self, trace_id: str, *, keep_head: bool = True) -> None:
        """Deletes everything in a trace's partition, but for the tombstone."""
        items = self._table.query(self.partition(trace_id))
        self._table.write_each([Delete(item.key) for item in items if item.key[1] != "head" or not keep_head])
        self._blobs.delete_folder(self._layout.folder(trace_id))

    def blob_of(self, item: Item) -> str | None:
        """The key of the blob that holds this item's piece, if it has one."""
        if item.key[1] != "head" and not item.key[1].startswith(PIECE_PREFIX):
            return None
        piece_digest, _, data = parse(item, bytes).partition(b"\n")[2].partition(b"\n")
        folder = f"traces/{self._workspace_id}/{item.key[0].rpartition('#')[2]}"
        return f"{folder}/{piece_digest.decode()}" if piece_digest and not data else None

    def offer_download(self, trace_id: str, data: bytes) -> str:
        """Keeps a copy that is deleted with the trace, and returns a short-lived link to it."""
        key = f"{self._layout.folder(trace_id)}/view.json"
        self._blobs.put(key, data)
        return self._blobs.download_url(key)

    def delete_session_download(self, session_id: str) -> None:
        """A session has no other blob, since its pieces are only lists of ids."""
        self._blobs.delete_folder(self._layout.folder(session_id))

    def _assemble(self, item: Item, wanted: Callable[[Head], bool] | None = None) -> Trace | None:
        if trace := self._recent.find(item):
            return trace if wanted is None or wanted(trace.head) else None
        return parse(item, partial(self._read_trace, item, wanted))

    def _read_trace(self, item: Item, wanted: Callable[[Head], bool] | None, data: bytes) -> Trace | None:
        header, _, first = data.partition(b"\n")
        head = Head.model_validate_json(header)
        if head.removed or (wanted and not wanted(head)):
            return None
        if head.is_session:  # Its turns can change while its own item stays the same.
            return self._join(head, first)
        return self._recent.share(item, head.size, partial(self._join, head, first))

    def _join(self, head: Head, first: bytes) -> Trace | None:
        pieces = self._pieces(head, first)
        if pieces is None:
            return None
        trace = assemble(head, pieces)
        if head.is_session and head.size > limits.SESSION_BYTES_AS_SENT:
            trace.is_partial = True
        elif head.is_session:
            session.join(trace, self._in_order(_member_ids(pieces)))
        return trace

    def _in_order(self, trace_ids: Iterable[str]) -> Iterator[Trace]:
        """Oldest first, and each read only when it is asked for."""
        items = self._table.get_many({self._layout.head_key(trace_id) for trace_id in trace_ids})
        dated = dict(readable(items.values(), lambda item: (item.key, head_of(item))))
        keys = sorted(dated, key=lambda key: (dated[key].timestamp, dated[key].received_at))
        return filter(None, readable((items[key] for key in keys), self._assemble))

    def _pieces(self, head: Head, first: bytes) -> list[Piece] | None:
        """In their order of arrival. None if the trace is being deleted."""
        stored = self._stored_pieces(head, first)
        if len(stored) < head.revision:
            return None
        known: Chunks = {}
        return [Piece.model_validate_json(unpack_piece(each, known)) for each in stored]

    def _stored_pieces(self, head: Head, first: bytes) -> list[bytes]:
        listed = [first]
        if head.revision > 1:
            items = self._table.query(self.partition(head.id), starting_with(PIECE_PREFIX))
            later = sorted((unpack(each).partition(b"\n") for each in items), key=lambda each: int(each[0]))
            listed += [lines for order, _, lines in later if int(order) <= head.revision]
        return [data for lines in listed if (data := self._data_of(head.id, lines))]

    def _data_of(self, trace_id: str, lines: bytes) -> bytes | None:
        piece_digest, _, data = lines.partition(b"\n")
        if data:
            return data
        blob = self._blobs.get(f"{self._layout.folder(trace_id)}/{piece_digest.decode()}")
        return blob and zlib.decompress(blob)


def _member_ids(pieces: Iterable[Piece]) -> set[str]:
    return {trace_id for piece in pieces for trace_id, _ in piece.members or ()}
