"""Finds the judges that quote text which is about to be deleted. A version cannot be changed, so it is only named."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from judgestack_core.api.traces import Quotation
from judgestack_core.domain.jsontext import as_text
from judgestack_core.domain.judges.judge import Judge, JudgeSpec
from judgestack_core.services.context import Context

MIN_CHARACTERS, MAX_CHARACTERS = 20, 60
"""A message is taken as quoted if its first 60 characters, and at least 20, stand in a judge."""
READ_AT_ONCE = 50

Place = tuple[str, int]
"""A judge's id and one of its versions."""


class Found(NamedTuple):
    quotations: list[Quotation]
    resume_at: Place | None
    """The last version searched, if the time ran out."""


def search(context: Context, trace_ids: Sequence[str], after: Place | None, until: float) -> Found:
    """Searches every version of every judge. `until` is monotonic."""
    quotes, found = _quotes(context, trace_ids), []
    last_text, is_quoted = "", False
    written_from = context.store.judges.written_from(trace_ids)
    for judge in _versions(context, after) if quotes or written_from else ():
        if (text := _text_of(judge.spec)) != last_text:
            last_text, is_quoted = text, _holds_any(text, quotes)
        if is_quoted or (judge.id in written_from and judge.version == 1):
            found.append(Quotation(judge_id=judge.id, judge_name=judge.spec.name, version=judge.version))
        if time.monotonic() > until:
            return Found(found, (judge.id, judge.version))
    return Found(found, None)


def _quotes(context: Context, trace_ids: Sequence[str]) -> dict[str, set[str]]:
    """By their first characters, so that a text is searched for all of them in one pass."""
    quotes: dict[str, set[str]] = defaultdict(set)
    for part in context.store.traces.load_in_parts(trace_ids):
        for turn in (turn for trace in part.values() for turn in trace.transcript.turns if turn.role != "system"):
            quote = _plain(as_text(turn.content or ""))[:MAX_CHARACTERS]
            if len(quote) >= MIN_CHARACTERS:
                quotes[quote[:MIN_CHARACTERS]].add(quote)
    return quotes


def _holds_any(text: str, quotes: dict[str, set[str]]) -> bool:
    return any(
        text.startswith(quote, start)
        for start in range(len(text) - MIN_CHARACTERS + 1)
        for quote in quotes.get(text[start : start + MIN_CHARACTERS], ())
    )


def _versions(context: Context, after: Place | None) -> Iterator[Judge]:
    """Judges in the order of their ids, and each one's versions from the newest down."""
    judges = context.store.judges
    for ids in batched([each for each in judges.ids() if after is None or each >= after[0]], READ_AT_ONCE):
        for latest in judges.get_many(ids):
            if after and latest.id == after[0]:
                before = after[1]
            else:
                before = latest.version
                yield latest
            while before > 1 and (older := judges.versions(latest.id, READ_AT_ONCE, before)):
                yield from older
                before = older[-1].version


def _text_of(spec: JudgeSpec) -> str:
    descriptions = (category.description for category in spec.categories)
    return _plain(" ".join([spec.prompt, spec.description, spec.notes, *spec.constants.values(), *descriptions]))


def _plain(text: str) -> str:
    return " ".join(text.casefold().split())
