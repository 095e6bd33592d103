import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import genai_prices
import pytest

from judgestack import EvaluationError
from judgestack_core.domain.evaluation.verdict import Usage
from judgestack_core.providers import known
from judgestack_core.providers.catalog import Catalog
from judgestack_core.providers.config import ModelsConfig
from judgestack_local.stack import local_catalog
from tests.support.asking import MODELS, YES, evaluate
from tests.support.model import Refused, Said, by_keyword
from tests.support.vendors import check_against_the_vendors_types, configure


@pytest.mark.parametrize("mode", ["schema", "tool", "prompt"])
@pytest.mark.parametrize(
    "reference",
    [
        "openai/gpt-6.2-sol",
        "anthropic/claude-haiku-5-5",
        "anthropic/claude-opus-5-6",
        "bedrock/us.anthropic.claude-sonnet-5-6",
        "bedrock/us.amazon.nova-micro-v1:0",
    ],
)
def test_requests_fit_the_vendors_own_types(local, model, reference, mode):
    configure(local, model, models={reference: {"output_mode": mode}})
    model.says({"reason": "r", "answer": "safe"})
    evaluate(local, reference, "label")
    (call,) = model.calls
    check_against_the_vendors_types(call)
    assert call.mode == mode
    assert "temperature" not in json.dumps(call.body)


def test_each_provider_gets_its_own_credentials(service, model):
    for reference in ["openai/m", "anthropic/m", "bedrock/us.amazon.nova-micro-v1:0"]:
        evaluate(service, reference, "binary")
    first, second, third = model.calls
    assert first.path == "/v1/chat/completions"
    assert first.headers["authorization"] == "Bearer sk-provider-secret"
    assert second.path == "/v1/messages"
    assert second.headers["x-api-key"] == "sk-provider-secret"
    assert second.headers["anthropic-version"] == "2026-10-21"
    assert third.path == "/model/us.amazon.nova-micro-v1%3A0/converse"
    assert "/us-east-1/bedrock/aws4_request" in third.headers["authorization"]
    assert list(first.body["response_format"]["json_schema"]["schema"]["properties"]) == [
        "reason",
        "question",
        "answer",
    ]


@pytest.mark.parametrize("reference", MODELS)
@pytest.mark.parametrize(
    ("accepted", "tried"), [("tool", ["schema", "tool"]), ("prompt", ["schema", "tool", "prompt"])]
)
def test_the_output_mode_falls_back_and_is_remembered(local, model, reference, accepted, tried):
    model.script = lambda call: (
        Said(YES, as_tool=accepted == "tool") if call.mode == accepted else Refused(400, "unsupported")
    )
    evaluate(local, reference, "binary")
    assert evaluate(local, reference, "binary").adjustments[-1] == f"output_mode {accepted} used"
    assert [call.mode for call in model.calls] == [*tried, accepted]


@pytest.mark.parametrize("reference", MODELS)
def test_temperature_is_sent_only_if_set_and_named_if_refused(local, model, reference):
    model.script = lambda call: (
        Refused(400, "temperature is not supported") if "temperature" in json.dumps(call.body) else YES
    )
    assert evaluate(local, reference, "binary").calls == 1
    with pytest.raises(EvaluationError, match=r"setting temperature=0\.2") as raised:
        evaluate(local, reference, "binary", temperature=0.2)
    assert raised.value.code == "setting_rejected"


def test_live_scoring_sends_what_on_demand_sends(local, model):
    judge = local.judge(continuous=True, model=MODELS[0], temperature=0.2)
    local.client.judges.evaluate(judge.id, trace_id=local.send(good=1)[0])
    assert model.calls[0].body == model.calls[1].body
    assert model.calls[0].body["temperature"] == 0.2


