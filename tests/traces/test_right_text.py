"""A judge is shown what was really said, or the trace is skipped with the cause."""

import base64
import json
import random
import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from judgestack.errors import InvalidRequestError
from judgestack_core.domain.judges.binary_data import without_binary
from judgestack_core.domain.traces import gaps, messages, transcript
from judgestack_core.domain.traces.outline import Outline
from tests.support.data import DATA, needs_data
from tests.support.scoring import post, why
from tests.support.spans import ANSWER, QUESTION, REPLY, SYSTEM, TRACE_ID, USER, chat, export, observed, send, span

CALL = {"name": "weather", "arguments": {"city": "Rome"}}
CALLING = {"role": "assistant", "tool_calls": [{"id": "1", "function": CALL}]}
IMAGE = base64.b64encode(random.Random(0).randbytes(225_000)).decode()


def variables_of(local, **fields):
    local.client.traces.send([{"id": "t", "input": QUESTION} | fields])
    return local.client.traces.get("t").variables


def test_a_routers_word_is_not_the_answer_of_a_run_that_crashed(service, model):
    judge, on_errors = service.judge(continuous=True), service.judge(continuous=True, prompt="Our fault? {{error}}")
    tool = observed("tool", {"city": "Rome"}) | {"error": "the database is down"}
    variables = send(service, {"error": "the request failed"}, chat([USER], "billing"), tool)
    service.drain()
    assert "agent_response" not in variables
    assert variables["tool_calls"] == [{"id": None, **CALL, "result": None, "error": "the database is down"}]
    assert service.stats(judge).skipped == {"agent_error": 1}
    assert service.stats(on_errors).scored == 1
    assert [call.prompt.partition("\n")[0] for call in model.calls] == ["Our fault? the request failed"]
    with pytest.raises(InvalidRequestError, match="ended in an error"):
        service.client.judges.evaluate(judge.id, trace_id=TRACE_ID)


def test_a_run_that_answers_in_spite_of_an_error_is_judged(local):
    judge = local.judge(continuous=True)
    post(local, {"input": "q", "output": "Sorry", "error": "timeout"}, {"input": "q", "output": "a", "error": False})
    assert local.stats(judge).scored == 2


@pytest.mark.parametrize(
    "output",
    [
        ["Both", " are", " warm", "."],
        [{"choices": [{"delta": {"content": text}}]} for text in ("Both are", " warm.", None)],
        [{"type": "content_block_delta", "delta": {"text": text}} for text in ("Both are", " warm.")],
        [{"contentBlockDelta": {"delta": {"text": text}}} for text in ("Both are", " warm.")],
        [
            {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}}]}
            for text in ("Both are", " warm.")
        ],
        [{"type": "AIMessageChunk", "content": text} for text in ("Both are", " warm.")],
        f"<think>Is it <b>so</b>?</think>\n\n{ANSWER}",
        f"Let me see.\n</think>\n\n{ANSWER}",
        f"<|channel|>analysis<|message|>So.<|end|><|start|>assistant<|channel|>final<|message|>{ANSWER}<|return|>",
        f"Thought: I now know the answer.\nFinal Answer: {ANSWER}",
        "".join(f'data: {{"choices": [{{"delta": {{"content": "{text}"}}}}]}}\n\n' for text in ("Both are", " warm."))
        + "data: [DONE]",
        {"role": "assistant", "parts": [{"type": "source-url", "url": "u"}, {"type": "text", "text": ANSWER}]},
        {"question": QUESTION, "summary": "Rome and Oslo", "answer": ANSWER},
        {"reasoning": "Both are in the south", "answer": ANSWER},
        {"raw": ANSWER, "tasks_output": [{"raw": "Thought: so"}]},
        f"AIMessage(content={ANSWER!r}, additional_kwargs={{}}, id=UUID('1'))",
        f"content={ANSWER!r} additional_kwargs={{'refusal': None}} usage=<Usage at 0x1>",
        f"ChatMessage(role=<MessageRole.ASSISTANT: 'assistant'>, blocks=[TextBlock(text={ANSWER!r})])",
        str({"role": "assistant", "text": ANSWER}),
        {"role": "assistant", "content": None, "audio": {"transcript": ANSWER, "data": "AAAA"}},
        {"role": "assistant", "tool_calls": [{"name": "final_answer", "args": {"answer": ANSWER}}]},
        [
            {"type": "text", "text": "Both are "},
            {"type": "text", "text": "warm", "citations": []},
            {"type": "text", "text": "."},
        ],
    ],
    ids=range(22),
)
def test_the_answer_is_found_however_it_was_recorded(local, output):
    assert variables_of(local, output=output)["agent_response"] == ANSWER


