"""A gate that compares a candidate with a baseline."""

import json
import random

import pytest
from scipy import stats

from judgestack.gate import assert_gate, run_gate
from judgestack_core.domain.stats import intervals
from tests.support.remains import holds


def answers(bad, count=30):
    return [{"id": f"r{n}", "input": f"question {n}", "output": "BAD" if n in bad else "fine"} for n in range(count)]


def as_file(rows):
    return "\n".join(map(json.dumps, rows))


def test_rows_are_paired_and_only_changed_ones_are_paid_for(cli, local, model):
    local.judge()
    gate = "gate new --check 'Good: pass_rate >= 0.5' --json"
    earlier = cli(gate, new=as_file(answers({0, 1})))
    files = {
        "old": as_file(answers({0, 1})),
        "earlier": json.dumps(earlier),
        "new": as_file(answers({*range(1, 10)})[::-1]),
    }
    (result,) = cli(f"{gate} --baseline old", **files)
    found = result["baseline"]
    assert len(model.calls) == 39
    assert result["reused"] == 21
    assert len(result["rows"]) == 30
    assert [each["id"] for each in found["better"]] == ["r0"]
    assert len(found["worse"]) == 8
    assert found["difference"] == pytest.approx(-7 / 30)
    assert found["outcome"] == "worse"
    assert found["p_value"] == pytest.approx(stats.binomtest(1, 9).pvalue)
    (failed,) = cli(f"{gate} --baseline earlier --fail-on-fall", 1)
    assert failed["baseline"] == found
    assert len(model.calls) == 39
    assert "worse than the baseline" in cli("gate new --check 'Good: pass_rate > 0' --baseline old --fail-on-fall", 1)
    cli(f"{gate} --fresh")
    assert len(model.calls) == 69


def test_one_call_from_a_test(local):
    local.judge("Mark", type="score", score_min=1, score_max=5)
    (same,) = assert_gate(local.client, answers({1}, 12), "Mark: mean >= 1", baseline=answers({2}, 12))
    assert same.baseline.outcome == "no clear change"
    assert same.baseline.difference == 0
    silent = [row | {"output": ""} for row in answers((), 12)[:8]] + answers((), 12)[8:]
    with pytest.raises(AssertionError, match="worse than the baseline"):
        assert_gate(local.client, silent, "Mark: mean >= 1", baseline=answers((), 12))
    with pytest.raises(AssertionError, match="6 of the baseline's rows are missing"):
        assert_gate(local.client, answers((), 6), "Mark: mean >= 1", baseline=answers((), 12))
    assert_gate(local.client, answers((), 12), "Mark: mean >= 1", baseline=answers((), 6))


def test_a_verdict_is_not_reused_for_another_version_or_after_an_erasure(local, model):
    judge, rows = local.judge(), [{"id": "a", "input": "Hi", "output": "fine", "user_id": "u"}]
    model.script = lambda call: {"reason": "Rumpel said so", "answer": "yes"}
    run_gate(local.client, rows, "Good: pass_rate > 0")
    local.client.judges.update(judge.id, temperature=1)
    run_gate(local.client, rows, "Good: pass_rate > 0")
    for calls in (2, 3):
        assert len(model.calls) == calls
        local.client.traces.erase_user("u")
        assert not holds(local, "Rumpel")
        run_gate(local.client, rows, "Good: pass_rate > 0")


@pytest.mark.parametrize(("rows", "worse", "better"), [(20, 0.05, 0.05), (50, 0.2, 0.02), (300, 0.01, 0.03)])
def test_the_interval_of_a_difference_covers_it(rows, worse, better):
    chance, weights = random.Random(rows), [worse, 1 - worse - better, better]
    found = (intervals.paired_difference(chance.choices([-1, 0, 1], weights, k=rows)) for _ in range(1000))
    assert sum(each.low <= better - worse <= each.high for each in found) >= 935
