"""Brings the scores in an imported file of traces in, as the verdicts of an external judge for each name."""

import math
from collections import defaultdict
from typing import Any

from judgestack.batching import batches
from judgestack.cli import output
from judgestack.cli.importing import Report
from judgestack.client import Judgestack
from judgestack.errors import InvalidRequestError, PermissionDeniedError
from judgestack_core.api.judges import JudgeView
from judgestack_core.domain.judges.scale import JudgeType
from judgestack_core.domain.judges.verdict_types import fold
from judgestack_core.files.row import Row, Score

VERDICTS_PER_REQUEST = 1_000


class ScoreImport:
    """The scores are held until the file ends, since a new judge's range must fit them all."""

    def __init__(self, client: Judgestack, report: Report) -> None:
        self._client, self._report = client, report
        self._rows: dict[tuple[str, JudgeType], list[Row]] = defaultdict(list)

    def note(self, row: Row) -> None:
        def order(score: Score) -> tuple[str, int]:
            return str(score.timestamp), list(map(id, row.scores)).index(id(score))

        for score in row.scores:
            given = {"trace_id": row.fields["id"], "value": score.value, "reason": score.reason}
            verdict = Row(f"{row.place}, the score {score.name!r}", given | {"timestamp": score.timestamp})
            others = [each for each in row.scores if each.name == score.name and each is not score]
            if score.span_id and any(each.span_id != score.span_id for each in others):
                self._report.reject(
                    verdict, "several spans of the trace have this score, and a trace can have only one"
                )
            elif max([*(each for each in others if each.span_id == score.span_id), score], key=order) is not score:
                self._report.reject(verdict, "the trace has a later score with this name, which is kept instead")
            else:
                self._rows[score.name, score.type].append(verdict)

    def send(self) -> int:
        """Says how many were taken."""
        taken = 0
        for (name, kind), rows in self._rows.items():
            try:
                judge = self._judge_for(name, kind, [row.fields["value"] for row in rows])
            except (PermissionDeniedError, InvalidRequestError) as error:
                for row in rows:
                    self._report.reject(row, f"it needs an external judge: {error.message}")
                continue
            for batch in batches(rows, VERDICTS_PER_REQUEST):
                result = self._client.verdicts.add(judge.id, (row.fields for row in batch))
                taken += result.accepted
                for rejection in result.rejected:
                    self._report.reject(batch[rejection.index], rejection.error)
        return taken

    def _judge_for(self, name: str, kind: JudgeType, values: list[Any]) -> JudgeView:
        existing = {fold(each.name): each for each in self._client.judges.list()}
        if fold(name) in existing and existing[fold(name)].source != "external":
            name = f"{name} (imported)"
        judge = existing.get(fold(name))
        if judge is None:
            judge = self._client.judges.create(name, source="external", type=kind, **_scale_for(kind, values))
            turn = " It passes on true; if true is bad, update it with --pass-on no." if kind == "binary" else ""
            scale = f" Its range is {judge.score_min:g} to {judge.score_max:g}." if kind == "score" else ""
            output.warn(f"Created the external judge {name!r}.{scale}{turn}")
        elif kind == judge.type == "classification":
            known = [each.model_dump() for each in judge.categories]
            if new := _names(values).keys() - {fold(each["name"]) for each in known}:
                added = [{"name": _names(values)[each]} for each in sorted(new)]
                judge = self._client.judges.update(judge.id, categories=[*known, *added])
        return judge


def _names(values: list[Any]) -> dict[str, str]:
    return {fold(str(value)): str(value) for value in values if value is not None}


def _scale_for(kind: JudgeType, values: list[Any]) -> dict[str, Any]:
    if kind == "classification":
        return {"categories": sorted(_names(values).values())}
    numbers = [0, 1, *(value for value in values if isinstance(value, int | float))]
    return {"score_min": math.floor(min(numbers)), "score_max": math.ceil(max(numbers))} if kind == "score" else {}
