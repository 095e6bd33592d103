"""Traces, stored as they arrive.

A trace's partition holds its head and first piece in one item, so that a whole trace costs one write. Each later
piece is an item of its own. An item is three lines: a header, the piece's digest, and the piece, which is left out
when it is large enough to be a blob. `pieces.py` says how a large one is packed.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Literal

from judgestack_core.domain import limits
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.paging import Page, Window
from judgestack_core.domain.traces import session
from judgestack_core.domain.traces.span_views import view_of
from judgestack_core.domain.traces.trace import Arrival, Head, Piece, Trace, assemble, span_in, trace_in
from judgestack_core.errors import Conflict, JudgestackError, TooLarge
from judgestack_core.ports.blobs import Blobs
from judgestack_core.ports.table import ABSENT, Add, Delete, Item, Key, Put, Table, starting_with
from judgestack_core.store.documents import pack, parse, readable, to_json, transact_groups, unpack, until_written
from judgestack_core.store.timeline import Timeline, unlisted
from judgestack_core.store.traces.pieces import Chunks, pack_piece, unpack_piece
from judgestack_core.store.traces.recent import RecentTraces

BLOB_ABOVE = 64 * 1024
PACK_ALL_ABOVE = 1_000_000
"""The size of a trace from which its small pieces are packed too."""
NEVER_PACK_BELOW = 4 * 1024
PART_BYTES = 16_000_000
PIECE_PREFIX = "piece#"


@lru_cache(maxsize=16_384)
def trace_key(trace_id: str) -> str:
    """A trace's id can be any text; its key is short and safe in a path."""
    return digest(trace_id)


@dataclass(slots=True)
class _Incoming:
    position: int
    head: Head
    digest: str
    data: bytes
    dated: bool
    is_refusal: bool

    @property
    def is_large(self) -> bool:
        return len(self.data) > BLOB_ABOVE