def test_our_defaults_give_way_and_the_operators_do_not(local, model):
    def picky(call):
        unknown = next((name for name in ("reasoning_effort", "max_completion_tokens") if name in call.body), None)
        return Refused(400, body=[{"error": {"message": f'Unknown name "{unknown}"'}}]) if unknown else YES

    model.script = picky
    assert evaluate(local, "openai/gpt-6-luna", "binary").adjustments == [
        "reasoning_effort left out",
        "max_tokens used",
    ]
    configure(local, model, models={"openai/m": {"reasoning_effort": "high"}})
    with pytest.raises(EvaluationError, match="reasoning_effort=high"):
        evaluate(local, "openai/m", "binary")


@pytest.mark.parametrize(
    "reference", ["openai/gpt-6-luna", "anthropic/claude-haiku-5-5", "bedrock/global.anthropic.claude-haiku-5-5"]
)
def test_a_cut_off_gets_more_room_and_both_calls_are_paid_for(local, model, reference):
    model.says(Said("", "length"), YES)
    verdict = evaluate(local, reference, "binary")
    assert [call.allowance for call in model.calls] == [1024, 4096]
    assert verdict.usage.input_tokens == 200
    assert verdict.usage.cached_tokens == 80
    assert verdict.usage.output_tokens == 40
    assert verdict.cost_usd == pytest.approx(2 * (60 * 0.1 + 40 * 0.01 + 20 * 0.5) / 1e6)


def test_a_price_comes_from_the_library_or_is_null(local):
    assert evaluate(local, "openai/gpt-4o-mini", "binary").cost_usd == pytest.approx(
        (60 * 0.15 + 40 * 0.075 + 20 * 0.6) / 1e6
    )
    verdict = evaluate(local, "openai/home-grown", "binary")
    assert verdict.cost_usd is None
    assert verdict.model == "openai/home-grown"
    assert verdict.answered_by == "snapshot"
    assert verdict.usage.reasoning_tokens == 5


@pytest.mark.parametrize("reference", [*known.MODELS, "bedrock/us.anthropic.claude-haiku-5-5"])
@pytest.mark.parametrize("tokens", [5_000, 300_000])
def test_built_in_prices_agree_with_the_library(reference, tokens):
    found = Catalog(ModelsConfig(), {}, {}).resolve(reference)
    theirs = genai_prices.Usage(input_tokens=tokens, cache_read_tokens=1000, cache_write_tokens=500, output_tokens=200)
    expected = genai_prices.calc_price(
        theirs, found.name, provider_id=found.provider.replace("bedrock", "aws")
    ).total_price
    assert found.cost(
        Usage(input_tokens=tokens, cached_tokens=1000, cache_write_tokens=500, output_tokens=200)
    ) == pytest.approx(float(expected))


