"""Takes a screenshot of every dashboard page, empty and full, into a folder. The data and verdicts are scripted."""

import random
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.browser import launch, sign_in
from tests.support.model import Inbox, ScriptedModel
from tests.support.process import Served, eventually

ASKED = ["Where is my refund for order 4411?", "The kettle leaks. Please refund it.", "Can I get my money back?"]
CLEAR, VAGUE = "Your refund is approved, and will arrive by Friday.", "I'll get back to you on that."


def scripted(call):
    is_clear = "Friday" in call.prompt
    reason = "The agent names the day on which the refund arrives." if is_clear else "The agent gives no timeline."
    if "themes" in call.system:
        return {"themes": [{"name": "no date", "description": "The agent names no day."}]}
    if "gave this reason" in call.prompt:
        return {"reason": "It names no day.", "answer": random.choices(["no date", "other"], [8, 2])[0]}
    if "category's name" in call.prompt:
        answer = random.choices(["neutral", "positive", "negative"], [6, 2, 2])[0]
        return {"reason": "The tone is plain.", "answer": answer}
    if "a number from" in call.prompt:
        return {"reason": reason, "answer": 5 if is_clear else 2}
    return {"reason": reason, "answer": "yes" if is_clear else "no"}


def fill(client, hook):
    prompt = (
        "The user said: {{user_message}}\nThe agent replied: "
        "{{agent_response}}\nDid the agent say when the refund will arrive?"
    )
    judge = client.judges.create(
        "Clear refund timeline", type="binary", prompt=prompt, evaluation_settings={"mode": "continuous"}
    )
    mood, _ = (client.gallery.install(name, continuous=True) for name in ("sentiment", "helpfulness"))
    client.gallery.install("tool-misuse")
    dataset = client.datasets.create("Vague answers", "Added by an alert")
    alert = client.alerts.create(
        name="Timelines went vague",
        judge_id=judge.id,
        condition="passed == false",
        webhook_url=hook,
        dataset_id=dataset.id,
    )
    behavior = client.behaviors.create(name="Upset customer", judge_id=mood.id, categories=["negative"])
    client.keys.create("production agent", ["ingest"])
    ages = [random.uniform(0, 29) for _ in range(3000)]

    plans = random.choices(["free", "pro", "enterprise"], [5, 3, 2], k=3000)
    client.dimensions.set(["plan"])

    def answer_at(age, plan):
        if random.random() < 0.03:
            return None
        share_clear = 0.55 if age < 8 and plan == "enterprise" else 0.92
        return CLEAR if random.random() < share_clear else VAGUE

    answers = list(map(answer_at, ages, plans, strict=True))
    client.traces.send(
        {
            "id": f"{n:04}-{random.getrandbits(32):08x}",
            "input": random.choice(ASKED),
            "output": answer,
            "timestamp": time.time() - age * 86400,
            "user_id": "u1",
            "metadata": {"plan": plans[n], "release": f"2.{3 - (age >= 8) - (age >= 20)}", "region": "eu"},
        }
        for n, (age, answer) in enumerate(zip(ages, answers, strict=True))
    )
    eventually(
        lambda: all(
            (stats := client.judges.stats(each.id)).seen == 3000 and not stats.pending for each in (judge, mood)
        ),
        300,
    )
    for _ in range(2):
        items = client.labels.draw(judge.id, 80)
        client.labels.add(
            judge.id,
            [{"trace_id": each.trace_id, "value": "Friday" in each.prompt and random.random() < 0.9} for each in items],
        )
    job = client.jobs.wait(client.judges.compare(judge.id, {"prompt": prompt + " By Friday counts."}).id)
    client.judges.update(judge.id, description="Refund answers should name a date")
    tabs = ["", "/verdicts", "/label", "/alignment", "/jobs", "/versions", "/edit", "/changes", "/themes"]
    client.jobs.wait(client.judges.themes(judge.id).id)
    others = [
        f"judges/{mood.id}",
        f"jobs/{job.id}",
        f"traces/{items[0].trace_id}",
        f"behaviors/{behavior.id}",
        f"alerts/{alert.id}",
        f"datasets/{dataset.id}",
    ]
    return [f"judges/{judge.id}{tab}" for tab in tabs] + others


def main(folder):
    random.seed(1)
    model = ScriptedModel()
    model.script = scripted
    lists = ["judges", "traces", "behaviors", "alerts", "datasets", "keys", "dimensions"]
    with (
        tempfile.TemporaryDirectory() as data,
        Served(Path(data, "data"), model.environment, "--allow-private-webhooks") as server,
        sync_playwright() as playwright,
    ):
        page = launch(playwright).new_page(viewport={"width": 1280, "height": 800})

        def shoot(stage, paths):
            for n, path in enumerate(paths):
                page.goto(f"{server.url}/app/{path}")
                page.screenshot(path=folder / f"{stage}-{n:02}.png", full_page=True)

        shoot("signed-out", ["sign-in", "no-such-page"])
        sign_in(page, server.url)
        shoot("empty", [*lists, "judges/new", "gallery"])
        lone = server.client.gallery.install("refusal").id
        shoot("unused", [f"judges/{lone}{tab}" for tab in ("", "/verdicts", "/label", "/alignment")])
        details = fill(server.client, Inbox().url)
        shoot("full", details + lists)
        page.emulate_media(color_scheme="dark")
        shoot("dark", [details[0], details[2], "judges"])
        page.set_viewport_size({"width": 390, "height": 800})
        shoot("narrow", [details[0], details[2], "judges"])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
