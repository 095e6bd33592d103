"""Evaluations, in their trace's partition. Each change commits together with its effect on the tallies."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

from judgestack_core.domain.evaluation.evaluation import TRACE_DELETED, Evaluation
from judgestack_core.domain.evaluation.verdict import Receipt
from judgestack_core.domain.identifiers import digest, unique_suffix
from judgestack_core.domain.paging import Page, Window
from judgestack_core.domain.traces.trace import span_in, trace_in
from judgestack_core.ports.table import (
    ABSENT,
    MAX_TRANSACTION_WRITES,
    Delete,
    Item,
    Key,
    Put,
    Table,
    WriteConflict,
    starting_with,
)
from judgestack_core.store.documents import Stored, decode, decode_each, pack, to_json, until_written
from judgestack_core.store.feed import Entry, Feed
from judgestack_core.store.slices.dimensions import Dimensions
from judgestack_core.store.slices.segments import Slices
from judgestack_core.store.spending import alike
from judgestack_core.store.spending.in_flight import CallInFlight
from judgestack_core.store.tallies import RESOLUTIONS, TallyChange
from judgestack_core.store.timeline import SHARDS, Timeline
from judgestack_core.store.traces.layout import trace_key
from judgestack_core.store.traces.repository import Traces

PREFIX, EXPERIMENT_PREFIX = "evaluation#", "trial#"
_MAX_WRITES_FOR_ONE = 3 + 3 * len(RESOLUTIONS)
"""The row, the copy that it leaves, a call in flight, and the buckets of the old row, the copy and the new row."""

Rows = dict[str, Stored[Evaluation]]
Decide = Callable[[str, Evaluation | None], Evaluation | None]


class Evaluations:
    PARTS = SHARDS

    def __init__(
        self, table: Table, traces: Traces, slices: Slices, dimensions: Dimensions, feed: Feed, workspace_id: str
    ) -> None:
        self._slices, self._dimensions, self._feed = slices, dimensions, feed
        self._table, self._traces, self._workspace_id = table, traces, workspace_id

    def new_id(self, trace_id: str | None) -> str:
        """A verdict's id starts with the key of the partition that holds it, so it needs no index."""
        return f"vdt_{trace_key(trace_in(trace_id)) if trace_id else os.urandom(12).hex()}{unique_suffix()}"

    def read(self, judge_id: str, trace_ids: Iterable[str]) -> Rows:
        """The one row that each trace has for this judge's live scoring."""
        return self._read(judge_id, trace_ids)[0]

    def live(self, judge_id: str, trace_ids: Iterable[str]) -> dict[str, Evaluation]:
        return {trace_id: row.value for trace_id, row in self.read(judge_id, trace_ids).items()}

    def _read(self, judge_id: str, trace_ids: Iterable[str]) -> tuple[Rows, set[str]]:
        """The rows, and the ids of the traces whose rows are damaged."""
        keys = {self._live_key(judge_id, trace_id): trace_id for trace_id in trace_ids}
        items = self._table.get_many(keys)
        rows = decode_each(Evaluation, items.values())
        return {keys[key]: row for key, row in rows.items()}, {keys[key] for key in items.keys() - rows.keys()}

    def of_trace(self, trace_id: str, judge_id: str = "") -> list[Evaluation]:
        items = self._table.query(self._traces.partition(trace_id), starting_with(PREFIX + judge_id))
        rows = [row.value for row in decode_each(Evaluation, items).values()]
        return [row for row in rows if row.trace_id == trace_id] if span_in(trace_id) else rows

    def by_id(self, verdict_id: str) -> Evaluation | None:
        items = self._table.query(self._partition_of(verdict_id), starting_with(PREFIX))
        return next((row.value for row in decode_each(Evaluation, items).values() if row.value.id == verdict_id), None)

    def page(
        self, judge_id: str, window: Window, keep: Callable[[Evaluation], bool], part: int | None = None
    ) -> Page[Evaluation]:
        """The list falls at random into `PARTS` parts, and `part` chooses one."""

        def read(item: Item) -> Evaluation | None:
            row = decode(Evaluation, item).value
            return row if row.id and keep(row) else None

        return self._timeline(judge_id).page(window, read, part)

    def partitions(self, judge_id: str) -> Iterator[str]:
        """Those of the traces on which the judge has a verdict or a failure."""
        return (partition for partition, _ in self._timeline(judge_id).walk())

    def lease(self, judge_id: str, rows: Rows, now: float) -> Rows:
        """Takes the rows that nobody else has changed since they were read. No count changes, so no transaction."""
        leased = {trace_id: row.value.model_copy(update={"leased_at": now}) for trace_id, row in rows.items()}
        puts = [
            self._put(self._live_key(judge_id, trace_id), new, rows[trace_id].revision)
            for trace_id, new in leased.items()
        ]
        applied = zip(leased.items(), puts, self._table.write_each(puts), strict=True)
        return {trace_id: Stored(new, put.revision) for (trace_id, new), put, written in applied if written}

    def change(
        self, judge_id: str, trace_ids: Iterable[str], decide: Decide, known: Rows | None = None
    ) -> dict[str, Evaluation]:
        """Replaces each live row with what `decide` makes of it (None leaves it), and returns the rows as they end.

        `known` has the rows as the caller last saw them. Any lease on those is the caller's own.
        """
        waiting = list(dict.fromkeys(trace_ids))
        ended: dict[str, Evaluation] = {}
        attempts = count()

        def attempt() -> None:
            conflicts = next(attempts)
            rows, damaged = (known, set()) if known is not None and not conflicts else self._read(judge_id, waiting)
            waiting[:] = [trace_id for trace_id in waiting if trace_id not in damaged]
            while waiting:
                puts, tally, results = self._plan(judge_id, waiting, rows, decide, known or {})
                if puts:
                    self._table.transact([*puts, *tally.writes(conflicts)])
                ended.update({trace_id: row for trace_id, row in results.items() if row})
                del waiting[: len(results)]
                self._slices.note_written(judge_id, len(tally.facts))

        until_written(attempt)
        return ended

    def _plan(
        self, judge_id: str, trace_ids: Sequence[str], rows: Rows, decide: Decide, known: Rows
    ) -> tuple[list[Put], TallyChange, dict[str, Evaluation | None]]:
        """The changes to as many of the rows as fit in one transaction."""
        puts: list[Put] = []
        made: list[Entry] = []
        tally = TallyChange(self._workspace_id, judge_id)
        results: dict[str, Evaluation | None] = {}
        for trace_id in trace_ids:
            if len(puts) + len(tally) + _MAX_WRITES_FOR_ONE >= MAX_TRANSACTION_WRITES:
                break
            stored = rows.get(trace_id)
            old = stored.value if stored else None
            new = decide(trace_id, old)
            results[trace_id] = new or old
            if new is None:
                continue
            puts.append(self._put(self._live_key(judge_id, trace_id), new, stored.revision if stored else ABSENT))
            if old and _takes_a_lease(old, new, known.get(trace_id)):
                # The values of a deleted trace's dimensions may be personal.
                leased = old.model_copy(update={"dimensions": None}) if new.skip == TRACE_DELETED else old
                puts.append(CallInFlight.of_row(self._workspace_id, leased).beginning())
            if old and _is_the_same_work(old, new):
                if old.placement != new.placement:
                    tally.move(old, new)
                continue
            tally.count(new, 1)
            if new.receipt and not new.skip and new.receipt is not (old and old.receipt):
                tally.spend(new.receipt, new)
            if new.answer:
                tally.count_run()
                made.append(self._entry(new))
            if old:
                tally.count(old, -1)
            if old and old.answer:
                cause = "content" if old.judge_version == new.judge_version else "version"
                kept = old.model_copy(update={"replaced_by": cause})
                puts.append(self._put(self._own_key(kept), kept, None))
                tally.count(kept, 1)
        return [*puts, *self._feed.announce(made)], tally, results

    def set_dimensions(self, values: Mapping[str, dict[str, str] | None]) -> set[str]:
        """Gives every evaluation of each trace these dimensions. Returns the traces that are in some judge's counts."""
        counted = set()

        def rewrite(key: Key, row: Stored[Evaluation], tally: TallyChange) -> Put | None:
            old, new = row.value, row.value.model_copy()
            new.dimensions = values[trace_in(old.trace_id or "")]
            counted.update([trace_in(old.trace_id or "")] if old.is_tallied else [])
            if old.dimensions == new.dimensions:
                return None
            if old.is_tallied:
                tally.move(old, new)
            return self._put(key, new, row.revision)

        self._rewrite(values, rewrite)
        return counted

    def forget_contents(self, trace_ids: Iterable[str]) -> None:
        """Deletes what leads to these traces' verdicts from their text."""
        rows = (row for trace_id in trace_ids for row in self.of_trace(trace_id) if row.is_tallied and row.answer)
        keys = {
            alike.key_of(self._workspace_id, row.judge_id, row.content) for row in rows if row.content and row.receipt
        }
        self._table.write_each(list(map(Delete, keys)))

    def delete_sliced(self, trace_ids: Iterable[str]) -> None:
        """Deletes the rows that have dimensions, in such a way that their values' names can be swept up."""

        def delete(key: Key, row: Stored[Evaluation], tally: TallyChange) -> Delete | None:
            if row.value.is_tallied:
                tally.count_deletion(row.value)
            return Delete(key, row.revision) if row.value.dimensions else None

        self._rewrite(trace_ids, delete)

    def _rewrite(
        self, trace_ids: Iterable[str], plan: Callable[[Key, Stored[Evaluation], TallyChange], Put | Delete | None]
    ) -> None:
        """Commits what `plan` makes of each evaluation of these traces. It must give None for one that is done."""
        partitions, attempts = list(map(self._traces.partition, trace_ids)), count()

        def attempt() -> None:
            conflicts = next(attempts)
            items = (item for each in partitions for item in self._table.query(each, starting_with(PREFIX)))
            by_judge: dict[str, list[tuple[Key, Stored[Evaluation]]]] = defaultdict(list)
            for key, row in decode_each(Evaluation, items).items():
                by_judge[row.value.judge_id] += [(key, row)] if row.value.trace_id else []
            for judge_id, rows in by_judge.items():
                while rows:
                    writes, tally = list[Put | Delete](), TallyChange(self._workspace_id, judge_id)
                    while rows and len(writes) + len(tally) + _MAX_WRITES_FOR_ONE < MAX_TRANSACTION_WRITES:
                        writes += filter(None, [plan(*rows.pop(), tally)])
                    if writes:
                        self._table.transact([*writes, *tally.writes(conflicts), self._dimensions.sweep_mark()])
                        self._slices.note_written(judge_id, len(tally.facts))

        until_written(attempt)

    def restore(self, rows: Sequence[tuple[Put, Evaluation]]) -> None:
        """Stores and counts those of an export's rows that are not there yet."""
        attempts = count()

        def attempt() -> None:
            conflicts, stored = next(attempts), self._table.get_many(put.key for put, _ in rows)
            by_judge: dict[str, list[tuple[Put, Evaluation]]] = defaultdict(list)
            for put, row in rows:
                by_judge[row.judge_id] += [] if put.key in stored else [(put, row)]
            for judge_id, waiting in by_judge.items():
                while waiting:
                    puts, tally = list[Put](), TallyChange(self._workspace_id, judge_id)
                    while waiting and len(puts) + len(tally) + _MAX_WRITES_FOR_ONE < MAX_TRANSACTION_WRITES:
                        put, row = waiting.pop()
                        puts.append(replace(put, expect=ABSENT))
                        tally.count_with_cost(row, 1)
                    self._table.transact([*puts, *tally.writes(conflicts)])
                    self._slices.note_written(judge_id, len(tally.facts))

        until_written(attempt)

    def add_on_demand(self, evaluation: Evaluation, ended: Iterable[CallInFlight] = ()) -> None:
        tally = TallyChange(self._workspace_id, evaluation.judge_id)
        if evaluation.answer:
            tally.count_run()
        if evaluation.receipt:
            tally.spend(evaluation.receipt)
        announced = self._feed.announce([self._entry(evaluation)] if evaluation.answer else [])
        self._commit(
            [self._put(self._own_key(evaluation), evaluation, None), *announced, *(each.ending() for each in ended)],
            tally,
        )

    def in_feed(self, entries: Sequence[Entry]) -> list[Evaluation]:
        """In their order, without those that have been deleted."""

        def read(keys: Iterable[Key]) -> dict[str | None, Evaluation]:
            return {
                row.value.id: row.value for row in decode_each(Evaluation, self._table.get_many(keys).values()).values()
            }

        found = read((self._partition_of(each.id), PREFIX + each.place) for each in entries)
        moved = (each for each in entries if each.id not in found)  # A newer verdict has taken its place.
        found |= read(
            (self._partition_of(each.id), f"{PREFIX}{each.place.partition('#')[0]}#{each.id}") for each in moved
        )
        return [found[each.id] for each in entries if each.id in found]

    def announce_older(self, judge_id: str, window: Window) -> str | None:
        """Puts a page of format 1's verdicts in the feed, which it did not have. Gives the next cursor."""

        def read(item: Item) -> Entry | None:
            row = decode(Evaluation, item).value
            return self._entry(row) if item.format == 1 and row.answer else None

        page = self._timeline(judge_id).page(window, read)
        self._table.write_each([put for each in page.items for put in self._feed.announce([each])])
        return page.next_cursor

    def _entry(self, row: Evaluation) -> Entry:
        key = self._live_key(row.judge_id, row.trace_id or "") if row.is_current else self._own_key(row)
        return Entry(row.changed_at, row.id or "", key[1].removeprefix(PREFIX))

    def delete_on_demand(self, evaluation: Evaluation) -> None:
        self._table.write_each([Delete(self._own_key(evaluation))])
        self._table.scrub()

    def redact(self, trace_id: str, note: str) -> None:
        """Takes the model's words out of a trace's evaluations, and leaves their values and counts."""

        def attempt() -> None:
            writes: list[Put | Delete] = []
            for item in self._table.query(self._traces.partition(trace_id), starting_with(PREFIX)):
                row = decode(Evaluation, item).value.without_words(note)
                if row.state == "pending":
                    # A call in flight saw the old text. Its answer matches no such digest, and will be dropped.
                    row.content = os.urandom(6).hex()
                writes.append(self._put(item.key, row, item.revision))
            experiments = self._table.query(self._traces.partition(trace_id), starting_with(EXPERIMENT_PREFIX))
            if not all(self._table.write_each([*writes, *(Delete(item.key) for item in experiments)])):
                raise WriteConflict

        until_written(attempt)

    def spend(
        self, judge_id: str, receipts: Iterable[tuple[Receipt, Evaluation | None]], ended: Iterable[CallInFlight] = ()
    ) -> None:
        """Counts the cost of calls whose answers no row keeps, and then forgets that they were in flight."""
        tally = TallyChange(self._workspace_id, judge_id)
        for receipt, live in receipts:
            if len(tally) + len(RESOLUTIONS) > MAX_TRANSACTION_WRITES:
                self._commit([], tally)
                tally = TallyChange(self._workspace_id, judge_id)
            tally.spend(receipt, live)
        self._commit([], tally)
        self._table.write_each([each.ending() for each in ended])

    def experiments(self, judge_id: str, basis: str, trace_ids: Iterable[str]) -> dict[str, Evaluation]:
        """Verdicts made for alignment and comparisons, which no list or statistic includes."""
        keys = {self._experiment_key(judge_id, basis, trace_id): trace_id for trace_id in trace_ids}
        rows = decode_each(Evaluation, self._table.get_many(keys).values())
        return {keys[key]: row.value for key, row in rows.items()}

    def save_experiments(self, experiments: Mapping[str, Evaluation]) -> None:
        self._table.write_each(
            [
                Put(self._experiment_key(row.judge_id, row.basis, trace_id), pack(to_json(row)))
                for trace_id, row in experiments.items()
            ]
        )

    def _commit(self, writes: Sequence[Put | Delete], tally: TallyChange) -> None:
        attempts = count()
        if writes or tally.writes():
            until_written(lambda: self._table.transact([*writes, *tally.writes(next(attempts))]))

    def _put(self, key: Key, evaluation: Evaluation, revision: int | None) -> Put:
        entry = (
            self._timeline(evaluation.judge_id).entry(evaluation.changed_at, evaluation.id[-10:])
            if evaluation.id
            else None
        )
        return Put(key, pack(to_json(evaluation)), revision, entry)

    def _timeline(self, judge_id: str) -> Timeline:
        return Timeline(self._table, f"{self._workspace_id}#verdicts#{judge_id}")

    def _live_key(self, judge_id: str, trace_id: str) -> Key:
        return (self._traces.partition(trace_id), PREFIX + judge_id + _span_part(trace_id))

    def _own_key(self, evaluation: Evaluation) -> Key:
        return (self._partition_of(evaluation.id or ""), f"{PREFIX}{evaluation.judge_id}#{evaluation.id}")

    def _experiment_key(self, judge_id: str, basis: str, trace_id: str) -> Key:
        return (self._traces.partition(trace_id), f"{EXPERIMENT_PREFIX}{judge_id}#{basis}{_span_part(trace_id)}")

    def _partition_of(self, verdict_id: str) -> str:
        return self._traces.partition_of_key(verdict_id[4:28])


def _takes_a_lease(old: Evaluation, new: Evaluation, known: Stored[Evaluation] | None) -> bool:
    """Whether the change ends a lease that is someone else's."""
    is_own = known is not None and known.value.leased_at == old.leased_at
    return old.leased_at is not None and new.leased_at != old.leased_at and not is_own


def _is_the_same_work(old: Evaluation, new: Evaluation) -> bool:
    """Whether only its notes or its placement have changed."""
    if old.id:
        return old.id == new.id
    unplaced = {"dimensions", "siblings"}
    return old.placement != new.placement and old.model_dump(exclude=unplaced) == new.model_dump(exclude=unplaced)


def _span_part(trace_id: str) -> str:
    span_id = span_in(trace_id)
    return f"#span#{digest(span_id, length=16)}" if span_id else ""
