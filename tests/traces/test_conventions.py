"""Small runs in the shapes that the instrumentation libraries write, and the variables that they must give."""

import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from judgestack_core.domain import jsontext
from judgestack_core.domain.traces import session
from judgestack_core.domain.traces.span import Event, Span
from judgestack_core.domain.traces.trace import Head, Trace
from tests.support.spans import ANSWER, QUESTION, REPLY, SYSTEM, USER, chat, observed, send

CITIES = ("Paris", "Rome")
WEATHER = [({"city": city}, f"sunny in {city}") for city in CITIES]


def call(city, prefix="call_"):
    return {"type": "function_call", "call_id": prefix + city, "name": "weather", "arguments": {"city": city}}


def result(city):
    return {"type": "function_call_output", "call_id": "call_" + city, "output": f"sunny in {city}"}


def check(answer):
    return chat([{"role": "system", "content": "Review it."}, {"role": "user", "content": "Some text"}], answer)


def roles(variables):
    return " ".join(turn["role"] for turn in variables["conversation"])


def calls(variables):
    return [(each["arguments"], each["result"]) for each in variables["tool_calls"]]


def said(variables):
    return tuple(variables.get(name) for name in ("system_prompt", "user_message", "agent_response"))


@pytest.mark.parametrize(("made", "repeated"), [("call_", "call_"), ("call_", "fc_"), ("fc_", "fc_"), ("fc_", None)])
def test_parallel_calls_are_listed_once_with_their_results_whichever_id_was_recorded(local, made, repeated):
    earlier = [USER, *(call(city, repeated) for city in CITIES)] if repeated else []
    first = chat([SYSTEM, USER], [call(city, made) for city in CITIES])
    variables = send(local, {}, first, chat([SYSTEM, *earlier, *map(result, CITIES)], [REPLY]))
    assert calls(variables) == WEATHER
    assert roles(variables) == "system user assistant tool tool assistant"
    assert said(variables) == ("Be brief.", QUESTION, ANSWER)


def test_a_run_that_ends_with_tools_takes_the_results_from_their_spans(local):
    earlier = [{"role": "user", "content": "And Oslo?"}, call("Oslo"), result("Oslo"), REPLY]
    tools = [observed("tool", {"args": [], "kwargs": {"city": city}}, f'"sunny in {city}"') for city in CITIES]
    variables = send(local, {}, chat([*earlier, USER], [*map(call, CITIES)]), *reversed(tools))
    assert calls(variables) == WEATHER
    assert said(variables) == (None, QUESTION, None)


def test_an_sdks_own_empty_span_does_not_hide_the_answer(local):
    variables = send(local, {}, chat([USER], [{"role": "unknown", "content": ANSWER}]), (chat(None, None), 2))
    assert said(variables) == (None, QUESTION, ANSWER)


def test_an_older_question_does_not_stand_in_for_one_that_was_not_recorded(local):
    variables = send(local, {}, chat([USER, REPLY, {"role": "user", "parts": []}], "A cat."))
    assert said(variables) == (None, None, "A cat.")
    assert roles(variables) == "user assistant user assistant"


def test_creating_an_agent_is_not_a_conversation(local):
    root = {"gen_ai.operation.name": "create_agent", "gen_ai.system_instructions": "Be brief."}
    assert not send(local, root).get("conversation")


def test_a_failed_last_call_leaves_no_answer(local):
    assert said(send(local, {}, check("safe"), chat([SYSTEM, USER], None))) == ("Be brief.", QUESTION, None)


@pytest.mark.parametrize(
    ("root", "before", "after"),
    [
        ({}, [check("No")], [check("SAFE")]),
        ({}, [], [check({"is_rude": False, "reason": "It is polite."})]),
        ({}, [], [{"openinference.span.kind": "GUARDRAIL"}, (check("Looks fine to me"), 3)]),
        ({}, [], [observed("evaluator"), (check("Looks fine to me"), 3)]),
        (observed("span", QUESTION, ANSWER), [], [check("A title for the chat")]),
    ],
)
def test_side_calls_are_not_part_of_the_conversation(local, root, before, after):
    variables = send(local, root, *before, chat([SYSTEM, USER], [REPLY]), *after)
    assert said(variables) == ("Be brief.", QUESTION, ANSWER)
    assert roles(variables) == "system user assistant"


