"""Stores the pieces of traces as they arrive."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from judgestack_core.domain import limits
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.traces.trace import Arrival, Head
from judgestack_core.errors import Conflict, JudgestackError, TooLarge
from judgestack_core.ports.blobs import Blobs
from judgestack_core.ports.table import ABSENT, Item, Key, Put, Table
from judgestack_core.store.documents import pack, to_json, transact_groups, unpack, until_written
from judgestack_core.store.traces.layout import Layout
from judgestack_core.store.traces.pieces import pack_piece

BLOB_ABOVE = 64 * 1024
PACK_ALL_ABOVE = 1_000_000
"""The size of a trace from which its small pieces are packed too."""
NEVER_PACK_BELOW = 4 * 1024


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


class Writer:
    def __init__(self, table: Table, blobs: Blobs, layout: Layout) -> None:
        self._table, self._blobs, self._layout = table, blobs, layout

    def add(self, arrivals: Sequence[Arrival], now: float, call_mark: str, max_size: int) -> dict[int, JudgestackError]:
        """Stores each piece once, and returns the refusals by position. `max_size` counts every repeat of history."""
        refused: dict[int, JudgestackError] = {}
        incoming = [_prepare(position, arrival, now, call_mark) for position, arrival in enumerate(arrivals)]
        # Most traces are new, so they are written without being read first.
        firsts = [each for each in {each.head.id: each for each in reversed(incoming)}.values() if not each.is_large]
        created = self._table.write_each(
            [self._layout.put_head(each.head, _lines(each.digest, each.data), ABSENT) for each in firsts]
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
            keys = [
                key
                for each in incoming
                for key in (self._layout.head_key(each.head.id), self._layout.piece_key(each.head.id, each.digest))
            ]
            keys += [self._layout.index_key(each.head.id) for each in incoming if len(each.data) > NEVER_PACK_BELOW]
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
        item = items.get(self._layout.head_key(new.head.id))
        header, _, first = unpack(item).partition(b"\n") if item else (b"", b"", b"")
        old = Head.model_validate_json(header) if item else None
        if old and old.removed:
            self._blobs.delete_folder(self._layout.folder(old.id))  # An earlier attempt may have raced the deletion.
            raise Conflict(f"the trace has been {old.removed}, and its id cannot be used again", "trace_deleted")
        if first.startswith(new.digest.encode()) or self._layout.piece_key(new.head.id, new.digest) in items:
            return []
        head = _extended(old, new) if old else new.head.model_copy()
        data, writes = self._pack(head, new, items.get(self._layout.index_key(head.id)), max_size)
        if len(data) > BLOB_ABOVE:
            self._blobs.put(f"{self._layout.folder(head.id)}/{new.digest}", zlib.compress(data, 1))
            data = b""
        if not item:
            return [self._layout.put_head(head, _lines(new.digest, data), ABSENT), *writes]
        piece = Put(
            self._layout.piece_key(new.head.id, new.digest),
            pack(b"%d\n%s" % (head.revision, _lines(new.digest, data))),
            ABSENT,
        )
        return [self._layout.put_head(head, first, item.revision), piece, *writes]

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
            data, writes = packed.data, [Put(self._layout.index_key(head.id), packed.known)]
        if head.size - (head.repeated or 0) > limits.TRACE_BYTES:
            raise TooLarge("the trace has more than the limit of 16 MB of distinct text", "trace_too_large")
        return data, writes


def _lines(piece_digest: str, data: bytes) -> bytes:
    return b"%s\n%s" % (piece_digest.encode(), data)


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