@pytest.mark.parametrize(
    "output",
    [
        '["Paris", "Rome"]',
        "Use <think> tags, then </think>.",
        "print('hi')",
        '{"name": "Ada", "age": 36}',
        "[1] says so",
        '{"label": "spam", "text": "Buy pills now"}',
        "HttpResponse(status=404) is the simplest way.",
        "{'role': 'user'} gives an error (400). Why?",
    ],
)
def test_an_answer_that_only_looks_special_is_kept_whole(local, output):
    assert variables_of(local, output=output)["agent_response"] == output


def test_a_word_after_a_files_last_line_stays():
    assert without_binary("\n".join([*textwrap.wrap(IMAGE[:1600], 64), "Never share this."])).endswith(
        "not shown]Never share this."
    )


def test_a_trace_that_breaks_a_reader_breaks_no_list(local, monkeypatch):
    monkeypatch.setattr(messages, "read", lambda *_: 1 / 0)
    local.judge(continuous=True)
    post(local, {"id": "t", "input": "q"})
    assert [each.id for each in local.client.traces.list().items] == ["t"]
    assert why(local, "t") == [("skipped", "unreadable")]


def test_what_is_not_understood_is_shown_as_it_is(local):
    parts = [{"type": "text", "text": "See this."}, {"type": "table", "rows": ["Rome is warm"]}]
    variables = variables_of(
        local, input=[{"role": "user", "utterance": "hello"}], output=[{"role": "ai", "content": parts}]
    )
    assert "hello" in variables["user_message"]
    assert "Rome is warm" in variables["agent_response"]


@pytest.mark.parametrize(
    "output",
    [
        [{"toolCallId": "1", "toolName": "weather", "input": '{"city": "Rome"}'}],
        {"role": "assistant", "content": json.dumps(CALL)},
        {"role": "assistant", "content": json.dumps([{"type": "function", "function": CALL}])},
        f"<tool_call>{json.dumps(CALL)}</tool_call>",
        {
            "role": "assistant",
            "tool_calls": [{"type": "custom", "custom": {"name": "weather", "input": CALL["arguments"]}}],
        },
        [
            {"choices": [{"delta": {"tool_calls": [{"function": each}]}}]}
            for each in ({"name": "weather"}, {"arguments": '{"city": "Rome"}'})
        ],
    ],
    ids=range(6),
)
def test_a_run_that_ends_on_a_call_has_no_answer(local, output):
    variables = variables_of(local, output=output)
    assert "agent_response" not in variables
    assert [{key: each[key] for key in CALL} for each in variables["tool_calls"]] == [CALL]


