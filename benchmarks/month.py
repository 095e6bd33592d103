"""A seeded month of an agent's life, through the real handlers, with every figure held to the truth that was planted.

It has a bad release, crashes, a provider's outage, a stop in traffic, edits, late traces and labelling.
`python -m benchmarks.month [SEEDS]` runs it an hour at a time. The tests run one seed in longer steps.
"""

import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from scipy.stats import binomtest

from tests.support.model import Inbox, Refused, ScriptedModel, by_keyword
from tests.support.service import PROMPT, on_sqlite

HOUR, DAY = 3600, 86400
GOOD_RATE, BAD_RATE, JUDGE_IS_RIGHT, THRESHOLD = 0.9, 0.3, 0.96, 0.7
EVENTS = ("bad release", "crashes", "outage", "silence", "rename", "new question", "labelling")
LASTS = {"bad release": 2 * DAY, "crashes": DAY, "outage": 6 * HOUR, "silence": DAY}


@dataclass
class Planted:
    time: float
    is_good: bool
    passes: bool
    skip: str | None
    question: int = 0
    is_pending: bool = False


class Month:
    def __init__(self, service, model, inbox, seed, step_hours):
        self.service, self.model, self.inbox, self.client = service, model, inbox, service.client
        self.random, self.step = random.Random(seed), step_hours * HOUR
        self.start = service.clock()
        self.begins = {name: self.start + (2 + 4 * n) * DAY for n, name in enumerate(self.random.sample(EVENTS, 7))}
        self.planted, self.late, self.done, self.problems = {}, [], set(), []
        self.question, self.troubled_at, self.checks = 0, 0, 0
        self.judge = service.judge(continuous=True, settings={"filter": ["metadata.internal not_exists"]})
        self.alert = self.client.alerts.create(
            name="Fell", condition=f"pass_rate < {THRESHOLD}", window="12h", webhook_url=f"{inbox.url}/hook"
        )

    def run(self):
        while self.service.clock() < self.start + 30 * DAY:
            self.service.clock.ahead += self.step
            self.now = self.service.clock()
            self.model.script = (lambda _: Refused(401)) if self.is_on("outage") else by_keyword
            self.act()
            self.send()
            self.service.advance()
            if not self.is_on("outage") and any(each.is_pending for each in self.planted.values()):
                self.service.advance(900, steps=3)
                for each in self.planted.values():
                    each.is_pending = False
            self.check_figures()
            self.check_statuses()
        self.check_messages()
        return self.problems

    def is_on(self, event):
        return self.begins[event] <= self.now < self.begins[event] + LASTS[event]

    def expect(self, what, found, wanted):
        self.checks += 1
        if found != wanted:
            self.problems.append(f"day {(self.now - self.start) / DAY:.2f}: {what} is {found}, and should be {wanted}")

    def act(self):
        due = {name for name, moment in self.begins.items() if moment <= self.now} - self.done
        self.done |= due
        if "rename" in due:
            self.client.judges.update(self.judge.id, name="Renamed", evaluation_settings={"daily_budget_usd": 50})
        if "new question" in due:
            self.client.judges.update(self.judge.id, prompt=f"Be careful. {PROMPT}")
            self.question += 1
        if "labelling" in due:
            self.label()

    def send(self):
        """One trace in ten comes a step late, and one in ten is sent twice."""
        count = 0 if self.is_on("silence") else max(20, self.step // 900)
        made = [self.make(self.now - self.step * n / count) for n in range(count)]
        held = [each for each in made[1:] if self.random.random() < 0.1]
        sent, self.late = self.late + [each for each in made if each not in held], held
        for trace, planted in sent:
            planted.question, planted.is_pending = self.question, self.is_on("outage") and not planted.skip
            self.planted[trace["id"]] = planted
        self.client.traces.send([trace for trace, _ in sent + sent[::10]])

    def make(self, moment):
        is_good = self.random.random() < (BAD_RATE if self.is_on("bad release") else GOOD_RATE)
        passes = is_good == (self.random.random() < JUDGE_IS_RIGHT)
        name = f"t{self.random.getrandbits(64)}"
        trace = {"id": name, "timestamp": moment, "input": f"question {name}"}
        if self.random.random() < 0.1:
            return trace | {"output": "fine", "metadata": {"internal": True}}, Planted(moment, True, True, "filtered")
        if self.is_on("crashes") and self.random.random() < 0.9:
            return trace | {"error": "boom"}, Planted(moment, False, False, "agent_error")
        return trace | {"output": "fine" if passes else "BAD"}, Planted(moment, is_good, passes, None)

    def label(self):
        scored = [each for each in self.planted.values() if not each.skip and not each.is_pending]
        for _ in range(2):
            drawn = [item.trace_id for item in self.client.labels.draw(self.judge.id, 100)]
            self.client.labels.add(
                self.judge.id, [{"trace_id": each, "value": self.planted[each].is_good} for each in drawn]
            )
        self.service.drain()
        found = self.client.judges.alignment(self.judge.id)
        truth = sum(each.is_good for each in scored) / len(scored)
        self.expect("the judge being noisy", found.status == "noisy", False)
        self.expect("the corrected rate being near the truth", abs(found.corrected.pass_rate - truth) < 0.08, True)

    def counted(self, since):
        return [each for each in self.planted.values() if each.question == self.question and each.time >= since]

    def check_figures(self):
        for span in ("all", "24h"):
            stats = self.client.judges.stats(self.judge.id, span)
            rows = self.counted(stats.since)
            scored = [each for each in rows if not each.skip and not each.is_pending]
            meant = sum(each.skip != "filtered" for each in rows)
            wanted = {
                "seen": len(rows),
                "scored": len(scored),
                "pending": sum(each.is_pending for each in rows),
                "skipped": Counter(each.skip for each in rows if each.skip),
                "pass_rate": sum(each.passes for each in scored) / len(scored) if scored else None,
                "coverage": len(scored) / meant if meant else None,
            }
            for name, value in wanted.items():
                self.expect(f"{name} over {span}", getattr(stats, name), value)
            self.expect(f"the series' sum over {span}", sum(point.seen for point in stats.series), len(rows))
        self.health = stats.health

    def check_statuses(self):
        causes = {"crashes": "agent_errors", "outage": "no_verdicts", "silence": "traffic_stopped"}
        trouble = next((name for name in causes if self.is_on(name)), None)
        if trouble:
            self.troubled_at = self.now
            if self.now > self.begins[trouble] + min(3 * HOUR, LASTS[trouble] - self.step):
                self.expect("the cause of ill health", self.health.cause, causes[trouble])
        elif self.now > self.troubled_at + 3 * HOUR:
            self.expect("health", self.health.status, "ok")
        since = (self.service.clock() - 12 * HOUR) // HOUR * HOUR
        window = [each.passes for each in self.counted(since) if not each.skip and not each.is_pending]
        status = self.client.alerts.get(self.alert.id).status
        if not window:
            self.expect("the alert", status, "no_data")
        elif binomtest(sum(window), len(window), THRESHOLD, "less").pvalue < 0.003:
            self.expect("the alert", status, "firing")
        elif len(window) >= 5 and sum(window) / len(window) >= THRESHOLD:
            self.expect("the alert", status, "ok")

    def check_messages(self):
        heard = Counter((each["data"]["condition"], each["type"]) for each in self.inbox.bodies())
        for condition, times in {self.alert.condition: 1, "health != ok": 3}.items():
            for event in ("alert.fired", "alert.recovered"):
                self.expect(f"the count of {event} for {condition}", heard[condition, event], times)


def main(seeds):
    for seed in range(seeds):
        model, inbox = ScriptedModel(), Inbox()
        with tempfile.TemporaryDirectory() as folder, on_sqlite(Path(folder), model.environment) as service:
            month = Month(service, model, inbox, seed, step_hours=1)
            problems = month.run()
        print(f"seed {seed}: {len(month.planted):,} traces, {month.checks:,} checks, {len(problems)} wrong", flush=True)
        print(*problems[:10], sep="\n", end="")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
