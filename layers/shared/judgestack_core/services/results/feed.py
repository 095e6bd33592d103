"""Every judge's verdicts in the order that they were made, for a reader that polls."""

import re

from judgestack_core.api.common import PageQuery
from judgestack_core.api.verdicts import VerdictFeed
from judgestack_core.domain.evaluation.evaluation import Evaluation
from judgestack_core.errors import Invalid
from judgestack_core.services.context import Context
from judgestack_core.services.results import migration
from judgestack_core.services.results.verdicts import VerdictReader
from judgestack_core.store.feed import Position

MAX_ROUNDS = 50
"""How many times a page is filled up again in place of verdicts that were deleted."""


def page(context: Context, query: PageQuery) -> VerdictFeed:
    written = re.fullmatch(r"(\d{1,12})\.(\d{1,6})", query.cursor or "0.0")
    rows, position = read(context, Position(int(written[1]), int(written[2])) if written else None, query.limit)
    items = list(map(VerdictReader(context).view, rows))
    return VerdictFeed(items=items, next_cursor=f"{position.number}.{position.offset}")


def read(context: Context, position: Position | None, limit: int) -> tuple[list[Evaluation], Position]:
    rows: list[Evaluation] = []
    if position and not migration.has_filled_feed(context):
        return rows, position
    for _ in range(MAX_ROUNDS):
        found = position and context.store.feed.read(position, limit - len(rows))
        if not found:
            raise Invalid("cursor: this cursor did not come from this workspace's feed; pass next_cursor unchanged")
        entries, position = found
        rows += context.store.evaluations.in_feed(entries)
        if not entries or len(rows) == limit:
            break
    return rows, position or Position()