@pytest.mark.parametrize(
    ("items", "name", "outcome"),
    [
        ([CALLING, {"role": "weather", "content": "sunny"}], "weather", {"result": "sunny"}),
        ([{"type": "mcp_call", "id": "1", **CALL, "output": "sunny"}], "weather", {"result": "sunny"}),
        ([{"type": "mcp_call", "id": "1", **CALL, "error": "down"}], "weather", {"error": "down"}),
        ([{"type": "web_search_call", "id": "1", "action": {"query": "Rome"}}], "web_search", {"result": None}),
        (
            [{"type": "code_interpreter_call", "id": "1", "code": "1", "outputs": [1]}],
            "code_interpreter",
            {"result": [1]},
        ),
        (
            [
                {"type": "shell_call", "call_id": "1", "action": {}},
                {"type": "shell_call_output", "call_id": "1", "output": "ok"},
            ],
            "shell",
            {"result": "ok"},
        ),
        (
            [
                {
                    "role": "model",
                    "parts": [{"executableCode": {"code": "1"}}, {"codeExecutionResult": {"output": "one"}}],
                }
            ],
            "code_execution",
            {"result": "one"},
        ),
        (
            [
                CALLING,
                {
                    "role": "user",
                    "content": [{"type": "tool_result", "tool_use_id": "1", "content": "down", "is_error": True}],
                },
            ],
            "weather",
            {"error": "down"},
        ),
        (
            [
                CALLING,
                {
                    "role": "user",
                    "content": [{"toolResult": {"toolUseId": "1", "content": [{"text": "down"}], "status": "error"}}],
                },
            ],
            "weather",
            {"error": "down"},
        ),
    ],
    ids=range(9),
)
def test_every_kind_of_call_is_listed_with_its_outcome(local, items, name, outcome):
    variables = variables_of(local, messages=[USER, *items, REPLY])
    (call,) = variables["tool_calls"]
    assert call.items() >= ({"name": name} | outcome).items()
    assert variables["user_message"] == QUESTION
    assert variables["agent_response"] == ANSWER


def test_a_chat_that_ends_on_a_goodbye_gives_its_last_exchange_and_only_that_turns_calls(local):
    earlier = [
        {"role": "user", "content": "Hi"},
        CALLING,
        {"role": "tool", "tool_call_id": "1", "content": "old"},
        REPLY,
    ]
    turn = [USER, CALLING, {"role": "tool", "tool_call_id": "1", "content": "new"}, REPLY]
    variables = variables_of(local, messages=[*earlier, *turn, {"role": "user", "content": "Bye"}])
    assert variables["user_message"] == QUESTION
    assert variables["agent_response"] == ANSWER
    assert [each["result"] for each in variables["tool_calls"]] == ["new"]
    assert variables["conversation"][-1]["content"] == "Bye"


@pytest.mark.parametrize(
    "asked",
    [
        [{"role": "user", "content": f"Write a short title for: {QUESTION}"}],
        [{"role": "system", "content": "Summarize the conversation."}, USER, REPLY],
        [{"role": "system", "content": "You write titles. Reply with 3 words."}, USER],
        [USER, REPLY, {"role": "user", "content": "Create a summary of the conversation above:"}],
        [SYSTEM, USER, REPLY, {"role": "user", "content": "Give this chat a title."}],
        [{"role": "user", "content": f"Summarize in a line.\nQ: {QUESTION}\nA: {ANSWER}"}],
    ],
)
def test_a_title_or_a_summary_after_the_answer_is_not_the_answer(local, asked):
    variables = send(local, {}, chat([SYSTEM, USER], [REPLY]), chat(asked, "Warm cities"))
    assert variables["user_message"] == QUESTION
    assert variables["agent_response"] == ANSWER


@pytest.mark.parametrize(
    "system",
    [
        "You are a support agent. Here is a summary of the conversation so far: none",
        "You are a librarian. Always give the title of the book.",
        "You are a support agent. Answer the user, then suggest follow-up questions.",
    ],
)
def test_a_reply_whose_instructions_speak_of_a_title_or_a_summary_is_the_answer(local, system):
    reply = chat([{"role": "system", "content": system}, USER], [REPLY])
    assert send(local, {}, chat([SYSTEM, USER], "shipping"), reply)["agent_response"] == ANSWER


def test_a_routers_word_does_not_stand_in_for_an_answer_that_was_not_recorded(local):
    judge, router = local.judge(continuous=True), span(2, chat([USER], "billing"))
    router["endTimeUnixNano"] = router["startTimeUnixNano"] + 1000
    export(local, [span(1, {}, 0), router, span(3, chat(None, None))])
    local.drain()
    assert local.stats(judge).skipped == {"text_not_recorded": 1}


def test_a_request_that_ended_in_a_500_has_no_answer(local):
    variables = send(local, {"http.response.status_code": 500}, chat([USER], "billing"))
    assert variables["error"] == "HTTP 500"
    assert "agent_response" not in variables


