"""Small inputs that would take much memory or time. Each is refused early, or is read in linear time."""

import contextlib
import gzip
import json
import random
import time
import tracemalloc

import pytest

from judgestack import InvalidRequestError
from judgestack_core.api.filters import Condition
from judgestack_core.domain import jsontext, limits, times
from judgestack_core.domain.base import validate
from judgestack_core.domain.evaluation.replies import read_answer
from judgestack_core.domain.judges import mappings, template
from judgestack_core.domain.judges.letters import letters_of
from judgestack_core.domain.judges.verdict_types import Binary, Score
from judgestack_core.domain.monitoring.conditions import fitting_condition
from judgestack_core.domain.traces import transcript
from judgestack_core.domain.traces.conventions import history
from judgestack_core.domain.traces.outline import Outline
from judgestack_core.errors import JudgestackError
from judgestack_core.providers.failures import classify
from judgestack_local import events
from tests.support.asking import YES
from tests.support.template import ADMIN_KEY

READERS = {
    "reply": lambda text: read_answer(Binary(), text, b""),
    "reply in an object": lambda text: read_answer(Binary(), '{"answer": ' + text + "}", b""),
    "judged text": lambda text: read_answer(Binary(), YES, letters_of(f"answer passed {text}")),
    "score": Score(0, 1).read_answer,
    "template": lambda text: template.render(text, {"a": "b"}),
    "question": template.question_in,
    "error": lambda text: classify(400, {"retry-after": text}, text, text),
    "filter": lambda text: validate(Condition, text),
    "condition": lambda text: fitting_condition(Binary(), f"pass_rate < {text}"),
    "moment": times.parse_moment,
    "duration": times.parse_duration,
    "mapping": lambda text: mappings.select("$[?search(@, '.*order.*[0-9]x') || match(@, '(a+)+b')]", {"a": text}),
}
TOKENS = [*'\\"{}[](),.:/ \n0a?', "{{", '{"', "<think>", "</think>", '"answer":', "order", "rate(", YES]


def pumped(generator, length):
    """A short run of tokens, over and over. Patterns that backtrack are slow on such text."""
    unit = "".join(generator.choices(TOKENS, k=generator.randint(1, 3)))
    return generator.choice(TOKENS) + unit * (length // len(unit)) + generator.choice(TOKENS)


@pytest.mark.parametrize("name", READERS)
def test_patterns_that_meet_users_text_take_linear_time(name):
    """Linear takes milliseconds at this length, and quadratic a minute, so a busy machine cannot blur the two."""
    generator = random.Random(0)
    for text in [
        *(token * (100_000 // len(token)) + "!" for token in TOKENS),
        *(pumped(generator, 100_000) for _ in range(15)),
    ]:
        began = time.thread_time()
        with contextlib.suppress(ValueError, JudgestackError):
            READERS[name](text)
        assert time.thread_time() - began < 3, text[:40]


def test_a_mappings_patterns_still_match():
    spans = {"spans": [{"output": "order 12"}, {"output": "no number"}, {"output": 3}]}
    assert mappings.select("$.spans[?search(@.output, '[0-9]')].output", spans) == ["order 12"]
    assert mappings.select(r"$.spans[?match(@.output, '\\p{L}+ number')].output", spans) == ["no number"]
    assert mappings.select("$.spans[?match(@.output, 'order')].output", spans) is None
    assert mappings.select("$.spans[?search(@.output, '(')].output", spans) is None


def test_a_long_session_reads_each_turn_a_few_times_only(monkeypatch):
    turns = [transcript.of_trace({"input": f"q{n}", "output": f"a{n}"}, Outline([])) for n in range(2000)]
    read, signatures = [], history._signatures
    monkeypatch.setattr(history, "_signatures", lambda turn: read.append(turn) or signatures(turn))
    session = transcript.SessionTranscript()
    for turn in turns:
        session.add(turn)
    assert len(session.turns) == 4000
    assert len(read) <= 3 * 4000


@contextlib.contextmanager
def at_most(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", [5_000, 1_000_000])
def test_a_prompt_that_multiplies_its_text_is_refused_before_it_is_built(local, model, size):
    judge = local.judge(continuous=True, prompt="{{input}}" * 1000)
    with at_most(30):
        local.client.traces.send([{"id": "t", "input": "x" * size}])
        local.drain()
        assert [each.code for each in local.client.judges.preview(judge.id)] == ["prompt_too_large"]
        with pytest.raises(InvalidRequestError, match="the prompt would be"):
            local.client.judges.evaluate(judge.id, trace_id="t")
    assert local.stats(judge).skipped == {"prompt_too_large": 1}
    assert model.calls == []


@pytest.mark.parametrize(
    ("media_type", "record"), [("application/json", b"{},"), ("application/x-protobuf", b"\x0a\x00")]
)
def test_a_small_body_of_millions_of_empty_records_is_refused(local, media_type, record):
    body = record * 4_000_000
    body = gzip.compress(b'{"traces": [{"a": [%s{}]}]}' % body if "json" in media_type else body)
    with at_most(80):
        response = local.http.post("/v1/traces", content=body, headers={"content-type": media_type})
    assert response.status_code == 413


def test_marks_inside_strings_are_not_counted_as_values(monkeypatch):
    monkeypatch.setattr(limits, "JSON_VALUES", 50)
    generator = random.Random(0)
    for _ in range(200):
        value = ["".join(generator.choices('\\",[{a', k=40)) for _ in range(generator.choice([45, 55]))]
        with pytest.raises(JudgestackError, match="values") if len(value) > 50 else contextlib.nullcontext():
            assert jsontext.load(json.dumps(value)) == value


def test_gzip_that_the_gateway_took_for_text_is_named_and_the_advice_works(local):
    body = gzip.compress(b'{"traces": [{"input": "q"}]}')
    event = events.http_event("POST", "/v1/traces", "", [("x-api-key", ADMIN_KEY)], b"")
    reply = local.invoke("ingest", event | {"body": body.decode(errors="replace")})
    assert reply["statusCode"] == 415
    assert "application/octet-stream" in reply["body"]
    headers = {"content-type": "application/octet-stream", "content-encoding": "gzip"}
    assert local.http.post("/v1/traces", content=body, headers=headers).status_code == 202