@pytest.mark.parametrize("reference", MODELS)
@pytest.mark.parametrize(
    ("refusal", "code"),
    [
        (Refused(401, "Incorrect key sk-prov****cret"), "provider_credentials"),
        (Refused(403, "sk-provider-secret may not"), "provider_credentials"),
        (Refused(429, body={"error": {"type": "insufficient_quota", "message": "m"}}), "provider_billing"),
        (Refused(429, body={"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}), "provider_billing"),
        (Refused(400, "Your credit balance is too low"), "provider_billing"),
        (Refused(400, "Access to Anthropic models is not allowed for this account"), "provider_credentials"),
        (Refused(404), "model_not_found"),
        (Refused(400, "prompt is too long: 300000 tokens"), "input_too_large"),
        (Refused(400, body={"error": {"code": "content_filter", "message": "m"}}), "model_refused"),
        (Refused(429, "Rate limit reached. Visit /account/billing", {"retry-after": "120"}), "rate_limited"),
    ],
)
def test_what_another_try_cannot_mend_is_named_at_once(local, model, reference, refusal, code):
    model.says(refusal)
    with pytest.raises(EvaluationError) as raised:
        evaluate(local, reference, "binary")
    assert raised.value.code == code
    assert len(model.calls) == 1
    assert "bedrock" in reference or "sk-prov" not in raised.value.message


def test_retry_after_is_obeyed(local, model):
    moments = []
    model.script = lambda _: [
        moments.append(time.monotonic()),
        YES if len(moments) > 1 else Refused(429, headers={"retry-after": "1"}),
    ][1]
    evaluate(local, MODELS[0], "binary")
    assert moments[1] - moments[0] >= 1


def test_a_call_that_hangs_is_given_up(local, model):
    configure(local, model, models={MODELS[0]: {"timeout_seconds": 0.2}})
    model.script = lambda _: time.sleep(3)
    with pytest.raises(EvaluationError) as raised:
        evaluate(local, MODELS[0], "binary")
    assert raised.value.code == "provider_timeout"
    assert raised.value.status_code == 504


def test_a_server_that_would_cut_the_prompt_is_not_asked(local, model):
    configure(local, model, endpoints={"ollama": {"base_url": "http://127.0.0.1:11434/v1"}})
    judge = local.judge(model="ollama/llama3")
    with pytest.raises(EvaluationError) as raised:
        local.client.judges.evaluate(judge.id, {"user_message": "word " * 3000, "agent_response": "a"})
    assert raised.value.code == "input_too_large"


def test_an_added_endpoint_has_its_own_name_key_and_fields(local, model):
    azure = {
        "base_url": f"{model.url}/openai/v1/?api-version=x",
        "api_key_name": "OPENAI_API_KEY",
        "api_key_header": "api-key",
        "headers": {"Anthropic-Workspace-Id": "wrkspc_1"},
    }
    configure(
        local,
        model,
        endpoints={"azure": azure},
        models={"azure/judge": {"name": "deployment", "extra_body": {"seed": 1}}},
    )
    evaluate(local, "azure/judge", "binary")
    (call,) = model.calls
    assert call.path == "/openai/v1/chat/completions?api-version=x"
    assert call.headers["api-key"] == "sk-provider-secret"
    assert call.headers["anthropic-workspace-id"] == "wrkspc_1"
    assert call.body["model"] == "deployment"
    assert call.body["seed"] == 1
    assert "127.0.0.1" not in local.http.get("/v1/models").text


def test_the_check_uses_the_real_parser(service, model):
    assert [each.ok for each in service.client.models.check()] == [True]
    model.says(Said("", "length"))
    assert [(each.ok, each.code) for each in service.client.models.check()] == [(False, "output_truncated")]


def test_defaults_keep_text_where_it_is():
    assert set(local_catalog(None, None, {"OPENAI_API_KEY": "k"}).tiers.values()) == {known.EMBEDDED_MODEL}
    assert known.bedrock_tiers("eu-west-1")["fast"] == "bedrock/eu.anthropic.claude-haiku-5-5"
    assert known.bedrock_tiers("ap-northeast-3")["max"] == "bedrock/jp.anthropic.claude-opus-5-6"
    assert known.bedrock_tiers("ap-southeast-2")["fast"].startswith("bedrock/au.")
    assert known.bedrock_tiers("ca-central-1")["fast"].startswith("bedrock/ca.")
    assert known.bedrock_tiers("ap-southeast-1") == {}
    assert known.bedrock_tiers("sa-east-1") == {}
    assert Catalog(ModelsConfig(), {}, {}).resolve("openai/gpt-6-luna").profile.extra_body == {"store": False}


def test_calls_in_flight_reach_the_limit_and_never_pass_it(local, model):
    local.configure(concurrency=4)
    lock, counts, four_are_in = threading.Lock(), [0], threading.Barrier(4, timeout=30)

    def slow(call):
        with lock:
            counts.append(counts[-1] + 1)
        four_are_in.wait()
        with lock:
            counts.append(counts[-1] - 1)
        return by_keyword(call)

    model.script = slow
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda n: evaluate(local, MODELS[n % 2], "binary"), range(16)))
    assert max(counts) == 4