class Traces:
    def __init__(self, table: Table, blobs: Blobs, recent: RecentTraces, workspace_id: str) -> None:
        self._recent = recent
        self._table, self._blobs, self._workspace_id = table, blobs, workspace_id
        self._deletions: Key = (f"{workspace_id}#counts", "deletions")
        self._traces = Timeline(table, f"{workspace_id}#traces")
        self._sessions = Timeline(table, f"{workspace_id}#sessions")

    def partition(self, trace_id: str) -> str:
        return self.partition_of_key(trace_key(trace_in(trace_id)))

    def partition_of_key(self, key: str) -> str:
        return f"{self._workspace_id}#trace#{key}"

    def _folder(self, trace_id: str) -> str:
        return f"traces/{self._workspace_id}/{trace_key(trace_in(trace_id))}"

    def add(self, arrivals: Sequence[Arrival], now: float, call_mark: str, max_size: int) -> dict[int, JudgestackError]:
        """Stores each piece once, and returns the refusals by position. `max_size` counts every repeat of history."""
        refused: dict[int, JudgestackError] = {}
        incoming = [_prepare(position, arrival, now, call_mark) for position, arrival in enumerate(arrivals)]
        # Most traces are new, so they are written without being read first.
        firsts = [each for each in {each.head.id: each for each in reversed(incoming)}.values() if not each.is_large]
        created = self._table.write_each(
            [self._put_head(each.head, _lines(each.digest, each.data), ABSENT) for each in firsts]
        )
        done = {each.position for each, written in zip(firsts, created, strict=True) if written}
        later = [each for each in incoming if each.position not in done]
        while later:
            turn = {each.head.id: each for each in reversed(later)}
            refused |= self._append(list(turn.values()), max_size)
            later = [each for each in later if turn[each.head.id] is not each]
        return refused

    def _append(self, incoming: list[_Incoming], max_size: int) -> dict[int, JudgestackError]:
        refused: dict[int, JudgestackError] = {}

        def attempt() -> None:
            keys = [key for each in incoming for key in (self._head_key(each.head.id), self._piece_key(each))]
            keys += [self._index_key(each.head.id) for each in incoming if len(each.data) > NEVER_PACK_BELOW]
            items = self._table.get_many(keys)
            groups = []
            for each in incoming:
                try:
                    groups.append(self._plan(each, items, max_size))
                except (Conflict, TooLarge) as error:
                    refused[each.position] = error
            transact_groups(self._table, groups)

        until_written(attempt)
        return refused

    def _plan(self, new: _Incoming, items: dict[Key, Item], max_size: int) -> list[Put]:
        item = items.get(self._head_key(new.head.id))
        header, _, first = unpack(item).partition(b"\n") if item else (b"", b"", b"")
        old = Head.model_validate_json(header) if item else None
        if old and old.removed:
            self._blobs.delete_folder(self._folder(old.id))  # An earlier attempt may have raced the deletion.
            raise Conflict(f"the trace has been {old.removed}, and its id cannot be used again", "trace_deleted")
        if first.startswith(new.digest.encode()) or self._piece_key(new) in items:
            return []
        head = _extended(old, new) if old else new.head.model_copy()
        data, writes = self._pack(head, new, items.get(self._index_key(head.id)), max_size)
        if len(data) > BLOB_ABOVE:
            self._blobs.put(f"{self._folder(head.id)}/{new.digest}", zlib.compress(data, 1))
            data = b""
        if not item:
            return [self._put_head(head, _lines(new.digest, data), ABSENT), *writes]
        piece = Put(self._piece_key(new), pack(b"%d\n%s" % (head.revision, _lines(new.digest, data))), ABSENT)
        return [self._put_head(head, first, item.revision), piece, *writes]

    def _pack(self, head: Head, new: _Incoming, index: Item | None, max_size: int) -> tuple[bytes, list[Put]]:
        """What to store for the piece, and the write of the index. Notes in `head` how much of it was a repeat."""
        # A session's size is that of its traces, which are counted when it is read.
        if head.is_session or new.is_refusal:
            return new.data, []
        if head.size > max_size:
            message = f"the trace is larger than the limit of {max_size // limits.MB} MB with its history repeated"
            raise TooLarge(message, "trace_too_large")
        data, writes = new.data, []
        if new.is_large or (head.size > PACK_ALL_ABOVE and len(data) > NEVER_PACK_BELOW):
            packed = pack_piece(data, index.body if index else b"")
            head.repeated = max((head.repeated or 0) + len(data) - packed.new_bytes, 0)
            data, writes = packed.data, [Put(self._index_key(head.id), packed.known)]
        if head.size - (head.repeated or 0) > limits.TRACE_BYTES:
            raise TooLarge("the trace has more than the limit of 16 MB of distinct text", "trace_too_large")
        return data, writes

    def heads(self, trace_ids: Iterable[str]) -> dict[str, Head]:
        """Includes the heads that removed traces leave behind. A span has its trace's."""
        keys = {trace_id: self._head_key(trace_id) for trace_id in trace_ids}
        heads = dict(readable(self._table.get_many(keys.values()).values(), lambda item: (item.key, head_of(item))))
        return {trace_id: heads[key] for trace_id, key in keys.items() if key in heads}

    def still_stored(self, trace_ids: Iterable[str]) -> set[str]:
        return {trace_id for trace_id, head in self.heads(trace_ids).items() if not head.removed}

    def load(self, trace_ids: Iterable[str]) -> dict[str, Trace]:
        """Leaves out traces that are unknown or removed."""
        return {trace_id: trace for part in self.load_in_parts(trace_ids) for trace_id, trace in part.items()}

    def member_ids(self, session_id: str) -> set[str]:
        """The ids of every trace that has joined a session, deleted ones included."""
        key = self._head_key(session_id)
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
        items = self._table.get_many(map(self._head_key, spans))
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

        timeline = self._sessions if sessions else self._traces
        if among is None:
            return timeline.page(window, read)
        return timeline.page_among(self._table.get_many(map(self._head_key, among)).values(), window, read)

    def partitions(self) -> Iterator[str]:
        """Those of all traces, newest first."""
        return (partition for partition, _ in self._traces.walk())

    def heads_in(self, partitions: Sequence[str]) -> dict[str, Head]:
        """By partition, in the order given, and without those of removed traces."""
        items = self._table.get_many((each, "head") for each in partitions)
        heads = dict(readable(items.values(), lambda item: (item.key[0], head_of(item))))
        return {each: heads[each] for each in partitions if each in heads and not heads[each].removed}

    def page_of_heads(self, window: Window, *, sessions: bool = False) -> Page[Head]:
        timeline = self._sessions if sessions else self._traces
        return timeline.page(window, lambda item: None if (head := head_of(item)).removed else head)

    def count(self, since: float | None, until: float | None, *, sessions: bool) -> int:
        return (self._sessions if sessions else self._traces).count(since, until)

    def write_tombstone(self, old: Head, cause: Literal["deleted", "expired"]) -> None:
        """Replaces the head with a marker that holds no text and turns away later pieces."""
        head = Head.blank(old.id)
        head.removed, head.session_id = cause, old.session_id
        head.user_key = old.owner_key
        while True:
            item = self._table.get_many([self._head_key(head.id)]).get(self._head_key(head.id))
            marker = Put(self._head_key(head.id), to_json(head) + b"\n", item.revision if item else ABSENT)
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

        items = self._table.get_many({self._head_key(trace_id) for trace_id in trace_ids})
        return {trace_id: user_id for trace_id, user_id in readable(items.values(), read) if user_id}

    def assign_owner(self, trace_id: str, *, user_key: str | None = None, user_id: str | None = None) -> None:
        def attempt() -> None:
            for item in self._table.get_many([self._head_key(trace_id)]).values():
                head = head_of(item)
                if not head.removed:
                    head.user_key, head.user_id = user_key or head.user_key, user_id or head.user_id
                    self._table.transact([self._put_head(head, unpack(item).partition(b"\n")[2], item.revision)])

        until_written(attempt)

    def purge(self, trace_id: str, *, keep_head: bool = True) -> None:
        """Deletes everything in a trace's partition, but for the tombstone."""
        items = self._table.query(self.partition(trace_id))
        self._table.write_each([Delete(item.key) for item in items if item.key[1] != "head" or not keep_head])
        self._blobs.delete_folder(self._folder(trace_id))

    def blob_of(self, item: Item) -> str | None:
        """The key of the blob that holds this item's piece, if it has one."""
        if item.key[1] != "head" and not item.key[1].startswith(PIECE_PREFIX):
            return None
        piece_digest, _, data = parse(item, bytes).partition(b"\n")[2].partition(b"\n")
        folder = f"traces/{self._workspace_id}/{item.key[0].rpartition('#')[2]}"
        return f"{folder}/{piece_digest.decode()}" if piece_digest and not data else None

    def offer_download(self, trace_id: str, data: bytes) -> str:
        """Keeps a copy that is deleted with the trace, and returns a short-lived link to it."""
        key = f"{self._folder(trace_id)}/view.json"
        self._blobs.put(key, data)
        return self._blobs.download_url(key)

    def delete_session_download(self, session_id: str) -> None:
        """A session has no other blob, since its pieces are only lists of ids."""
        self._blobs.delete_folder(self._folder(session_id))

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
        items = self._table.get_many({self._head_key(trace_id) for trace_id in trace_ids})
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
        blob = self._blobs.get(f"{self._folder(trace_id)}/{piece_digest.decode()}")
        return blob and zlib.decompress(blob)

    def _head_key(self, trace_id: str) -> Key:
        return (self.partition(trace_id), "head")

    def _index_key(self, trace_id: str) -> Key:
        return (self.partition(trace_id), "chunks")

    def _piece_key(self, incoming: _Incoming) -> Key:
        return (self.partition(incoming.head.id), PIECE_PREFIX + incoming.digest)

    def _put_head(self, head: Head, first: bytes, revision: int) -> Put:
        key = trace_key(head.id)
        entry = (self._sessions if head.is_session else self._traces).entry(head.timestamp, key)
        return Put((self.partition_of_key(key), "head"), pack(b"%s\n%s" % (to_json(head), first)), revision, entry)


