"""Puts the API's errors in the words that the dashboard's forms use."""

import re

_LABELS = {
    "score_min": "Lowest score",
    "score_max": "Highest score",
    "daily_budget_usd": "Daily budget",
    "evaluation_settings": "When it runs",
    "max_disagreement": "Maximum disagreement",
    "max_missed": "Maximum share missed",
    "slack_webhook_url": "Slack webhook URL",
    "webhook_url": "Webhook URL",
    "dataset_id": "Dataset",
    "judge_id": "Judge",
    "pass_on": "Which answer is good",
    "pass force=true": "tick the box to delete them too",
}
_SENTENCES = {
    r"outcomes\.(yes|no): Field required": "Name both answers, or neither",
    r"(emails\.\d+): String should match pattern '\S*'": r"\1: this is not an email address",
    r"^where: ": "Slice: ",
    r"\.op: Input should be": ": the word after the subject must be",
    r"^notify: give .*": "Give the alert a webhook, a Slack webhook, an email address or a dataset",
}
_KNOWN = re.compile(rf"(?<![\w'{{])({'|'.join(_LABELS)})\b")
_PLACE = re.compile(r"(^|; )([a-z_]+(?:\.\w+)*): ")
_PATTERN = re.compile(r"String should match pattern '\S*'")


def for_people(message: str) -> str:
    for written, plain in _SENTENCES.items():
        message = re.sub(written, plain, message)
    named = _KNOWN.sub(lambda found: _LABELS[found[1]], _PLACE.sub(_field, message))
    return _PATTERN.sub("this is empty, or is not written in the form that is needed", named)


def _field(found: re.Match[str]) -> str:
    """Such as `evaluation_settings.filter.0` as "Filter, item 1"."""
    parts = found[2].removeprefix("evaluation_settings.").removeprefix("labels.0.").split(".")
    words = (
        f"item {int(each) + 1}" if each.isdecimal() else _LABELS.get(each, each.replace("_", " ")) for each in parts
    )
    text = ", ".join(words)
    return f"{found[1]}{text[0].upper()}{text[1:]}: "
