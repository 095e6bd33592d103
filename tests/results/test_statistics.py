"""The statistics, against SciPy and scikit-learn, and in seeded simulations."""

import random
from collections import deque
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from judgestack_core.domain.alignment import agreement, labels, status
from judgestack_core.domain.alignment.agreement import Pair
from judgestack_core.domain.judges.verdict_types import Binary, Classification, Score
from judgestack_core.domain.monitoring.conditions import parse_condition
from judgestack_core.domain.stats import intervals
from judgestack_core.domain.stats.tally import Sample

BINARY, CLASSES, SCORE = Binary(), Classification(dict.fromkeys("abc", "")), Score(1, 5)
WEIGHTS = st.floats(0.1, 10)


@given(trials=st.integers(1, 5_000_000), share=st.floats(0, 1))
def test_the_interval_is_clopper_and_pearsons(trials, share):
    successes = round(trials * share)
    expected = (
        stats.beta.ppf(0.025, successes, trials - successes + 1),
        stats.beta.ppf(0.975, successes + 1, trials - successes),
    )
    expected = (expected[0] if successes else 0, expected[1] if successes < trials else 1)
    assert intervals.proportion(successes, trials)[1:] == pytest.approx(expected, abs=1e-7)


@given(st.integers(1, 300), st.integers(0, 300))
def test_the_paired_test_is_mcnemars(fixed, broken):
    assert intervals.paired_p_value(fixed, broken) == pytest.approx(
        stats.binomtest(fixed, fixed + broken).pvalue, abs=1e-9
    )


@given(st.lists(st.builds(Pair, st.sampled_from("abc"), st.sampled_from("abc"), WEIGHTS), max_size=40))
def test_agreement_kappa_and_recall_match_scikit_learn(pairs):
    pairs += [Pair("a", "b"), Pair("b", "c"), Pair("c", "c")]
    people, judge, weights = zip(*pairs, strict=True)
    assert agreement.agreement(CLASSES, pairs).value == pytest.approx(
        metrics.accuracy_score(people, judge, sample_weight=weights)
    )
    assert agreement.kappa(CLASSES, pairs) == pytest.approx(
        metrics.cohen_kappa_score(people, judge, sample_weight=weights), abs=1e-9
    )
    assert [each.share.value for each in status.recalls(CLASSES, pairs).values()] == pytest.approx(
        metrics.recall_score(people, judge, average=None, sample_weight=weights)
    )
    matrix = agreement.confusion(CLASSES, pairs)
    assert [[matrix[row].get(column, 0) for column in "abc"] for row in "abc"] == metrics.confusion_matrix(
        people, judge
    ).tolist()


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5)), max_size=40))
def test_score_statistics_match_scipy_and_scikit_learn(given_pairs):
    people, judge = zip(*given_pairs, (1, 2), (5, 3), strict=True)
    pairs = [Pair(float(label), float(verdict)) for label, verdict in zip(people, judge, strict=True)]
    expected = (
        stats.pearsonr(people, judge)[0],
        stats.spearmanr(people, judge)[0],
        metrics.root_mean_squared_error(people, judge),
    )
    assert agreement.score_fit(pairs) == pytest.approx(expected, abs=1e-9)
    assert agreement.kappa(SCORE, pairs) == pytest.approx(
        metrics.cohen_kappa_score(people, judge, labels=range(1, 6), weights="quadratic"), abs=1e-9
    )


def status_of(pairs, verdict_type=BINARY):
    return status.decide(verdict_type, pairs, agreement.kappa_interval(verdict_type, pairs))[0]


@pytest.mark.parametrize(
    ("hits", "misses", "false_alarms", "quiet", "expected"),
    [
        (10, 0, 0, 10, "trusted"),
        (9, 0, 0, 500, "uncalibrated"),
        (7, 3, 4, 6, "noisy"),
        (7, 3, 3, 7, "uncalibrated"),
        (158, 0, 26, 16, "noisy"),
        (5, 5, 5, 4, "uncalibrated"),
        (80, 0, 20, 0, "noisy"),
        (200, 0, 0, 0, "uncalibrated"),
        (0, 1, 0, 19, "uncalibrated"),
    ],
)
def test_status_follows_its_rules(hits, misses, false_alarms, quiet, expected):
    counts = {(True, True): hits, (True, False): misses, (False, True): false_alarms, (False, False): quiet}
    assert status_of([Pair(*cell) for cell, n in counts.items() for _ in range(n)]) == expected


@pytest.mark.parametrize("count", [20, 100, 300])
def test_a_good_judge_of_a_rare_behavior_is_not_noisy_by_bad_luck(count):
    generator = random.Random(count)

    def pair():
        truth = generator.random() < 0.02
        return Pair(truth, generator.random() < (0.9 if truth else 0.01))

    assert sum(status_of([pair() for _ in range(count)]) == "noisy" for _ in range(100)) <= 1


