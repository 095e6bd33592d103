"""The template, the sample events and the OpenAPI document, held to the code."""

import json
import re

import boto3
import pytest

from judgestack_core.providers import known
from judgestack_core.services.context import BATCH_SECONDS, LEASE_SECONDS, REQUEST_SECONDS
from judgestack_local import functions, openapi, queues
from scripts import local_aws
from tests.support import template
from tests.support.template import ROOT, check_sample


def test_the_local_gateway_has_the_templates_routes():
    declared = {
        f"{each['Method']} {each['Path']}" if "Path" in each else "$default": name
        for name, each in template.events_of("HttpApi")
    }
    assert declared == functions.ROUTES | {"$default": functions.DEFAULT_FUNCTION}
    for name in set(declared.values()):
        for route in functions.handler_of(name).routes:
            assert functions.function_for(route.method, re.sub(r"\{.*?\}", "x", route.path)) == name


def test_the_local_pump_has_the_templates_queues():
    for function, source in template.events_of("SQS"):
        name = template.logical_id(source["Queue"])
        assert functions.SOURCES[name.removesuffix("Queue").lower()][:2] == (function, source["BatchSize"])
        assert source["FunctionResponseTypes"] == ["ReportBatchItemFailures"]
        assert template.resources("AWS::SQS::Queue")[name]["RedrivePolicy"]["maxReceiveCount"] == queues.MAX_RECEIVES


def test_data_outlives_the_stack():
    resources = template.template()["Resources"]
    assert resources["Table"]["DeletionPolicy"] == resources["Bucket"]["DeletionPolicy"] == "Retain"
    assert resources["Table"]["Properties"]["PointInTimeRecoverySpecification"]["PointInTimeRecoveryEnabled"]


def test_only_functions_that_call_a_model_can_read_providers_keys():
    readers = {
        name
        for name in template.functions()
        if ("secretsmanager:GetSecretValue", "ProviderKeys") in template.allowed(name)
    }
    assert readers == {"evaluate", "score", "dashboard"}


def test_the_layer_is_pinned_to_what_the_tests_run_on():
    def pins(path):
        return {line.split()[0] for line in (ROOT / path).read_text().splitlines()}

    assert pins("layers/shared/requirements.txt") <= pins("requirements.txt")


def test_the_openapi_document_is_up_to_date(local):
    assert local.http_as(None).get("/openapi.json").json() == openapi.build(), "run `make openapi`"


@pytest.mark.parametrize("function", template.functions())
def test_each_function_runs_its_sample_event(aws, model, function):
    local_aws.seed(aws.stack)
    check_sample(function, aws.invoke(function, json.loads((ROOT / f"events/{function}.json").read_text())))
    assert len(model.calls) == (function in ("evaluate", "score"))


def test_each_deadline_is_inside_the_next():
    score, evaluate = template.functions()["score"], template.template()["Globals"]["Function"]
    assert REQUEST_SECONDS < evaluate["Timeout"] < 30
    assert BATCH_SECONDS < score["Timeout"] < LEASE_SECONDS
    for function, source in template.events_of("SQS"):
        queue = template.resources("AWS::SQS::Queue")[template.logical_id(source["Queue"])]
        assert queue["VisibilityTimeout"] >= 6 * template.functions()[function]["Timeout"]


def test_by_default_a_new_accounts_ten_lambdas_leave_room_for_the_api():
    chosen = template.template()["Parameters"]["ScoringInstances"]["Default"]
    limits = template.template()["Mappings"]["Instances"][chosen]
    names = [
        source["ScalingConfig"]["MaximumConcurrency"]["Fn::FindInMap"][2] for _, source in template.events_of("SQS")
    ]
    assert sum(limits[name] for name in names) + len(template.events_of("Schedule")) <= 7


def test_a_function_that_sends_to_its_own_queue_is_not_taken_for_a_loop():
    for function, source in template.events_of("SQS"):
        assert ("sqs:SendMessage", template.logical_id(source["Queue"])) in template.allowed(function)
        assert template.functions()[function]["RecursiveLoop"] == "Allow"


def test_the_template_stops_in_just_those_regions_that_have_no_default_model():
    (rule,) = template.template()["Rules"].values()
    allowed = rule["Assertions"][0]["Assert"]["Fn::Contains"][0]
    regions = [*boto3.Session().get_available_regions("lambda"), "us-gov-east-1", "us-gov-west-1"]
    assert set(allowed) == set(filter(known.bedrock_tiers, regions))


def test_traces_with_user_ids_take_hardly_more_calls_than_those_without(aws):
    calls = []
    aws.hook("before-call.dynamodb", lambda model, **_: calls.append(model.name))
    aws.client.traces.send({"input": "q", "user_id": f"user {n}"} for n in range(100))
    assert len(calls) < 115
