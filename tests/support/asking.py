"""One on-demand verdict from a judge of any type, in any provider's wire format."""

MODELS = ["openai/some-model", "anthropic/some-model", "bedrock/some-model"]
TYPES = {
    "binary": {"type": "binary"},
    "named": {"type": "binary", "pass_on": "no", "outcomes": {"yes": "refused", "no": "answered"}},
    "label": {"type": "classification", "categories": ["safe", "unsafe"]},
    "score": {"type": "score", "score_min": 1, "score_max": 5},
}
YES = '{"reason": "Fine.", "answer": true}'
NO = '{"reason": "No date given.", "answer": false}'


def evaluate(service, reference, kind, text="hello", **fields):
    return service.client.judges.evaluate(
        service.judge(model=reference, prompt="{{x}}", **TYPES[kind], **fields).id, {"x": text}
    )