@pytest.mark.parametrize(
    ("root", "others", "answer"),
    [({}, 0, "unsafe"), ({}, 1, "Yes"), ({}, 1, "A better draft"), (observed("span", QUESTION, "safe"), 1, "safe")],
)
def test_a_last_call_that_is_the_point_of_the_run_is_its_answer(local, root, others, answer):
    assert send(local, root, *[chat([USER], [REPLY])] * others, check(answer))["agent_response"] == answer


def test_a_graphs_state_is_found_below_an_empty_root_and_unwrapped(local):
    graph = {
        "traceloop.span.kind": "workflow",
        "traceloop.entity.input": {"inputs": {"question": QUESTION}, "tags": [], "kwargs": {"name": "graph"}},
        "traceloop.entity.output": {"outputs": {"answer": ANSWER}, "kwargs": {"inputs": {"text": "Not this"}}},
    }
    variables = send(local, {}, graph, (chat(f"Context: none. {QUESTION}", ANSWER), 2))
    assert said(variables) == (None, QUESTION, ANSWER)
    assert variables["input"] == {"question": QUESTION}
    assert variables["output"] == {"answer": ANSWER}


def test_a_structured_answer_given_through_a_tool_is_the_response(local):
    root = {"gen_ai.operation.name": "invoke_agent", "final_result": {"city": "Rome"}}
    assert json.loads(send(local, root, chat([USER], [call("Rome")]))["agent_response"]) == {"city": "Rome"}


def test_placeholders_and_reasoning_are_not_calls_or_speech(local):
    message = "llm.output_messages.0.message."
    attributes = {
        "openinference.span.kind": "LLM",
        message + "role": "assistant",
        message + "contents.0.message_content.type": "tool_use",
        message + "tool_calls.0.tool_call.function.name": "weather",
    }
    parts = [{"type": "text", "content": text} for text in ('{"id": "rs_1", "type": "reasoning"}', ANSWER)]
    variables = send(local, {}, attributes, chat([USER], [{"role": "assistant", "parts": parts}]))
    assert [each["name"] for each in variables["tool_calls"]] == ["weather"]
    assert variables["agent_response"] == ANSWER


def test_a_tool_that_the_provider_runs_is_followed_by_the_answer(local):
    content = [
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "Rome"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"title": "Rome"}]},
        {"type": "text", "text": ANSWER},
    ]
    variables = send(local, observed("generation", [USER], {"role": "assistant", "content": content}))
    assert calls(variables) == [({"query": "Rome"}, [{"title": "Rome"}])]
    assert variables["agent_response"] == ANSWER


def test_a_final_state_does_not_repeat_the_messages_it_started_from(local):
    local.client.traces.send([{"id": "t", "input": {"messages": [USER]}, "output": {"messages": [USER, REPLY]}}])
    assert roles(local.client.traces.get("t").variables) == "user assistant"


@pytest.mark.parametrize("keeps_history", [True, False])
def test_a_session_has_each_turn_once_when_a_turn_spans_traces(local, keeps_history):
    turn = [USER, call("Rome"), result("Rome")]
    requests = [([USER], [call("Rome")]), (turn, [REPLY]), ([*turn, REPLY] * keeps_history + [USER], [REPLY])]
    traces = [{"input": [SYSTEM, *asked], "output": answered} for asked, answered in requests] + [{"name": "ping"}]
    local.client.traces.send(
        each | {"id": f"t{n}", "session_id": "s", "timestamp": 1.7e9 + n} for n, each in enumerate(traces)
    )
    local.drain()
    variables = local.client.traces.get("session:s").variables
    assert roles(variables) == "system user assistant tool assistant user assistant"
    assert said(variables) == ("Be brief.", QUESTION, ANSWER)
    assert calls(variables) == WEATHER[1:]


