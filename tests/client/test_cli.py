import subprocess
from functools import partial
from xml.etree import ElementTree

import pytest

from tests.support.cli import run_line
from tests.support.process import COMMAND, Served, eventually
from tests.support.template import ADMIN_KEY

MANIFEST = """
judges:
  - name: Good
    type: binary
    prompt: "{{user_message}} {{agent_response}}"
    description: first
  - {name: Agreed, prompt: p, categories: [yes, no]}
behaviors:
  - {name: Goodness, judge: Good}
datasets:
  - name: Failures
alerts:
  - {name: Fell, judge: Good, condition: pass_rate < 0.9, dataset: Failures, webhook_url: "${HOOK}"}
"""


@pytest.fixture
def run(served, monkeypatch, capsys, tmp_path, inbox):
    """Runs a command line in this process, against a real server."""
    for name, value in {"JUDGESTACK_API_KEY": ADMIN_KEY, "JUDGESTACK_BASE_URL": served.url, "HOOK": inbox.url}.items():
        monkeypatch.setenv(name, value)
    return partial(run_line, monkeypatch, capsys, tmp_path)


def test_apply_creates_then_changes_only_what_differs(run, served):
    def actions(text):
        return [each["action"] for each in run("apply file --json", file=text)]

    assert actions(MANIFEST) == ["created"] * 5
    assert actions(MANIFEST) == ["unchanged"] * 5
    assert actions(MANIFEST.replace("continuous", "Continuous")) == ["unchanged"] * 5
    assert actions(MANIFEST.replace("    description: first\n", "")) == ["updated"] + ["unchanged"] * 4
    good, agreed = served.client.judges.list()
    assert good.description == ""
    assert good.evaluation_settings.mode == "continuous"
    assert [each.name for each in agreed.categories] == ["yes", "no"]
    served.client.judges.create("Agreed", "p")
    assert "ambiguous" in run("apply file", 2, file=MANIFEST)
    assert served.client.judges.get(good.id).description == ""


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("judges:\n- {name: a, prompt: p}\n- {name: b, promt: p}", "judge 'b': unknown field 'promt'"),
        ("judges:\n- name: a\n  prompt: p\n  prompt: q", "line 4: the key 'prompt' is given twice"),
        ("judges:\n- name: a\n  prompt: {{x}} is good", "put quotes around"),
    ],
)
def test_a_bad_manifest_changes_nothing(run, served, text, named):
    assert named in run("apply file", 2, file=text)
    assert served.client.judges.list() == []


def test_every_command_works_on_a_filled_workspace(run, served):
    run("apply file", file=MANIFEST)
    rows = "id,input,output,user_id\n" + "".join(
        f"t{n},[red]q\x1b[2J,{'BAD' if n % 2 else 'fine'},u{n}\n" for n in range(24)
    )
    assert "Imported 24 traces" in run("traces import rows", rows=rows)
    eventually(lambda: run("judges stats Good --json")["scored"] == 24)
    assert "Imported 24 labels" in run(
        "labels import Good rows", rows="trace_id,label\n" + "".join(f"t{n},{1 - n % 2}\n" for n in range(24))
    )
    job = run("judges compare Good --prompt 'New {{output}}' --json")["id"]
    expected = {
        "evaluate Good -i user_message=hi -i agent_response=BAD": "by keyword",
        "judges list": "trusted",
        "judges create Third --prompt p --category a=first --category b --mode continuous": "Projected daily spend",
        "judges update Third --mode on_demand": "on_demand",
        "judges versions Third": "admin",
        "judges restore Third 1": "Third",
        "judges delete Third": "Deleted",
        "judges get Good": "first",
        "judges preview Good": "[red]q\ufffd[2J",
        "judges alignment Good": "kappa",
        "judges backfill Good --since 1h --yes": "About 0 calls",
        "judges compare Good --tiers": "cheapest",
        "judges improve Good --budget light --yes": "never saw",
        "verdicts list Good --not-passed": "t23",
        "gallery list": "tool-misuse",
        "gallery install refusal": "Refusal",
        "traces list --behavior Goodness": "t22",
        "traces get t1": "only on demand",
        "traces delete --user u1": "1",
        "labels add Good t2 no --by ada": "ada",
        "labels list Good": "t2",
        "labels delete Good t2 --by ada": "Deleted",
        "labels draw Good": "fine",
        "jobs list": "succeeded",
        f"jobs get {job}": "p_value",
        f"jobs cancel {job}": "succeeded",
        f"jobs promote {job}": "New {{output}}",
        "behaviors create Badness Good --option bad=false": "bad",
        "behaviors list": "Badness",
        "behaviors stats Badness": "bad",
        "behaviors delete Badness": "Deleted",
        "alerts create Each Good 'passed == false' --dataset Failures": "verdict",
        "alerts list": "pass_rate < 0.9",
        "alerts health": "Good",
        "alerts test Fell": "Queued 1",
        "alerts deliveries Fell": "test",
        "alerts delete Fell": "Deleted",
        "datasets create Spare": "Spare",
        "datasets list": "Failures",
        "datasets delete Spare": "Deleted",
        "models list": "gpt-6-luna",
        "models check": "true",
        "keys create ci --scope write": "jsk_",
        "keys list": "write",
        "keys revoke ci": "Revoked",
        "workspaces create team": "team",
        "workspaces list": "default",
        "workspaces delete team": "Deleted",
        "replay": "dead_letters",
    }
    assert [line for line, text in expected.items() if text not in run(line)] == []
    run("verdicts export Good -o out.csv")
    assert len(served.log.with_name("out.csv").read_text().splitlines()) == 1 + 24


