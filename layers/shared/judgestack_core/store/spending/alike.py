"""Leads from what a judge was shown to a trace on which it has a verdict, so that the same text is judged once."""

from collections.abc import Iterable, Mapping

from judgestack_core.domain.base import Record
from judgestack_core.domain.evaluation.matching import CONTENT_DIGITS
from judgestack_core.domain.times import DAY
from judgestack_core.ports.table import Key, Put, Table
from judgestack_core.store.documents import decode_each, to_json

LIFE = 7 * DAY


class Lead(Record):
    content: str
    """The whole digest. The part of it that a row keeps could also be another text's."""
    trace_id: str


def key_of(workspace_id: str, judge_id: str, content: str) -> Key:
    return (f"{workspace_id}#alike#{content[:CONTENT_DIGITS]}", judge_id)


class Alike:
    def __init__(self, table: Table, workspace_id: str) -> None:
        self._table, self._workspace_id = table, workspace_id

    def traces_with(self, judge_id: str, contents: Iterable[str]) -> dict[str, str]:
        """A trace's id, by the whole digest of its content."""
        items = self._table.get_many(key_of(self._workspace_id, judge_id, each) for each in contents)
        return {each.value.content: each.value.trace_id for each in decode_each(Lead, items.values()).values()}

    def note(self, judged: Mapping[tuple[str, str], str], now: float) -> None:
        """`judged` has traces' ids, by the judge's id and the content."""
        leads = {
            key_of(self._workspace_id, judge_id, content): Lead(content=content, trace_id=trace_id)
            for (judge_id, content), trace_id in judged.items()
        }
        self._table.write_each([Put(key, to_json(lead), expires_at=int(now) + LIFE) for key, lead in leads.items()])