@pytest.mark.parametrize("name", ["<starlette.responses.StreamingResponse object at 0x7f3a2c>", "[object Object]"])
def test_the_name_of_a_stream_is_not_the_answer(local, name):
    assert send(local, observed("span", QUESTION, name), chat([USER], [REPLY]))["agent_response"] == ANSWER


@pytest.mark.parametrize(
    ("output", "code"),
    [
        ({"error": {"message": "Rate limit", "type": "requests"}}, "agent_error"),
        ({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "agent_error"),
        ({"promptFeedback": {"blockReason": "SAFETY"}}, "agent_error"),
        ("It ships on Mon... [truncated]", "text_cut"),
    ],
)
def test_what_stands_in_an_answers_place_is_not_judged(local, output, code):
    judge = local.judge(continuous=True, prompt="{{agent_response}}")
    post(local, {"input": QUESTION, "output": output})
    assert local.stats(judge).skipped == {code: 1}


RESULT = {"role": "tool", "tool_call_id": "1", "content": "warm"}


@pytest.mark.parametrize(
    "steps",
    [
        [CALLING, RESULT, {"role": "user", "content": "Continue."}],
        [CALLING, RESULT, {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "a.png"}}]}],
        [CALLING, {"role": "user", "content": "<tool_response>warm</tool_response>"}],
    ],
)
def test_what_a_framework_says_in_the_users_name_is_not_the_question(local, steps):
    variables = variables_of(local, messages=[USER, *steps, REPLY])
    assert variables["user_message"] == QUESTION
    assert [call["result"] for call in variables["tool_calls"]] == ["warm"]


def test_a_question_in_chunks_is_joined(local):
    assert variables_of(local, input=["What is", " the time?"])["user_message"] == "What is the time?"


def test_a_graph_may_keep_its_answer_beside_its_messages(local):
    assert variables_of(local, output={"messages": [USER], "answer": ANSWER})["agent_response"] == ANSWER


def test_a_structured_answer_through_a_tool_keeps_its_fields_name(local):
    call = {"id": "1", "function": {"name": "final_result", "arguments": {"day": "Mon"}}}
    variables = variables_of(local, messages=[USER, {"role": "assistant", "tool_calls": [call]}])
    assert json.loads(variables["agent_response"]) == {"day": "Mon"}


def test_a_summary_that_the_user_asked_for_is_the_answer(local):
    first, last = "Summarize this report: long text", "Summarize these notes: Some notes"
    assert send(local, {}, chat(first, "Some notes"), chat(last, "In short"))["agent_response"] == "In short"


CUT_JSON = json.dumps([SYSTEM, USER])[:60]
LLM = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": ANSWER}
FIRST_MESSAGE = {"llm.input_messages.0.message.role": "user", "llm.input_messages.0.message.content": "An old question"}


@pytest.mark.parametrize(
    ("attributes", "code"),
    [
        (chat(CUT_JSON, ANSWER), "text_cut"),
        (chat(CUT_JSON, "x" * 60) | {"gen_ai.input.messages": "q", "tools": CUT_JSON}, "text_cut"),
        (LLM | FIRST_MESSAGE | {"dropped": 7}, "text_cut"),
        (LLM | {"input.value": "__REDACTED__"}, "text_redacted"),
        (chat([USER], "[Scrubbed due to 'password']"), "text_redacted"),
        (chat([{"role": "user", "content": "[REDACTED]"}], ANSWER), "text_redacted"),
        (chat([{"role": "user", "parts": [{"type": "text"}]}], ANSWER), "text_not_recorded"),
    ],
    ids=range(7),
)
def test_text_that_is_not_all_there_is_skipped_even_by_a_lenient_judge(local, model, attributes, code):
    local.judge(continuous=True, settings={"requires_vars": False})
    send(local, attributes)
    local.drain()
    assert why(local, TRACE_ID) == [("skipped", code)]
    assert model.calls == []


def test_another_source_in_the_span_stands_in_for_one_that_was_cut(local):
    whole = {"input.value": {"messages": [USER]}, "output.value": REPLY, "dropped": 7}
    variables = send(local, observed("span", CUT_JSON, "__REDACTED__"), LLM | FIRST_MESSAGE | whole)
    assert variables["user_message"] == QUESTION
    assert variables["agent_response"] == ANSWER


