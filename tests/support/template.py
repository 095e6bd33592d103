"""Reads template.yaml, and builds from it what the functions need, on a stand-in for AWS."""

import json
from functools import cache
from pathlib import Path

import boto3
from samtranslator.yaml_helper import yaml_parse

ROOT = Path(__file__).parents[2]
ADMIN_KEY = "jsk_the-first-admin-key"


@cache
def template():
    return yaml_parse((ROOT / "template.yaml").read_text())


def resources(kind):
    return {name: each.get("Properties", {}) for name, each in template()["Resources"].items() if each["Type"] == kind}


def functions():
    return {each["Handler"].split(".")[0]: each for each in resources("AWS::Serverless::Function").values()}


def events_of(kind):
    return [
        (name, event["Properties"])
        for name, each in functions().items()
        for event in each["Events"].values()
        if event["Type"] == kind
    ]


def logical_id(reference):
    """The resource that a Ref, a GetAtt or a Sub of its ARN points to."""
    ((kind, value),) = reference.items()
    return value[0] if kind == "Fn::GetAtt" else value.removeprefix("${").split(".")[0]


def allowed(function):
    """The function's role, as pairs of an action and a resource's logical id."""
    pairs = set()
    for policy in functions()[function]["Policies"]:
        for statement in policy.get("Statement", ()):
            statement = statement["Fn::If"][1] if "Fn::If" in statement else statement
            actions, targets = (
                each if isinstance(each, list) else [each] for each in (statement["Action"], statement["Resource"])
            )
            pairs |= {(action, logical_id(target)) for action in actions for target in targets}
    for event in functions()[function]["Events"].values():
        if event["Type"] == "SQS":  # SAM adds these.
            pairs |= {
                (f"sqs:{action}", logical_id(event["Properties"]["Queue"]))
                for action in ("ReceiveMessage", "DeleteMessage")
            }
    return pairs


def create(provider_keys, endpoint_url=None):
    """Creates each resource under its logical id, and returns the functions' environment."""
    client = {
        name: boto3.client(name, endpoint_url=endpoint_url) for name in ("dynamodb", "sqs", "s3", "secretsmanager")
    }
    values = {name: str(parameter["Default"]) for name, parameter in template()["Parameters"].items()}
    for name, table in resources("AWS::DynamoDB::Table").items():
        shape = ("AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes", "BillingMode")
        client["dynamodb"].create_table(TableName=name, **json.loads(json.dumps({key: table[key] for key in shape})))
        values[name] = name
    for name, queue in sorted(resources("AWS::SQS::Queue").items(), key=lambda each: "RedrivePolicy" in each[1]):
        attributes = {"VisibilityTimeout": str(queue.get("VisibilityTimeout", 30))}
        if policy := queue.get("RedrivePolicy"):
            target = f"arn:aws:sqs:us-east-1:123456789012:{logical_id(policy['deadLetterTargetArn'])}"
            attributes["RedrivePolicy"] = json.dumps({**policy, "deadLetterTargetArn": target})
        values[name] = client["sqs"].create_queue(QueueName=name, Attributes=attributes)["QueueUrl"]
    for name in resources("AWS::S3::Bucket"):
        values[name] = name.lower()
        client["s3"].create_bucket(Bucket=values[name])
    for name, secret in {"AdminKey": ADMIN_KEY, "ProviderKeys": json.dumps(provider_keys)}.items():
        values[name] = name
        client["secretsmanager"].create_secret(Name=name, SecretString=secret)
    variables = dict(template()["Globals"]["Function"]["Environment"]["Variables"])
    for function in functions().values():
        variables |= function.get("Environment", {}).get("Variables", {})
    return {
        name: values[value["Ref"]] for name, value in variables.items() if isinstance(value, dict) and "Ref" in value
    }


def check_sample(function, reply):
    if function != "tick":
        assert reply == {"batchItemFailures": []} or reply["statusCode"] in (200, 201, 202), reply
