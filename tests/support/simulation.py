"""Simulated verdicts, searched for changes by the product's own SQL and statistics."""

import math
import random
from collections import Counter
from contextlib import closing
from functools import partial

from judgestack_core.domain.judges.scale import BINARY
from judgestack_core.domain.stats.changes import explain
from judgestack_core.domain.stats.tally import Series
from judgestack_core.domain.traces.dimensions import code_of
from judgestack_core.store.slices.cube import Cube, Figure, Side
from judgestack_core.store.slices.facts import Facts

MIX = {
    "plan": {"free": 0.6, "pro": 0.3, "enterprise": 0.1},
    "region": {"us": 0.35, "eu": 0.33, "asia": 0.2, "latam": 0.12},
    "channel": dict.fromkeys(("web", "ios", "android", "email", "api"), 0.2),
}


def draw(chance, mix):
    return {key: chance.choices(list(shares), list(shares.values()))[0] for key, shares in mix.items()}


def search(seed, rate, *, count=3000, traffic=lambda chance, _is_after: draw(chance, MIX)):
    """`rate` gives the pass rate from a trace's values and its side. Gives the explanation and the findings."""
    chance, cells = random.Random(seed), Counter()
    for is_after in (False, True):
        for _ in range(count):
            values = traffic(chance, is_after)
            cells[is_after, tuple(values.items()), chance.random() < rate(values, is_after)] += 1
    facts, names = Facts(), {}
    for (is_after, values, passed), n in cells.items():
        facts.amounts(60 * is_after, Series(1, BINARY, False), [f"class:{BINARY.class_of(passed)}"], dict(values))[
            "n"
        ] = n
        for key, value in values:
            names.setdefault(key, {})[code_of(key, value)] = value
    sides = (Side(0, 60, {}), Side(60, 120, {}))
    with closing(Cube([], facts.as_json(), (), names)) as cube:
        report = explain(partial(cube.contrasts, Figure([1], BINARY, ["true"]), *sides, list(names)))
    wheres = [each.only_after | each.where for each in report.findings]
    return report.explanation, [{key: names[key][code] for key, code in where.items()} for where in wheres]


def falls_in(where, to=0.65):
    return lambda values, is_after: to if is_after and where.items() <= values.items() else 0.92


def overlapping(chance, _is_after):
    """Most enterprise customers are in one region, and use one channel."""
    values = draw(chance, MIX)
    if values["plan"] == "enterprise":
        values |= {key: value for key, value in (("region", "latam"), ("channel", "api")) if chance.random() < 0.8}
    return values


def more_enterprise(chance, is_after):
    return draw(chance, MIX | {"plan": {"free": 0.3, "pro": 0.3, "enterprise": 0.4}} if is_after else MIX)


def canary(chance, is_after):
    return draw(chance, MIX) | {"release": "v2" if is_after and chance.random() < 0.1 else "v1"}


def by_plan(values, _is_after):
    return 0.6 if values["plan"] == "enterprise" else 0.92


ENTERPRISE, PRO_IN_EU = {"plan": "enterprise"}, {"plan": "pro", "region": "eu"}
SCENARIOS = {
    "a tenth falls": (falls_in(ENTERPRISE), {}, lambda _, found: found[:1] == [ENTERPRISE]),
    "a tenth falls, and others overlap it": (
        falls_in(ENTERPRISE),
        {"traffic": overlapping},
        lambda _, found: found[:1] == [ENTERPRISE],
    ),
    "the overlapping ones are not named": (
        falls_in(ENTERPRISE),
        {"traffic": overlapping},
        lambda _, found: len(found) == 1,
    ),
    "the tenth is two values together": (falls_in(PRO_IN_EU), {}, lambda _, found: found[:1] == [PRO_IN_EU]),
    "a new release on a tenth falls": (
        falls_in({"release": "v2"}),
        {"traffic": canary},
        lambda _, found: found[:1] == [{"release": "v2"}],
    ),
    "nothing changes": (falls_in({}, 0.92), {}, lambda _, found: not found),
    "nothing changes, in a new release": (falls_in({}, 0.92), {"traffic": canary}, lambda _, found: not found),
    "only the mix changes": (by_plan, {"traffic": more_enterprise}, lambda explanation, _: explanation == "mix"),
    "everything falls alike": (falls_in({}, 0.8), {}, lambda explanation, _: explanation == "everywhere"),
}


def share_right(name, runs):
    rate, options, is_right = SCENARIOS[name]
    return math.fsum(is_right(*search(seed, rate, **options)) for seed in range(runs)) / runs