KEYS = (
    "role type content parts text messages message choices data kwargs args tool_calls function function_call name id "
    "arguments input inputs output outputs response system config value functionResponse toolUse tool_call_id "
    "delta candidates from raw error documents toolCallId custom source status audio"
)
WORDS = (
    "user assistant system tool ai unknown text tool_call tool_result function reasoning safe chat execute_tool "
    "invoke_agent generation guardrail LLM TOOL model ai.toolCall ai.generateText ai.streamText.doStream "
    "retriever RETRIEVER image web_search_call __REDACTED__ AIMessage(content='x') AIMessageChunk"
)
ATTRIBUTES = (
    "gen_ai.operation.name gen_ai.input.messages gen_ai.output.messages gen_ai.system_instructions gen_ai.prompt "
    "gen_ai.tool.call.id gen_ai.tool.call.result gen_ai.event.content gen_ai.prompt.0 gen_ai.prompt.0.role "
    "gen_ai.completion.0.content gen_ai.completion.0.tool_calls.0 final_result openinference.span.kind input.value "
    "output.value llm.input_messages.0.message llm.output_messages.0.message.contents.0.message_content "
    "langfuse.observation.type langfuse.observation.input langfuse.observation.output traceloop.span.kind "
    "traceloop.entity.input traceloop.entity.output ai.operationId ai.prompt ai.prompt.messages ai.response.text "
    "ai.response.toolCalls ai.toolCall.result judgestack.kind judgestack.input judgestack.output metadata "
    "mlflow.spanType mlflow.spanOutputs gcp.vertex.agent.llm_request langsmith.span.kind gen_ai.retrieval.documents"
)
words = st.sampled_from(WORDS.split())


def containers(inner):
    objects = st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3)
    tagged = st.builds(
        lambda key, word, content, rest: rest | {key: word, "content": content},
        *(st.sampled_from(["role", "type"]), words, inner, objects),
    )
    return st.one_of(tagged, objects, st.lists(inner, max_size=3), inner.map(json.dumps))


values = st.recursive(words | st.sampled_from([None, True, 0, 1.5, "", " ", '"', "[{"]), containers, max_leaves=6)
attribute_sets = st.dictionaries(st.sampled_from(ATTRIBUTES.split()), values, max_size=6)
event_names = st.sampled_from(["gen_ai.choice", "gen_ai.system.message", "gen_ai.tool.message"])
ids = st.sampled_from("abcd")
spans = st.builds(
    Span,
    id=ids,
    parent_id=st.none() | ids,
    name=words,
    attributes=attribute_sets,
    events=st.lists(st.builds(Event, name=event_names, body=values), max_size=1),
)
fields = st.dictionaries(st.sampled_from(["input", "output", "messages", "system_prompt", "error", "contexts"]), values)


@settings(max_examples=200)
@given(fields, st.lists(spans, max_size=3, unique_by=lambda span: span.id))
@example({"output": [{"candidates": []}]}, [])
@example({"system_prompt": {"role": "tool", "content": {"a": 1}}}, [])
@example({"input": {"system": {"type": "tool_result", "content": 1}, "messages": ["hi"]}}, [])
def test_no_shape_of_json_makes_the_readers_raise(fields, spans):
    one, other, whole = (Trace(Head.blank("t"), fields, listed) for listed in (spans, [], []))
    session.join(whole, [one, other, one])
    for each in (one.transcript, whole.transcript):
        assert each.fault is None
        assert all(
            isinstance(text, str | None) for text in (each.system_prompt, each.user_message, each.agent_response)
        )
        jsontext.dump([each.conversation, each.tool_calls, each.input, each.output, each.documents])
    jsontext.dump([one.document, one.seems_finished])
