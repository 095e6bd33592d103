"""Turns a judge's prompt into a request, for a chat model, a decision model, or a chat model's log probabilities."""

from collections import Counter
from collections.abc import Collection
from functools import partial

from judgestack_core.domain.evaluation import decisions
from judgestack_core.domain.evaluation.prompts import ResponseFormat, verdict_format
from judgestack_core.domain.evaluation.replies import read_answer
from judgestack_core.domain.evaluation.verdict import Answer
from judgestack_core.domain.identifiers import digest
from judgestack_core.domain.judges.judge import JudgeSpec
from judgestack_core.domain.judges.template import Rendered
from judgestack_core.providers.catalog import Model
from judgestack_core.providers.request import ModelRequest
from judgestack_core.services.context import Context
from judgestack_core.services.judges.lookup import model_of, screen_model_of

_NO_FORMAT = ResponseFormat("", {}, "")


class Asking:
    """How one model is asked one judge's question."""

    def __init__(self, model: Model, spec: JudgeSpec, lane: str = "") -> None:
        self._model, self._spec, self._lane = model, spec, lane
        self._format = verdict_format(spec, own_schema=model.profile.own_schema)

    def request(self, prompt: Rendered) -> ModelRequest[Answer]:
        if self._model.is_decision_model:
            return self.for_probability(prompt)
        verdict_type, field = self._spec.verdict_type, self._format.answer_field

        def read(reply: str) -> Answer:
            return read_answer(verdict_type, reply, prompt.judged_letters, field)

        *leading, last = prompt.parts
        return ModelRequest(
            self._model, self._format, last.text, read, self._lane, self._spec.temperature, leading=leading
        )

    def for_probability(self, prompt: Rendered) -> ModelRequest[Answer]:
        model, spec, lane = self._model, self._spec, self._lane
        if model.is_decision_model:
            state, instructions = prompt.as_state_and_question()
            read, asked = (
                partial(decisions.read_decision, spec.verdict_type),
                decisions.question_for(spec, instructions),
            )
            return ModelRequest(model, _NO_FORMAT, state, read, lane, may_correct=False, questions=[asked])
        *leading, last = prompt.parts
        read = partial(decisions.read_letters, spec.verdict_type)
        request = ModelRequest(model, decisions.letter_format(spec), last.text, read, lane, leading=leading)
        request.output_tokens, request.may_correct, request.wants_logprobs = 1, False, True
        return request


def note_shared(requests: Collection[ModelRequest[Answer]]) -> None:
    """Tells each request which of its prefixes another of them will read."""
    readers = Counter(prefix.key for request in requests for prefix in request.prefixes)
    for request in requests if readers else ():
        request.shared = frozenset(prefix.key for prefix in request.prefixes if readers[prefix.key] > 1)


def sharing_key(context: Context, spec: JudgeSpec, prompt: Rendered) -> str | None:
    """The same for those judges of a trace whose first requests are one, or start with the same long text."""
    model = screen_model_of(context, spec) or model_of(context, spec)
    own = sorted(name for name in prompt.shown if name not in prompt.constants)
    if model and not model.is_decision_model:
        own = [each.name for each in prompt.blocks[:1] if each.name in own]
    return digest(model.reference, *own, length=6) if model and own else None