def test_import_names_each_row_that_it_leaves_out(run):
    lines = ['{"input": "a"}', "{broken", '{"input": "b", "timestamp": "01/02/2024"}', '{"input": "a"}']
    for _ in range(2):
        report = run("traces import rows --json", 1, rows="\n".join(lines))
    assert [each[:7] for each in report["problems"]] == ["line 2:", "line 3:"]
    assert len(run("traces list --json")) == 2


ANSWERS = "id,input,output\n" + "".join(f"{n},q{n},{'BAD' if n == 0 else 'fine'}\n" for n in range(10))


def test_the_gate_holds_a_pinned_judge_to_its_threshold(run, served, tmp_path):
    run("apply file", file=MANIFEST)
    run("judges update Good --prompt 'Everything is BAD: {{output}}'")
    (result,) = run("gate answers --check 'Good@1: pass_rate >= 0.9' --json", answers=ANSWERS)
    assert result["value"] == 0.9
    assert result["verdicts"] == 10
    run("gate answers --check 'Good: pass_rate >= 0.9' --check 'Good@1: pass_rate > 0.5' --junit out.xml", 1)
    assert [len(case.findall("failure")) for case in ElementTree.parse(tmp_path / "out.xml").getroot()] == [1, 0]
    assert "1 of 11 evaluations failed" in run(
        "gate answers --check 'Good@1: pass_rate > 0.5'", 1, answers=ANSWERS + "10,,no question\n"
    )
    assert served.client.traces.list().items == []


def test_the_gate_joins_a_dataset_and_refuses_a_noisy_judge(run, served, model):
    run("apply file", file=MANIFEST)
    run("datasets add Failures rows", rows="ID;Input\n1;first question\n2;second question\n")
    gate = "gate answers --dataset Failures --check 'Good: pass_rate >= 1'"
    assert "1 records have no answer" in run(gate, 2, answers="id,output\n1,fine\n")
    run(gate, answers="id,output\n2,two\n1,one\n")
    assert {call.prompt.split("\n")[0] for call in model.calls} == {"first question one", "second question two"}
    run("datasets export Failures -o out.jsonl")
    assert "Imported 2 records" in run("datasets add Failures out.jsonl")
    ids = served.client.traces.send([{"input": "q", "output": "BAD"}] * 20).ids
    served.client.labels.add(run("judges get Good --json")["id"], [{"trace_id": each, "value": True} for each in ids])
    eventually(lambda: run("judges alignment Good --json")["status"] == "noisy")
    assert "is noisy" in run(gate, 2)
    run(gate + " --allow-noisy")


@pytest.mark.slow
def test_the_smoke_test_passes_and_cleans_up(run, served):
    assert run("smoke").count("ok  ") == 8
    assert [each.name for each in served.client.workspaces.list()] == ["default"]


@pytest.mark.slow
def test_the_demo_prints_verdicts_and_a_rate(model):
    result = subprocess.run(
        [COMMAND, "demo", "--model", "openai/m"], env=model.environment, capture_output=True, text=True, timeout=120
    )
    assert result.stdout.count("by keyword") == 12, result.stderr
    assert "7 seen: 6 scored" in result.stdout, result.stderr
    assert "enterprise" in result.stdout.partition("what changed")[2]


def test_serve_makes_a_private_key_and_keeps_it(tmp_path, model):
    keys = set()
    for _ in range(2):
        with Served(tmp_path / "data", model.environment | {"JUDGESTACK_API_KEY": ""}) as server:
            keys.add((tmp_path / "data/admin.key").read_text().strip())
            assert "jsk_" not in server.log.read_text()
    assert len(keys) == 1
    assert ((tmp_path / "data/admin.key").stat().st_mode & 0o777) == 0o600