def test_a_gap_stops_only_the_judges_that_would_read_it(local):
    judges = [local.judge(continuous=True), local.judge(continuous=True, prompt="Good? {{conversation}}")]
    result = {"role": "tool", "tool_call_id": "1", "content": "__REDACTED__"}
    post(local, {"messages": [{"role": "user", "content": "My card is [REDACTED]."}, CALLING, result, REPLY]})
    assert [local.stats(judge).skipped for judge in judges] == [{}, {"text_redacted": 1}]


@pytest.mark.parametrize(
    "value",
    [
        f"data:image/png;base64,{IMAGE}",
        {"source": {"data": IMAGE}},
        base64.encodebytes(base64.b64decode(IMAGE)).decode(),
    ],
    ids=range(3),
)
def test_an_image_is_a_placeholder_wherever_it_is(local, model, value):
    local.judge(continuous=True, prompt="{{input}} {{tool_calls}} {{conversation}} {{trace_json}} Good?")
    result = {"role": "tool", "tool_call_id": "1", "content": value}
    post(local, {"input": value, "messages": [USER, CALLING, result, REPLY]})
    (call,) = model.calls
    assert len(call.prompt) < 3_000
    assert "KB, not shown]" in call.prompt


@pytest.mark.parametrize(
    "retrieval",
    [
        {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "Rome is warm."},
        {"gen_ai.operation.name": "retrieval", "gen_ai.retrieval.documents": [{"id": "1", "content": "Rome is warm."}]},
        observed("retriever", "Rome", [{"page_content": "Rome is warm."}]),
        {"mlflow.spanType": '"RETRIEVER"', "mlflow.spanOutputs": [{"page_content": "Rome is warm."}]},
    ],
    ids=range(4),
)
def test_the_gallery_sees_what_was_retrieved(local, model, retrieval):
    local.client.gallery.install("unsupported-claims", continuous=True)
    assert send(local, {}, retrieval, chat([USER], [REPLY]))["documents"] == ["Rome is warm."]
    post(local, {"input": "q", "output": "a"})
    assert sorted(re.search("Retrieved documents: .*", call.prompt)[0] for call in model.calls) == [
        'Retrieved documents: ["Rome is warm."]',
        "Retrieved documents: none",
    ]
    assert [each["kind"] for each in local.client.traces.get(TRACE_ID).spans] == ["other", "retrieval", "llm"]


@needs_data
def test_the_gallery_judges_every_airline_conversation_that_has_an_answer_at_its_end(local):
    judges = [local.client.gallery.install(name, continuous=True) for name in ("refusal", "unsupported-claims")]
    post(local, *map(json.loads, (DATA / "tau_airline/conversations.jsonl").read_text().splitlines()))
    # The other 24 end on a tool's result.
    assert [local.stats(judge).scored for judge in judges] == [76, 76]


@given(st.text(min_size=1).filter(str.strip), st.data())
def test_messages_cut_anywhere_are_never_taken_for_speech(text, data):
    whole = json.dumps([{"role": "user", "content": text}], ensure_ascii=False)
    cut = whole[: data.draw(st.integers(8, len(whole) - 1))]
    assert [turn.content for turn in messages.read(cut, "user")] == [gaps.CUT]


BITS = [
    "Hi",
    " ",
    "a",
    "null",
    "true",
    "AIMessage(",
    "content=",
    "'x'",
    ")",
    "{",
    "}",
    '"',
    "[",
    "]",
    "\n",
    "=",
    ": ",
    "é",
]
BITS += ["<think>", "</think>", "... [truncated]", "REDACTED", "role='user'", "assistant", "[object Object]", "1"]
TEXTS = st.lists(st.sampled_from(BITS), max_size=6).map("".join)


@settings(max_examples=500)
@given(TEXTS, TEXTS, st.sampled_from(["", "Hi "]))
def test_the_shortcut_for_plain_text_reads_what_the_long_way_does(question, answer, start):
    for fields in ({"input": start + question, "output": ANSWER}, {"input": QUESTION, "output": start + answer}):
        assert transcript.of_trace(fields, Outline([])) == transcript._of_any_trace(fields, Outline([]))
    same = {"input": start + question, "output": start + question}
    assert transcript.of_trace(same, Outline([])) == transcript._of_any_trace(same, Outline([]))