def drawn_pairs(generator, failures, caught, cleared, count):
    """Labels as the review queue would draw and weight them, from 10,000 verdicts. True is a pass."""
    flagged = failures * caught + (1 - failures) * (1 - cleared)
    shares = {False: flagged, True: 1 - flagged}
    passing = {False: (1 - failures) * (1 - cleared) / flagged, True: (1 - failures) * cleared / (1 - flagged)}
    roots = sum(share**0.5 for share in shares.values())
    rarer = min(shares, key=shares.get)
    fewer = max(round(count * shares[rarer] ** 0.5 / roots), min(10, count // 2))
    counts = {rarer: fewer, not rarer: count - fewer}
    return [
        Pair(generator.random() < passing[verdict], verdict, shares[verdict] * count / n)
        for verdict, n in counts.items()
        for _ in range(n)
    ]


@pytest.mark.parametrize(
    ("failures", "caught", "cleared"),
    [(0.5, 0.695, 0.695), (0.05, 0.9, 0.877), (0.2, 0.495, 1.0), (0.02, 0.495, 0.999)],
    ids=["agreement under 0.7", "kappa under 0.4", "under half caught", "under half of rare failures caught"],
)
def test_a_judge_just_under_a_bar_is_seldom_trusted(failures, caught, cleared, monkeypatch):
    monkeypatch.setattr(agreement, "RESAMPLES", 80)
    generator = random.Random(0)
    for count in (20, 60, 150, 600):
        runs = (drawn_pairs(generator, failures, caught, cleared, count) for _ in range(100))
        assert sum(status_of(pairs) == "trusted" for pairs in runs) <= 5


def test_a_good_judge_is_trusted_by_150_labels():
    generator = random.Random(0)
    assert sum(status_of(drawn_pairs(generator, 0.2, 0.9, 0.9, 150)) == "trusted" for _ in range(100)) >= 80


def test_each_answer_that_people_gave_often_enough_must_be_caught():
    right = [Pair(name, name) for name in "ab" for _ in range(100)]
    assert status_of([*right, *[Pair("c", "a")] * 2], CLASSES) == "trusted"
    assert status_of([*right, *[Pair("c", "a")] * 8], CLASSES) == "noisy"
    assert status_of([*right, *[Pair("c", "a"), Pair("c", "c")] * 6], CLASSES) == "uncalibrated"
    scores = [Pair(value, value) for value in (4.0, 5.0) for _ in range(100)]
    assert status_of([*scores, *[Pair(1.0, 2.0)] * 12], SCORE) == "noisy"


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc"), st.floats(0.01, 50)), min_size=1, max_size=30)
)
def test_recalls_interval_holds_its_value(rows):
    for each in status.recalls(CLASSES, [Pair(*row) for row in rows]).values():
        assert 0 <= each.share.low <= each.share.value + 1e-9 <= each.share.high + 2e-9 <= 1 + 1e-8


def test_recalls_interval_is_clopper_and_pearsons_where_weights_are_equal():
    pairs = [Pair(False, n < 3) for n in range(17)] + [Pair(True, True)] * 9
    assert status.recalls(BINARY, pairs)["false"].share[1:] == pytest.approx(stats.binomtest(14, 17).proportion_ci())


def simulate(generator, rates, count, repeats):
    """A judge that catches 95% of passes and 60% of failures, on 5,000 traces. Yields the truth and the estimates."""
    truths = [generator.random() < rates[n * len(rates) // 5000] for n in range(5000)]
    strata = {"true": [], "false": []}
    for truth in truths:
        strata["true" if generator.random() < (0.95 if truth else 0.4) else "false"].append(truth)
    order = labels.draw_order(
        "judge", {name: [f"{name}{n}" for n in range(len(each))] for name, each in strata.items()}, 2000
    )
    shares = {name: sum(stratum == name for _, stratum in order[:count]) for name in strata}
    for _ in range(repeats):
        drawn = {name: generator.sample(strata[name], n) for name, n in shares.items()}
        corrected = labels.stratified_estimates(BINARY, {name: len(each) for name, each in strata.items()}, drawn)[
            "true"
        ]
        yield fmean(truths), corrected, intervals.proportion(sum(generator.sample(truths, count)), count)


@pytest.mark.parametrize("count", [50, 200, 1000])
@pytest.mark.parametrize("rates", [(0.5,), (0.8,), (0.9,), (0.98,), (0.95, 0.8, 0.55)], ids=str)
def test_corrected_intervals_cover_the_true_rate(rates, count):
    runs = list(simulate(random.Random(1), rates, count, 400))
    assert fmean(corrected.low <= truth <= corrected.high for truth, corrected, _ in runs) >= 0.93
    if (rates, count) == ((0.8,), 200):
        assert fmean(each.high - each.low for _, each, _ in runs) < 0.9 * fmean(
            each.high - each.low for _, _, each in runs
        )


@pytest.mark.parametrize("weights", [(1, 1, 1, 1, 1), (1, 0, 0, 2, 30), (0, 1, 20, 1, 0)])
@pytest.mark.parametrize("count", [5, 30, 300])
def test_the_interval_of_a_mean_covers_it(weights, count):
    generator, points = random.Random(1), (0, 0.25, 0.5, 0.75, 1)
    samples = (generator.choices(points, weights, k=count) for _ in range(400))
    found = (intervals.mean(count, sum(each), sum(x * x for x in each)) for each in samples)
    assert fmean(each.low <= fmean(points, weights) <= each.high for each in found) >= 0.93


def fires(generator, minutes):
    """Checks `pass_rate < 0.8` each minute, as the tick does, at 4 verdicts a minute in a window of 5."""
    rule, history = parse_condition(BINARY, "pass_rate < 0.8"), deque(maxlen=10)
    for rate in minutes:
        history.append(sum(generator.random() < rate for _ in range(4)))
        spans = (list(history)[-5:], history)
        if sum(spans[0]) < 0.8 * 4 * len(spans[0]) and rule.surely_holds(
            [Sample(4 * len(each), sum(each), 4 * len(each)) for each in spans]
        ):
            return True
    return False


def test_a_window_alert_seldom_cries_wolf_and_soon_sees_a_fall():
    generator = random.Random(1)
    assert fmean(fires(generator, [0.9] * 288 * 5) for _ in range(300)) < 0.05
    assert fmean(fires(generator, [0.9] * 10 + [0.5] * 10) for _ in range(1000)) >= 0.9
