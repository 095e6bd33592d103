"""The files that people have, through the command line."""

import json
import subprocess
from pathlib import Path

import pytest

from judgestack_core.domain import limits
from tests.support.process import COMMAND
from tests.support.template import ADMIN_KEY

EXPORTS = sorted((Path(__file__).parents[1] / "traces/recorded").glob("*.gz"))
QUESTION, ANSWER = "Où est mon colis ?", "Il arrive demain."
CONVERSE = {"messages": [{"role": "user", "content": [{"text": QUESTION}]}]}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def invocation(answer):
    sides = {"input": {"inputBodyJson": CONVERSE}, "output": {"outputBodyJson": answer}}
    return {"schemaType": "ModelInvocationLog", "requestId": "r", "timestamp": "2024-01-01T00:00:00Z", **sides}


@pytest.mark.parametrize("export", EXPORTS, ids=lambda path: path.name)
def test_a_tracing_tools_export_gives_whole_traces(cli, local, export):
    count = 1 if "tempo" in export.name else 3
    for _ in range(2):
        report = cli(f"traces import {export} --json")
    assert report["imported"] == count
    assert report["answered"] == min(count, 2)
    listed = local.client.traces.list(user_id="user-42").items
    assert len(listed) == count
    trace = local.client.traces.get(next(each.id for each in listed if "B200" in each.user_message))
    assert trace.variables["agent_response"].startswith("Order B200 has shipped")
    assert len(trace.variables["documents"]) == 2
    assert {each["name"]: "error" in each for each in trace.variables["tool_calls"]} == {
        "get_order": False,
        "refund_order": True,
    }
    assert trace.metadata["customer"] == "acme"
    assert trace.session_id == "session-7"


@pytest.mark.parametrize(
    "text",
    [
        lines({"conversations": [{"from": "human", "value": QUESTION}, {"from": "gpt", "value": ANSWER}]}),
        lines({"instruction": QUESTION, "input": "", "output": ANSWER}),
        lines({"inputs": {"question": QUESTION}, "outputs": {"answer": ANSWER}}),
        lines({"query": QUESTION, "response": ANSWER, "answer": "the reference"}),
        lines(invocation({"output": {"message": {"role": "assistant", "content": [{"text": ANSWER}]}}})),
        lines({"message": json.dumps(invocation([{"delta": {"text": text}} for text in ("Il arrive", " demain.")]))}),
        f"Question;Answer\n{QUESTION};{ANSWER}\n".encode("cp1252"),
        f"prompt\tresponse\r\n{QUESTION}\t{ANSWER}\r\n".encode("utf-16"),
        f"input_question,output_answer\n{QUESTION},{ANSWER}\n",
    ],
    ids=range(9),
)
def test_an_import_shows_the_first_question_and_answer(cli, local, text):
    said = cli("traces import file", file=text)
    assert said.splitlines() == [
        "Imported 1 traces. 1 of them gave a question and an answer.",
        f"The first question: {QUESTION}",
        f"The first answer: {ANSWER}",
    ]
    assert local.client.traces.list().items[0].agent_response == ANSWER


@pytest.mark.parametrize(
    "text",
    [
        f"Frage;Antwort\n{QUESTION};{ANSWER}\n",
        f"id,Frage,Antwort\n1,{QUESTION},{ANSWER}\n",
        lines({"Frage": QUESTION, "Antwort": ANSWER}),
    ],
)
def test_a_file_with_nothing_to_judge_is_refused_until_its_columns_are_named(cli, local, text):
    refusal = cli("traces import file", 2, file=text)
    assert all(word in refusal for word in ("Frage", "Antwort", "--map"))
    assert "Antwort" in cli("traces import file --map input=Frage --map output=Antwrt", 2)
    assert local.client.traces.list().items == []
    assert cli("traces import file --map question=frage --map Antwort=output --json")["first"] == {
        "question": QUESTION,
        "answer": ANSWER,
    }


def test_questions_alone_and_columns_that_judges_read_by_name_can_be_imported(cli):
    assert cli("traces import a --json", a=lines({"input": "q", "metadata": {}}))["imported"] == 1
    assert cli("traces import b --as-is --json", b=lines({"ticket": "t", "summary": "s"}))["imported"] == 1


def test_a_trace_too_large_for_one_request_goes_in_pieces(cli, local):
    local.stack.intake = limits.ON_AWS
    spans = [{"name": f"s{n}", "kind": "tool", "output": str(n) * 900_000} for n in range(6)]
    assert (
        cli("traces import f --json", f=lines({"id": "t", "input": "q", "output": "a", "spans": spans}))["imported"]
        == 1
    )
    assert len(local.stack.store.workspace("ws_0000000000000000").traces.load(["t"])["t"].spans) == 6


