"""Decision models, in OpenAI's and in TypeSafe's protocol. Each answer becomes a list of probabilities."""

from typing import Any

from judgestack_core.domain.evaluation.decisions import Question
from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.providers.config import Profile
from judgestack_core.providers.openai import cache_options
from judgestack_core.providers.wire import Chat, Dialect, Reply, count


def name_of(number: int) -> str:
    return f"q{number}"


def probabilities(question: Question, answer: Any) -> list[Any] | None:
    """In the order of the question's options. None for a refusal, and empty for an answer of another shape."""
    if not isinstance(answer, dict):
        return []
    if answer.get("type") == "refusal":
        return None
    if question.type == "binary":
        yes = answer.get("noul", answer.get("probability"))
        return [yes, round(1 - yes, 9)] if isinstance(yes, int | float) else []
    given = answer.get("probabilities")
    if isinstance(given, list):
        given = {str(each.get("value")): each.get("probability") for each in given if isinstance(each, dict)}
    names = list(map(str, range(len(question.options))) if question.type == "score" else question.options)
    return [given.get(name, 0) for name in names] if isinstance(given, dict) else []


def _openai_body(name: str, profile: Profile, chat: Chat) -> dict[str, Any]:
    questions = [{"name": name_of(number)} | _for_openai(each) for number, each in enumerate(chat.questions)]
    return {"model": name, "input": chat.text, "questions": questions} | cache_options(profile, chat)


def _for_openai(question: Question) -> dict[str, Any]:
    if question.type == "binary":
        return {"type": "predicate", "instructions": question.instructions}
    kind, field, key = ("score", "levels", "label") if question.type == "score" else ("choice", "choices", "value")
    options = [{key: name} | ({"description": text} if text else {}) for name, text in question.options.items()]
    return {"type": kind, "instructions": question.instructions, field: options}


def _openai_reply(body: dict[str, Any]) -> Reply:
    return _reply(body, {each.get("name") or name_of(number): each for number, each in enumerate(body["answers"])})


def _typesafe_body(name: str, _: Profile, chat: Chat) -> dict[str, Any]:
    questions = {name_of(number): _for_typesafe(each) for number, each in enumerate(chat.questions)}
    return {"model": name, "state": chat.text, "questions": questions}


def _for_typesafe(question: Question) -> dict[str, Any]:
    asked: dict[str, Any] = {"instructions": question.instructions}
    if question.type == "binary":
        yes, no = question.options
        return asked | {"type": "noul"} | ({"criteria": {"true": yes, "false": no}} if yes != "yes" else {})
    if question.type == "score":
        return asked | {"type": "score", "criteria": list(question.options.values())}
    return asked | {"type": "choice", "criteria": {name: text or None for name, text in question.options.items()}}


def _typesafe_reply(body: dict[str, Any]) -> Reply:
    return _reply(body, {**body["answers"]})


def _reply(body: dict[str, Any], answers: dict[str, Any]) -> Reply:
    counts = body.get("usage") or {}
    usage = Usage(
        input_tokens=count(counts, "input_tokens"),
        output_tokens=count(counts, "output_tokens"),
        cached_tokens=count(counts.get("input_tokens_details"), "cached_tokens"),
        cache_write_tokens=count(counts.get("input_tokens_details"), "cache_write_tokens"),
    )
    return Reply("", "done", usage if usage.input_tokens else None, body.get("model"), data=answers)


OPENAI = Dialect(lambda _: "/decisions", _openai_body, _openai_reply, {}, key_header="authorization")
TYPESAFE = Dialect(lambda _: "/v1/systemone", _typesafe_body, _typesafe_reply, {}, key_header="authorization")
