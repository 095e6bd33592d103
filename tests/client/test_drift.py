"""The client's own lists of fields, held to the wire models that the server checks requests with."""

import httpx
import pytest

from judgestack import EvaluationError, Judgestack, UnavailableError
from judgestack.resources import alerts, behaviors, judges, traces
from judgestack_core.api.alerts import AlertFields
from judgestack_core.api.behaviors import BehaviorFields
from judgestack_core.api.judge_input import WholeJudge
from judgestack_core.api.judges import JudgeFields, JudgeVersionView
from judgestack_core.api.themes import ThemesRequest
from judgestack_core.api.traces import BackfillRequest, TraceQuery
from judgestack_core.api.verdicts import VerdictQuery
from judgestack_core.domain.judges.judge import JudgeSpec


@pytest.mark.parametrize(
    ("ours", "wire", "left_out"),
    [
        # What is left out is either a named argument, or there only for another vendor's client.
        (judges.JudgeOptions, JudgeFields, {"name", "evaluation_goal", "model_id", "method"}),
        (judges.Backfill, BackfillRequest, set()),
        (judges.VerdictFilters, VerdictQuery, set()),
        (judges.ThemeOptions, ThemesRequest, set()),
        (traces.TraceFilters, TraceQuery, set()),
        (behaviors.BehaviorFields, BehaviorFields, {"flavor", "span_triggers"}),
        (alerts.AlertFields, AlertFields, {"id", "eval_id", "slack_channel"}),
    ],
)
def test_the_client_offers_every_field_and_no_other(ours, wire, left_out):
    assert ours.__annotations__.keys() == wire.model_fields.keys() - left_out


def test_every_stored_field_of_a_judge_is_checked_on_the_way_in_and_shown_on_the_way_out():
    assert JudgeSpec.model_fields.keys() - {"former_names"} == WholeJudge.model_fields.keys()
    assert JudgeSpec.model_fields.keys() <= JudgeVersionView.model_fields.keys()


@pytest.mark.parametrize(
    ("code", "message", "raised"),
    [("model_refused", "In other words", EvaluationError), ("storage_unavailable", "no verdict yet", UnavailableError)],
)
def test_an_error_is_known_by_its_code_and_not_by_its_wording(code, message, raised):
    transport = httpx.MockTransport(lambda _: httpx.Response(502, json={"error": message, "code": code}))
    with pytest.raises(raised):
        Judgestack("k", transport=transport, max_retries=0).judges.evaluate("j", {})