@pytest.mark.parametrize(
    ("row", "given", "expected"),
    [
        ({"inputs": {"question": "q"}, "outputs": {"answer": "a"}}, {"question": "q"}, {"answer": "a"}),
        ({"instruction": "Translate.", "input": "q", "output": "a"}, "Translate.\n\nq", "a"),
        ({"instruction": "q", "input": "", "output": "a"}, "q", "a"),
        ({"question": "q", "answer": "a"}, "q", "a"),
        ({"messages": [["user", "q"], ["assistant", "a"]]}, [["user", "q"]], "a"),
    ],
)
def test_a_datasets_rows_keep_their_questions_and_answers(cli, local, row, given, expected):
    dataset = local.client.datasets.create("d")
    cli("datasets add d rows", rows=lines(row))
    (record,) = local.client.datasets.records(dataset.id).items
    assert record.input == given
    assert record.expected == expected
    assert record.metadata == {}


def annotation(person, choice, **more):
    result = [{"from_name": "was_good", "value": {"choices": [choice]}}, {"from_name": "stars", "value": {"rating": 1}}]
    return {"completed_by": person, "result": result, **more}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(
            [
                {
                    "id": 9,
                    "data": {"trace_id": "t0", "answer": "no"},
                    "annotations": [annotation(1, "Yes"), annotation(2, "No"), annotation(3, "No", was_cancelled=True)],
                }
            ]
        ),
        "annotation_id,annotator,answer,id,lead_time,trace_id,was_good\n1,1,Fine.,9,1,t0,Yes\n2,2,Fine.,9,1,t0,No\n",
    ],
    ids=["json", "csv"],
)
def test_label_studios_annotators_each_keep_their_label(cli, local, text):
    judge = local.judge()
    local.send(good=1)
    cli("labels import Good export", export=text)
    assert {each.labelled_by: each.value for each in local.client.labels.list(judge.id).items} == {
        "annotator 1": True,
        "annotator 2": False,
    }


def test_a_label_studio_note_of_several_entries_is_kept(cli, local):
    judge = local.judge()
    local.send(good=1)
    results = [
        {"from_name": "good", "value": {"choices": ["Yes"]}},
        {"from_name": "notes", "value": {"text": ["Clear.", "A little long."]}},
    ]
    task = {"data": {"trace_id": "t0"}, "annotations": [{"completed_by": 1, "result": results}]}
    cli("labels import Good export", export=json.dumps([task]))
    assert [each.note for each in local.client.labels.list(judge.id).items] == ["Clear.\nA little long."]


def test_exported_csv_starts_with_one_byte_order_mark(cli, local, tmp_path):
    local.judge(continuous=True)
    local.send(good=2)
    cli("verdicts export Good -o out.csv")
    assert (tmp_path / "out.csv").read_text().rfind("\ufeff") == 0


def test_text_that_the_terminal_cannot_encode_is_escaped(served):
    served.client.traces.send([{"id": "t", "input": "你好 😀", "output": "a"}])
    environment = {"JUDGESTACK_API_KEY": ADMIN_KEY, "JUDGESTACK_BASE_URL": served.url, "PYTHONIOENCODING": "cp1252"}
    assert b"\\u4f60" in subprocess.check_output([COMMAND, "traces", "list"], env=environment)
    assert (
        json.loads(subprocess.check_output([COMMAND, "traces", "get", "t", "--json"], env=environment))["input"]
        == "你好 😀"
    )


def test_the_gate_judges_only_the_rows_that_meet_the_filter(cli, local):
    local.judge(settings={"filter": ["metadata.plan equals enterprise"]})
    free, failing = (
        {"input": "q", "output": text, "metadata": {"plan": plan}}
        for text, plan in [("fine", "free"), ("BAD", "enterprise")]
    )
    (result,) = cli("gate rows --check 'Good: pass_rate >= 0.9' --json", 1, rows=lines(failing, *[free] * 9))
    assert result["value"] == 0
    assert result["verdicts"] == 1
    assert result["filtered"] == 9
    assert "no row meets" in cli("gate rows --check 'Good: pass_rate >= 0.9'", 1, rows=lines(free))


@pytest.mark.parametrize(
    ("fields", "condition"),
    [
        ({}, "pass_rate >= 1"),
        ({"pass_on": "yes", "prompt": "{{conversation}}", "settings": {"requires_vars": False}}, "fail_rate <= 0"),
        ({"type": "score"}, "mean >= 1"),
        ({"type": "classification", "categories": ["positive", "negative"]}, "rate(negative) < 0.01"),
    ],
)
def test_a_row_with_no_answer_is_the_candidates_failure(cli, local, fields, condition):
    local.judge(**fields)
    rows = lines(
        *[{"input": "q", "output": "fine"}] * 38, {"input": "q", "output": " "}, {"input": "q", "error": "boom"}
    )
    (result,) = cli(f"gate rows --check 'Good: {condition}' --json", 1, rows=rows)
    assert result["no_answer"] == 2
    assert result["failed"] == 0
    assert result["value"] in (0.95, 0.05)
