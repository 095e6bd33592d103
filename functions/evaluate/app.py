"""The evaluate function: the routes that wait on a model."""

from judgestack_core.api.models import CheckRequest, ModelCheck
from judgestack_core.api.verdicts import EvaluateRequest, ExplainRequest, Explanation, Trial, TryRequest, Verdict
from judgestack_core.http.api import Api, Routes
from judgestack_core.http.request import Request
from judgestack_core.services.context import Context
from judgestack_core.services.evaluation import models, on_demand

routes = Routes("/v1")


@routes.add("POST", "/judges/{judge_id}/evaluate", "write")
def evaluate(context: Context, request: Request, judge_id: str, body: EvaluateRequest) -> Verdict:
    """A failed evaluation is recorded, and answered with an error."""
    return on_demand.evaluate(context, judge_id, body, request.retry)


@routes.add("POST", "/try", "write")
def try_draft(context: Context, body: TryRequest) -> Trial:
    """Runs a judge that has not been saved. Nothing is recorded."""
    return on_demand.try_draft(context, body)


@routes.add("POST", "/verdicts/{verdict_id}/explain", "write")
def explain(context: Context, verdict_id: str, body: ExplainRequest) -> Explanation:
    """Asks a chat model the same question, for a verdict that is only a probability. Nothing is recorded."""
    return on_demand.explain(context, verdict_id, body)


@routes.add("POST", "/models/check", "write")
def check_models(context: Context, body: CheckRequest) -> list[ModelCheck]:
    """Puts an easy question to each model, through the real request builder and parser."""
    return models.check(context, body.model)


handler = Api(routes)