def _lines(piece_digest: str, data: bytes) -> bytes:
    return b"%s\n%s" % (piece_digest.encode(), data)


def _member_ids(pieces: Iterable[Piece]) -> set[str]:
    return {trace_id for piece in pieces for trace_id, _ in piece.members or ()}


def head_of(item: Item) -> Head:
    return parse(item, lambda data: Head.model_validate_json(data.partition(b"\n")[0]))


def _prepare(position: int, arrival: Arrival, now: float, call_mark: str) -> _Incoming:
    piece = arrival.piece
    data = to_json(piece)
    # A few microseconds apart, so that undated traces keep the order in which they were sent.
    received_at = now + position / 250_000
    head = Head(
        id=arrival.trace_id,
        source=arrival.source,
        timestamp=received_at if piece.timestamp is None else piece.timestamp,
        received_at=received_at,
        updated_at=now,
        size=len(data) + arrival.weight,
        ended=piece.ends,
        own_call=call_mark.encode() in data or None,
        user_id=piece.user_id,
        session_id=piece.session_id,
        filename=arrival.filename,
    )
    return _Incoming(position, head, digest(data), data, piece.timestamp is not None, bool(piece.refused))


def _extended(old: Head, incoming: _Incoming) -> Head:
    new = incoming.head
    # A session is dated by its latest trace, and a trace by its earliest piece.
    choose = max if old.is_session else min
    timestamp = choose(old.timestamp, new.timestamp) if incoming.dated else old.timestamp
    return old.model_copy(
        update={
            "timestamp": timestamp,
            "updated_at": max(old.updated_at, new.updated_at),
            "revision": old.revision + 1,
            "size": old.size + new.size,
            "ended": old.ended or new.ended,
            "own_call": old.own_call or new.own_call,
            "user_id": old.user_id or new.user_id,
            "session_id": old.session_id or new.session_id,
        }
    )