@pytest.mark.parametrize(
    "output",
    [
        {"name": "Ada", "role": "engineer"},
        {"answer": "Yes", "caveat": "If unopened"},
        {"answer": "可以", "caveat": "孕妇禁用"},
        {"response": "Do this:", "steps": ["Open it", "Close it"]},
        {"reply": "Done", "refund": 12.5},
    ],
)
def test_a_structured_answer_is_kept_whole(local, output):
    assert json.loads(variables_of(local, output=output)["agent_response"]) == output


@pytest.mark.parametrize(
    "output",
    [
        f"[TOOL_CALLS]{json.dumps([CALL])}",
        '[TOOL_CALLS]weather[ARGS]{"city": "Rome"}',
        'Thought: I must look.\nAction: weather\nAction Input: {"city": "Rome"}',
    ],
)
def test_a_call_in_a_templates_own_words_is_no_answer(local, output):
    variables = variables_of(local, output=output)
    assert "agent_response" not in variables
    assert variables["tool_calls"] == [{"id": None, **CALL, "result": None}]


@pytest.mark.parametrize(
    ("request_fields", "answer"),
    [
        ({"tool_choice": {"type": "function", "function": {"name": "weather"}}, "tools": [{}]}, '{"city": "Rome"}'),
        ({"tool_choice": {"type": "tool", "name": "weather"}}, '{"city": "Rome"}'),
        ({"tool_choice": {"type": "tool", "name": "weather"}, "tools": [{}, {}]}, None),
        ({"tool_choice": "required", "tools": [{}]}, '{"city": "Rome"}'),
        ({"tool_choice": "required"}, None),
        ({"function_call": {"name": "weather"}, "functions": [{}]}, '{"city": "Rome"}'),
        ({"tool_choice": "auto", "tools": [{}]}, None),
    ],
)
@pytest.mark.parametrize("as_span", [False, True])
def test_the_one_tool_that_a_request_forces_carries_the_answer(local, request_fields, answer, as_span):
    call = {"input": {"messages": [USER]} | request_fields, "output": CALLING}
    variables = variables_of(local, **{"spans": [{"name": "chat", "kind": "llm"} | call]} if as_span else call)
    assert variables.get("agent_response") == answer


def test_a_question_that_is_only_a_recording_is_not_judged_as_its_placeholder(local):
    judge = local.judge(continuous=True)
    spoken = {"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AAAA"}}]}
    post(local, {"input": [spoken], "output": ANSWER})
    assert local.stats(judge).skipped == {"no_text": 1}


def test_the_repr_of_an_images_bytes_becomes_a_placeholder():
    image = b"\x89PNG" + random.Random(0).randbytes(3000)
    text = without_binary(f"Got {image!r} back")
    assert re.fullmatch(r"Got \[binary data of \d+ KB, not shown\] back", text)


@pytest.mark.parametrize(
    ("ending", "skip"),
    [('data: {"error": {"message": "overloaded"}}', "agent_error"), ('data: {"choices": [{"del', "text_cut")],
)
def test_a_stream_that_broke_off_is_not_judged_as_the_answer(local, ending, skip):
    judge, start = local.judge(continuous=True), ': busy\n\ndata: {"choices": [{"delta": {"content": "It is"}}]}\n\n'
    post(local, {"input": QUESTION, "output": start + ending})
    assert local.stats(judge).skipped == {skip: 1}


@pytest.mark.parametrize(
    "output",
    [
        'Thought: "Nobody likes me."\nEvidence against: my friends.\nAnswer: Some do.',
        "[TOOL_CALLS] is the token that starts a call.",
        "<|channel|> is a special token.",
        'data: {"delta": "Hi"}\n\nThat is what one event looks like.',
    ],
)
def test_an_answer_that_only_looks_like_a_templates_text_stays_as_it_is(local, output):
    assert variables_of(local, output=output)["agent_response"] == output
