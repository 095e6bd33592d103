"""Judges with labels, and models that are wrong about them."""

from tests.support.model import by_keyword

ALWAYS_PASS = {"reason": "r", "answer": True}


def label(service, judge, ids, value, **more):
    return service.client.labels.add(judge.id, [{"trace_id": each, "value": value, **more} for each in ids])


def labelled_judge(service, good=15, bad=15, **fields):
    judge = service.judge(continuous=True, **fields)
    ids = service.send(good=good, bad=bad)
    label(service, judge, ids[:good], True)
    label(service, judge, ids[good:], False)
    return judge


def reflecting(call):
    if "You improve the prompt" in call.system:
        return {"lesson": "It passes everything.", "prompt": "Careful now."}
    return by_keyword(call) if "Careful" in call.prompt else ALWAYS_PASS
